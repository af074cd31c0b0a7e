"""These need a GPU, and no Ray or MLflow."""

from dataclasses import replace

import pytest
import torch

from orbis_ray.methods import METHODS
from orbis_ray.models.hardware import Hardware
from orbis_ray.store.entries import Store
from orbis_ray.training.method import Method
from orbis_ray.training.shared import Shared
from orbis_ray.training.stage import TrainStage
from tests.stages import build, digits, record, trial_spec

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

HOSTS = [name for name in METHODS.names() if issubclass(METHODS[name], Method)]


def on_gpu(store, method, precision="fp32", **recipe):
    return TrainStage(replace(trial_spec(method, **recipe), hardware=Hardware("cuda", precision)), *digits(store))


@pytest.mark.parametrize("host", HOSTS)
def test_every_method_learns(tmp_path, host):
    store = Store(str(tmp_path))
    assert record(store, on_gpu(store, f"{host}+orbis", steps=300)).metrics["test_aligned"] > 0.4


def test_bf16_learns(tmp_path):
    if not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("needs a GPU with bf16")
    store = Store(str(tmp_path))
    assert record(store, on_gpu(store, "vanilla+orbis", "bf16", model="resnet18")).metrics["test_aligned"] > 0.8


def test_a_step_never_waits_for_the_device(tmp_path):
    store = Store(str(tmp_path))
    stage = on_gpu(store, "lff+orbis", model="resnet18", augment="shift_flip")
    for need in stage.needs:
        build(store, need)
    trial = stage.start(store, shared := Shared())
    trial.advance()
    shared.end_step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trial.advance()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trial.step == 2
