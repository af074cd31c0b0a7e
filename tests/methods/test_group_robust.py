"""groupdro, jtt and dfr."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from orbis_ray.errors import StageError
from orbis_ray.methods.dfr import DfrSettings, balanced_fit, balanced_rows, best_strength
from orbis_ray.methods.jtt import with_copies
from orbis_ray.models.weights import load_weights
from orbis_ray.store.entries import Store
from orbis_ray.training.stage import TrainStage
from tests.stages import build, digits, record, trial_spec
from tests.two_domains import first_batch, single_label, stage, started


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(str(tmp_path_factory.mktemp("group-robust")))


def groupdro_step(store, sizes, loss_by_class, **settings):
    """The first step's loss and q, where the images of a class all have one loss."""
    trial = started(store, stage(single_label(sizes), "groupdro", {"groupdro": settings}))
    trial.context.task.loss = lambda logits, labels: torch.tensor(loss_by_class)[labels]
    return trial.method.losses(first_batch(trial))["classification"].item(), trial.method.notes()["groupdro_weights"]


def test_groupdro_updates_its_weights_first_and_gives_none_to_empty_groups(store):
    loss, weights = groupdro_step(store, {(0, 0): 30, (1, 1): 30}, [1.0, 3.0])
    assert (loss, *weights) == pytest.approx((2.01, 0.495, 0.505), abs=1e-6)


def test_groupdro_adjustment_favours_small_groups_and_stays_out_of_the_loss(store):
    loss, weights = groupdro_step(store, {(0, 0): 100, (1, 1): 25}, [1.0, 1.0], eta=1, adjustment=10)
    assert (loss, weights[1] / weights[0]) == pytest.approx((1, np.exp(10 / 5 - 10 / 10)))


def test_groupdro_draws_groups_evenly(store):
    trial = started(store, stage(single_label({(0, 0): 90, (0, 1): 5, (1, 1): 40}), "groupdro"))
    rows = np.concatenate([trial.sampler(step) for step in range(200)])
    assert np.histogram(rows, [0, 90, 95, 135])[0] / len(rows) == pytest.approx([1 / 3] * 3, abs=0.02)


def test_jtt_appends_copies():
    rows = with_copies(np.arange(100) % 25 == 0, 50)
    assert len(rows) == 300 and (rows == 25).sum() == 51


def test_jtt_upweights_the_errors_of_its_first_model(store):
    data = single_label({(0, 0): 90, (0, 1): 6, (1, 0): 6, (1, 1): 90})
    trial = started(store, stage(data, "jtt", {"jtt": {"upweight": 4}}))
    # The first model has learnt only the domain, so its errors are the twelve conflicting images.
    assert np.bincount(trial.method.training_rows()).tolist() == [1] * 90 + [5] * 12 + [1] * 90
    plain = started(store, stage(data, "vanilla"))
    torch.testing.assert_close(trial.method.network.state_dict(), plain.method.network.state_dict())


def test_one_first_model_serves_a_jtt_grid_and_is_a_plain_trial(store):
    data, pool = digits(store)
    specs = [trial_spec(method, {"jtt": {"upweight": n}}) for method in ("jtt", "jtt+orbis") for n in (5, 50)]
    firsts = {TrainStage(spec, data, pool).earlier["first"] for spec in specs}
    assert firsts == {TrainStage(trial_spec("vanilla", steps=20), data).ref}


def test_jtt_first_model_follows_the_start_of_the_schedule():
    spec = trial_spec("jtt", {"jtt": {"first_share": 0.6}}, steps=None, epochs=50, decay=0.1, decay_every=0.25)
    first = spec.earlier()["first"].train
    assert first.total_steps(128) == 60
    assert [first.lr_factor(step, 60) for step in range(60)] == [spec.train.lr_factor(step, 100) for step in range(60)]


def test_jtt_upweights_the_hardest_inputs_of_a_first_model_without_errors(store):
    trial = started(store, stage(single_label({(0, 0): 50, (1, 1): 50}), "jtt"))
    context, labels = trial.context, trial.context.data.labels.label
    logits = context.predict(context.earlier_network("first"), context.data.inputs).numpy()
    margins = logits[np.arange(100), labels] - logits[np.arange(100), 1 - labels]
    assert margins.min() > 0
    assert np.flatnonzero(trial.method.wrong).tolist() == sorted(margins.argsort()[:2])


def test_dfr_cuts_every_group_to_the_smallest():
    group = np.repeat([0, 1, 2, 5], [467, 466, 133, 133])
    rows = balanced_rows(group, np.random.default_rng(0))
    assert len(set(rows)) == 532 and np.unique(group[rows], return_counts=True)[1].tolist() == [133] * 4


@pytest.mark.parametrize("classes", [2, 3])
def test_dfr_fit_is_l1_logistic_regression(classes):
    rng, label = np.random.default_rng(0), np.arange(120) % classes
    features = rng.normal(size=(120, 8)) + 2 * np.eye(8)[label]
    layer = balanced_fit(features, label, label, 0.1, rng)
    reference = LogisticRegression(C=0.1, l1_ratio=1, solver="liblinear").fit(features, label == 1)
    fitted = layer[1] - layer[0] if classes == 2 else layer[1]
    assert fitted == pytest.approx(np.append(reference.coef_, reference.intercept_), abs=1e-2)
    assert (fitted == 0).sum() >= 3
    assert best_strength(features, label, label, (1e-4, 1.0), rng) == 1


def test_dfr_takes_one_strength_or_several():
    assert DfrSettings(c=0.1) == DfrSettings(c=[0.1])


@pytest.mark.parametrize("head", ["linear", "two_layer"])
def test_dfr_refits_only_the_last_layer_of_the_vanilla_row(store, head):
    plain, refitted = (stage(single_label(), method, head=head) for method in ("vanilla", "dfr"))
    assert refitted.earlier == {"base": plain.ref} and refitted.steps == 0
    before, after = (load_weights(build(store, each)[0]) for each in (plain, refitted))
    last = "head." if head == "linear" else "head.3."
    assert {name for name in before if not torch.equal(before[name], after[name])} == {f"{last}weight", f"{last}bias"}
    assert record(store, refitted).metrics["test_worst_group"] > record(store, plain).metrics["test_worst_group"] + 0.2


def test_dfr_leaves_add_ons_to_its_base_model():
    data = single_label()
    assert stage(data, "dfr+distill").earlier == {"base": stage(data, "vanilla+distill").ref}


def test_dfr_says_when_validation_cannot_support_a_fit(store):
    with pytest.raises(StageError, match="no image of class number 1"):
        record(store, stage(single_label(val={(0, 0): 9, (0, 1): 9}), "dfr", steps=2))
    with pytest.raises(StageError, match=r"kept no feature.*Raise dfr.c"):
        record(store, stage(single_label(), "dfr", {"dfr": {"c": 1e-5}}, steps=2))
