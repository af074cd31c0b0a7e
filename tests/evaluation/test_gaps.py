"""The gaps between groups, and what becomes of them and of the worst group when a group is missing."""

import numpy as np
import pytest

from orbis_ray.data.manifest import Labels
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.results.missing_groups import missing_group_notes
from orbis_ray.training.task import TASKS
from tests.plans import data_summary

GAPS = ("parity_gap", "opportunity_gap", "equalised_odds_gap")
EVERY_GROUP = Labels(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]))


def answered(labels, predicted, train=None, classes=2, split="test"):
    task = TASKS["single_label"](classes, 3, {"train": train or labels, split: labels})
    return task, task.answers({split: Predictions.of_classes(np.asarray(predicted), None, classes)})[split]


def measured(*arguments, **options):
    task, answers = answered(*arguments, **options)
    return task.measure(answers)


def drawn(seed, count=900, classes=2, lean=0.15):
    """Labels with three bias values, and predictions that are more often the last class the higher the value."""
    rng = np.random.default_rng(seed)
    label, bias = rng.integers(0, classes, count), rng.integers(0, 3, count)
    predicted = np.where(rng.random(count) < 0.6, label, rng.integers(0, classes, count))
    return Labels(label, bias), np.where(rng.random(count) < lean * bias, classes - 1, predicted)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_gaps_agree_with_plain_counts_in_any_order_of_the_rows(classes):
    labels, predicted = drawn(0, classes=classes)
    found = measured(labels, predicted, classes=classes)
    rates = [[np.mean(predicted[labels.bias == b] == c) for b in range(3)] for c in range(classes)]
    assert found["parity_gap"] == pytest.approx(np.ptp(rates, axis=1).max())
    if classes == 2:
        recalls = [predicted[(labels.bias == b) & (labels.label == 1)].mean() for b in range(3)]
        assert found["opportunity_gap"] == pytest.approx(np.ptp(recalls))
    assert ("opportunity_gap" in found) == (classes == 2)
    order = np.random.default_rng(1).permutation(len(labels))
    assert measured(labels.take(order), predicted[order], classes=classes) == pytest.approx(found)


def test_predictions_that_ignore_the_bias_have_next_to_no_gap():
    found = measured(*drawn(0, 90_000, lean=0))
    assert max(found[name] for name in GAPS) < 0.02


@pytest.mark.parametrize("name", GAPS[:2])
def test_a_gaps_noise_is_its_spread_over_test_sets(name):
    samples = [answered(*drawn(seed, lean=0.3)) for seed in range(200)]
    metric = samples[0][0].every_metric[name]
    spread = np.std([metric.value(answers) for _, answers in samples])
    # A rate near 1 is given more variance than it shows, so the estimate errs on the high side.
    assert 0.9 * spread < np.linalg.norm(metric.noise(samples[0][1])) < 1.4 * spread


def test_a_group_that_test_lacks_is_named_and_leaves_no_gap_and_no_worst_group():
    test = EVERY_GROUP.take(np.arange(3))
    task, answers = answered(test, test.label, EVERY_GROUP)
    found = task.measure(answers)
    assert not {"worst_group", "equalised_odds_gap", "opportunity_gap"} & set(found) and found["unbiased"] == 1
    (note,) = missing_group_notes(task, data_summary())
    assert note.startswith("The test split has no inputs of the group (dog, light), so its worst group")


def test_a_missing_third_group_hides_the_gaps_of_its_own_class():
    train = Labels(np.repeat([0, 1], 3), np.tile([0, 1, 2], 2))
    found = measured(train.take(np.arange(1, 6)), [0, 0, 1, 1, 0], train)
    assert found["opportunity_gap"] == 1 and not {"worst_group", "equalised_odds_gap"} & set(found)


def test_validation_still_ranks_by_the_worst_of_the_groups_that_it_has():
    found = measured(EVERY_GROUP.take(np.arange(3)), [0, 1, 1], EVERY_GROUP, split="val")
    assert found["worst_group"] == 0 and "equalised_odds_gap" not in found


def test_a_group_that_is_absent_by_design_leaves_the_worst_group():
    nested = Labels(np.array([0, 0, 1]), np.array([0, 1, 2]))  # each bias value belongs to one class
    task, answers = answered(nested, nested.label)
    assert task.measure(answers)["worst_group"] == 1 and "equalised_odds_gap" not in task.measure(answers)
    (note,) = missing_group_notes(task, data_summary(bias_values=["a", "b", "c"]))
    assert note.endswith("(cat, c), (dog, a) or (dog, b), and nor has training.")
    conflicting = Labels(np.array([0, 1]), np.array([1, 0]), np.zeros(2, bool))
    assert measured(conflicting, [0, 0], EVERY_GROUP)["worst_group"] == 0


def test_a_bias_value_that_test_lacks_is_named():
    task, answers = answered(EVERY_GROUP.take(np.array([0, 2])), [0, 1], EVERY_GROUP)
    assert not set(GAPS) & set(task.measure(answers))
    assert "no inputs with the bias value light" in missing_group_notes(task, data_summary())[0]
