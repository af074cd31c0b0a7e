"""Training and embedding on a card: on a simulated one in every test run, and on a real one where there is one."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
import torch

from orbis_ray.data.images.augment import as_floats
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.packed.texts import Texts
from orbis_ray.embedding.encoder import Encoder
from orbis_ray.models.hardware import Hardware
from orbis_ray.models.text_encoder import as_batch
from orbis_ray.models.timm_backbone import timm_backbone
from orbis_ray.models.weights import WeightsStage, backbone_output
from orbis_ray.store.entries import Store
from orbis_ray.training.shared import Shared
from orbis_ray.training.stage import TrainStage
from tests.components import ADDONS, FINDERS, HOSTS, STATEFUL, first_host, spec_of
from tests.method_trials import resumed, run
from tests.simulated_card import MixUp, Wait, simulated_card
from tests.stages import build, digits, record
from tests.two_domains import multi_label, texts, vectors

CUDA = Hardware("cuda", "fp32")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class RealCard:
    @contextlib.contextmanager
    def without_waits(self):
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return {kind: Store(str(tmp_path_factory.mktemp(kind))) for kind in ("simulated", "real")}


@pytest.fixture(params=["simulated", pytest.param("real", marks=needs_gpu)])
def card(request, stores):
    """The card, with a `store` of its own: the two have the same keys."""
    with simulated_card() if request.param == "simulated" else contextlib.nullcontext(RealCard()) as card:
        card.store, card.is_real = stores[request.param], request.param == "real"
        yield card


def on_card(method, *data, hardware=CUDA, **recipe):
    return TrainStage(replace(spec_of(method, **recipe), hardware=hardware), *data)


def steps_without_waiting(card, stage, count=3):
    """Take a first step, in which a method may set things up, and `count` that may not wait. Returns the trial."""
    for need in stage.needs:
        build(card.store, need)
    trial = stage.start(card.store, shared := Shared())
    trial.advance()
    for _ in range(count):
        shared.end_step()
        with card.without_waits():
            trial.advance()
    assert next(trial.method.network.parameters()).is_cuda
    return trial


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda values: values + torch.ones(3), MixUp),
        (lambda values: torch.nn.Linear(3, 1)(values), MixUp),
        (lambda values: values[:2].numpy(), MixUp),
        (lambda values: values.sum().item(), Wait),
        (lambda values: bool(values[0]), Wait),
        (lambda values: values[values > 0], Wait),
        (lambda values: values[np.arange(2)], Wait),
        (lambda values: values.cpu(), Wait),
        (lambda values: values.unique(), Wait),
        (lambda values: torch.tensor([1.0], device=values.device), Wait),
    ],
)
def test_the_simulated_card_notices_faults(fault, error):
    with simulated_card() as card:
        values = torch.ones(3).to("cuda")
        with card.without_waits():
            assert (2 * values + torch.tensor(1.0) + torch.zeros(3, device="cuda")).is_cuda
            with pytest.raises(error):
                fault(values)


@pytest.mark.parametrize("method", [*HOSTS, *(f"{first_host(addon)}+{addon}" for addon in ADDONS)])
def test_no_step_waits_for_the_card(card, method):
    stage = on_card(method, *digits(card.store), steps=5, eval_every=5, batch_size=32, augment="shift_flip")
    trial = steps_without_waiting(card, stage) if stage.steps else None
    if trial is None or card.is_real or method in ("vanilla", "discriminative", "independent", "vanilla+fixmatch"):
        assert run(card.store, stage)[0]["metrics"]["test_overall"] > 0  # these evaluate or finish in their own way


@pytest.mark.parametrize("finder", FINDERS)
def test_a_finder_runs_on_the_card(card, finder):
    spec = replace(spec_of(f"groupdro+{finder}", steps=5, batch_size=32), hardware=CUDA).finder_trial()
    stage = TrainStage(spec, vectors())
    if stage.steps:
        steps_without_waiting(card, stage)
    assert "finder" in record(card.store, stage).notes


@pytest.mark.parametrize("method", ["sampling", "confusion", "reversal", "discriminative", "independent", "coral"])
def test_no_step_waits_on_multi_label_data(card, method):
    steps_without_waiting(card, on_card(f"{method}+simsiam", multi_label(), steps=5, eval_every=5))


@pytest.mark.parametrize("method", ["lff", "disent", "lc", "selecmix"])
def test_no_step_waits_with_a_floor(card, method):
    steps_without_waiting(card, on_card(method, vectors(), settings={method: {"floor": True}}, eval_every=9))


@pytest.mark.parametrize("method", ["lff+orbis", "selecmix"])
def test_a_run_resumes_on_the_card(card, method):
    stage = on_card(method, *digits(card.store), **STATEFUL)
    (whole,), (again,) = run(card.store, stage), resumed(card.store, stage)
    if card.is_real:  # its kernels do not repeat bit for bit
        assert again["curve"][-1] == pytest.approx(whole["curve"][-1], abs=0.1)
    else:
        assert again == whole


def test_a_text_model_learns_on_the_card(card, tmp_path):
    backbone, data = texts(tmp_path)
    spec = replace(spec_of("reweight", steps=30, eval_every=30, lr=1e-2), backbone=backbone, hardware=CUDA)
    assert record(card.store, TrainStage(spec, data)).metrics["test_aligned"] > 0.9


def test_texts_are_sorted_by_length_without_waiting_unless_they_were_edited(card, tmp_path):
    encoder = texts(tmp_path)[0].build(0).to("cuda")
    encoder._pooled = lambda tokens: tokens[:, 0].ne(-1).sum(1)  # Transformers may wait, to look at its mask
    tokens = np.full((3, 2, 64), -1, np.int32)
    for text, length in zip(tokens, (20, 3, 9), strict=True):
        text[:, :length] = 1
    batch = as_floats(as_batch(tokens, torch.device("cuda")))
    with card.without_waits():
        lengths = encoder(batch)
    assert lengths.tolist() == [20, 3, 9]
    batch[1] = 1
    assert encoder(batch).tolist() == [20, 64, 9]


class RandomWeights(WeightsStage):
    def inputs(self):
        return {"model": self.backbone.describe()}

    def run(self, store, progress):
        return backbone_output(self.backbone.build(self.size), None)


def test_embeddings_on_the_card_are_those_of_the_cpu(card, tmp_path):
    def embedded(hardware):
        pixels = np.random.default_rng(0).integers(0, 256, (4, 3, 16, 16), np.uint8)
        sentences = ["good film", "the plot is not very good and the film is bad"]
        of_images = Encoder(RandomWeights(timm_backbone("test_resnet"), 16), hardware, Geometry(16))
        of_texts = Encoder(RandomWeights(text_model, 0), hardware, None)
        for need in of_images.needs + of_texts.needs:
            build(card.store, need)
        found = of_texts.embed_texts(card.store, Texts(sentences, None, sentences))
        return of_images.embed_pixels(card.store, pixels), found

    text_model, _ = texts(tmp_path)
    for on_the_card, on_the_cpu in zip(embedded(CUDA), embedded(Hardware("cpu", "fp32")), strict=True):
        assert on_the_card == pytest.approx(on_the_cpu, abs=1e-3)


@needs_gpu
@pytest.mark.parametrize("host", HOSTS)
def test_every_method_learns_on_a_real_card(stores, host):
    stage = on_card(f"{host}+orbis", *digits(stores["real"]), steps=300)
    assert record(stores["real"], stage).metrics["test_aligned"] > 0.4


@needs_gpu
def test_bf16_learns_on_a_real_card(stores):
    if not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("needs a GPU with bf16")
    stage = on_card("vanilla+orbis", *digits(stores["real"]), hardware=Hardware("cuda", "bf16"), model="resnet18")
    assert record(stores["real"], stage).metrics["test_aligned"] > 0.8
