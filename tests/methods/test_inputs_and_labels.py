"""Every method on each kind of input that it allows, and on bias labels that are only partly known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from orbis_ray.data.manifest import Labels
from orbis_ray.errors import StageError
from orbis_ray.methods import METHODS
from orbis_ray.methods.end import regularisers
from orbis_ray.methods.parts.groups import bias_loss, groups_of
from orbis_ray.methods.sampling import copies
from orbis_ray.plugin import Batch, Method
from orbis_ray.training.inputs import Pool
from orbis_ray.training.stage import TrainStage
from orbis_ray.training.stored import StoredLabels, StoredTrial
from tests.components import COMPONENTS, HOSTS, spec_of
from tests.method_trials import resumed, run, started
from tests.stages import build
from tests.two_domains import texts, vectors

SHORT = {"steps": 4, "eval_every": 2, "batch_size": 16, "normalize": "train"}


def allowed(kind, names, **recipe):
    specs = {name: spec_of(name, **recipe) for name in names}
    specs = {name: spec for name, spec in specs.items() if not spec.input_refusal(kind) and not spec.uses_pool}
    return [name for name, spec in specs.items() if not any(p.kind.refusal(p.settings, spec) for p in spec.parts)]


def check_repeats(store, stage, neighbour):
    alone = run(store, stage)
    assert resumed(store, neighbour, stage)[1:] == alone


@pytest.mark.parametrize("method", allowed("vector", COMPONENTS))
def test_it_resumes_and_runs_in_lockstep_on_vectors(store, method):
    check_repeats(store, *(TrainStage(spec_of(method, lr=lr, **SHORT), vectors()) for lr in (1e-3, 3e-3)))


def test_a_probe_resumes_and_runs_in_lockstep(store):
    check_repeats(
        store, *(TrainStage(spec_of(name, model="linear", **SHORT), vectors()) for name in ("vanilla", "lff"))
    )


@pytest.fixture(scope="module")
def on_texts(tmp_path_factory):
    pytest.importorskip("transformers")
    backbone, data = texts(tmp_path_factory.mktemp("bert"))
    return lambda method: TrainStage(replace(spec_of(method, **SHORT), backbone=backbone), data)


def test_methods_train_on_texts_and_repeat(store, on_texts):
    for method in allowed("text", HOSTS):
        assert run(store, on_texts(method))[0]["metrics"]["test_overall"] > 0, method
    check_repeats(store, on_texts("lff+distill"), on_texts("groupdro"))


def test_pseudo_labels_work_on_stored_features(store):
    data = vectors()
    pool = Pool(data.sources["val"], np.arange(data.sources["val"].count) % 2)
    trial, _ = started(store, stage := TrainStage(spec_of("vanilla+pseudolabel", model="linear", **SHORT), data, pool))
    assert len(trial.context.data) == 192 + 160
    assert run(store, stage)[0]["notes"]["pseudo_labelled"]["labels"]


def test_other_kinds_are_refused_with_the_reason():
    refusal = "hex measures the texture of pixels, so it needs images, and this data has texts"
    assert spec_of("hex").input_refusal("text") == refusal
    assert all(kind.input_reason for kind in map(METHODS.__getitem__, METHODS.names()) if len(kind.input_kinds) < 3)


def test_a_plug_in_gets_stored_features_only_if_it_says_that_it_takes_vectors():
    silent, says = type("A", (METHODS["vanilla"],), {}), type("B", (Method,), {"input_kinds": ("image", "vector")})
    kinds = (silent, says, METHODS["lff"], METHODS["hex"])
    assert [kind.takes_stored_features() for kind in kinds] == [False, True, True, False]


@pytest.mark.parametrize("method", allowed("vector", [name for name in HOSTS if METHODS[name].needs_bias_labels]))
def test_rows_of_unknown_bias_form_no_group(store, method):
    stage = TrainStage(spec_of(method, **SHORT), vectors(unknown=slice(None, None, 4)))
    trial, _ = started(store, stage)
    kind = METHODS[method]
    keeps_all = kind.handles_unknown_bias or "train" not in kind.needs_bias_labels
    assert len(trial.context.data) == (192 if keeps_all else 144)
    stored = StoredTrial(build(store, stage)[0], StoredLabels(store))
    assert len(stored.groups(stored.stored.step)) == 4


def test_a_class_without_a_known_row_is_refused(store):
    with pytest.raises(StageError, match="class number 0 has none"):
        started(store, TrainStage(spec_of("groupdro", **SHORT), vectors(unknown=slice(96))))


def test_formulas_pass_over_unknown_rows():
    labels = Labels(np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 1, -1, -1, 1]))
    assert [each.tolist() for each in groups_of(labels)] == [[0, 0, 1, -1, -1, 2], [2, 1, 1]]
    assert copies(labels).tolist() == [1, 1, 2, 1, 1, 1]
    values, label, bias = torch.randn(6, 2), torch.tensor(labels.label), torch.tensor(labels.bias)
    known = bias >= 0
    expected = regularisers(values[known], label[known], bias[known], 2)
    torch.testing.assert_close(regularisers(values, label, bias, 2), expected)
    expected = torch.nn.functional.cross_entropy(values[known], bias[known])
    torch.testing.assert_close(bias_loss(values, Batch(0, values, None, bias, None, values)), expected)
    assert bias_loss(values, Batch(0, values, None, torch.full((6,), -1), None, values)) == 0
