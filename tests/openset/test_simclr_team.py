"""SimCLR on two workers, as two plain processes."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch

from orbis_ray.errors import InputError
from orbis_ray.models.backbone import BACKBONES
from orbis_ray.models.hardware import Hardware
from orbis_ray.models.weights import WEIGHTS_FILE
from orbis_ray.openset.settings import SimclrSettings
from orbis_ray.openset.simclr import SimclrStage
from orbis_ray.store.entries import Store
from orbis_ray.training.shared import Shared
from tests.stages import build, digits, no_progress
from tests.sweeps import run, sweep_of

BATCH = 8


def simclr(store, model, workers):
    backbone = BACKBONES[model](BACKBONES[model].Settings(widths=(16, 8)))
    settings = SimclrSettings(steps=6, batch_size=BATCH, workers=workers, optimizer="lars", lr=1)
    stage = SimclrStage(backbone, digits(store)[1].source, settings, Hardware("cpu", "fp32"))
    stage.checkpoint_seconds = 0
    return stage


def loss_and_gradient(store, workers):
    """The MLP has no BatchNorm."""
    trainer = simclr(store, "mlp", workers).start(store, Shared())
    views = torch.rand(2, BATCH, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    loss, gradients = trainer.loss_and_gradients(views[:, trainer.group.part(np.arange(BATCH))].flatten(0, 1))
    return loss.item(), torch.cat([gradient.flatten() for gradient in gradients]).numpy()


def trained(store, interrupted):
    """The weights, and the steps that the last attempt took."""

    def interrupt(stage, share):
        if share > 0.6:
            raise KeyboardInterrupt

    stage, steps = simclr(store, "cnn", 2), []
    stage.tidy(store)
    if interrupted:
        with pytest.raises(KeyboardInterrupt):
            next(stage.run_together([stage], store, interrupt))
    [(_, output)] = stage.run_together([stage], store, lambda stage, share: steps.append(share))
    return output.files[WEIGHTS_FILE], len(steps)


def as_worker(rank, out):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{out}/meeting", rank=rank, world_size=2)
    store = Store(out)
    return loss_and_gradient(store, 2), trained(store, False), trained(store, True)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(str(tmp_path_factory.mktemp("out")))
    build(store, *simclr(store, "mlp", 1).needs, progress=no_progress)
    return store


@pytest.fixture(scope="module")
def team(store):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(as_worker, range(2), [store.out] * 2, timeout=600))


def test_two_workers_find_the_loss_and_gradient_of_one(store, team):
    loss, gradient = loss_and_gradient(store, 1)
    assert np.abs(gradient).max() > 1e-2
    for (their_loss, their_gradient), _, _ in team:
        assert their_loss == pytest.approx(loss, rel=1e-5)
        np.testing.assert_allclose(their_gradient, gradient, atol=1e-4 * np.abs(gradient).max())


def test_a_team_resumes_from_its_checkpoint_to_the_same_weights(team):
    _, (straight, steps), (resumed, steps_after) = team[0]
    assert (steps, steps_after) == (6, 3)
    assert resumed == straight


def test_the_number_of_workers_is_part_of_the_key(store):
    assert simclr(store, "cnn", 1).ref != simclr(store, "cnn", 2).ref


def test_workers_must_share_the_batch_equally_and_need_ray(tmp_path):
    with pytest.raises(InputError, match=r"encoder\.workers.*divides encoder\.batch_size, which is 64"):
        sweep_of({"base": {"method": "vanilla+orbis", "encoder.workers": 3}})
    with pytest.raises(InputError, match=r"encoder\.workers: 2"):
        run({"base": {"method": "vanilla+orbis", "device": "cpu", "encoder.workers": 2}}, tmp_path)
