import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, f1_score

from orbis_ray.data.manifest import Labels
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.training.task import TASKS


def grouped(groups):
    """Labels and scores of two classes from {(class, bias): (correct, count)}."""
    rows = [(y, b, y if i < right else 1 - y) for (y, b), (right, count) in groups.items() for i in range(count)]
    label, bias, predicted = np.array(rows).T
    return Labels(label, bias, label == bias), np.eye(2)[predicted]


GROUPS = {(0, 0): (90, 100), (0, 1): (5, 10), (1, 0): (6, 30), (1, 1): (60, 60)}


def on_test(task, scores):
    predictions = {split: Predictions.of_scores(each, task.multi_label) for split, each in scores.items()}
    return task.measure(task.answers(predictions)["test"])


def scored(name, labels, scores, train=None, classes=2):
    return on_test(TASKS[name](classes, 2, {"train": train or labels, "test": labels}), {"test": scores})


def test_single_label_metrics():
    found = scored("single_label", *grouped(GROUPS))
    assert {name: found[name] for name in found.keys() - {"macro_f1", "auroc", "calibration_error"}} == pytest.approx(
        {
            "worst_class": 66 / 90,
            "equalised_odds_gap": 1 - 0.2,
            "opportunity_gap": 1 - 0.2,
            "parity_gap": 65 / 70 - 16 / 130,
            "overall": 0.805,
            "balanced": (95 / 110 + 66 / 90) / 2,
            "unbiased": 0.65,
            "worst_group": 0.2,
            "aligned": 150 / 160,
            "conflicting": 0.275,
            "conflict_balanced": 0.65,
        }
    )


def test_an_accuracy_is_exactly_its_ratio():
    assert scored("single_label", *grouped({(0, 0): (19, 20), (1, 1): (40, 40)}))["overall"] == 59 / 60


def test_empty_groups_are_left_out():
    found = scored("single_label", *grouped({(0, 0): (9, 10), (1, 1): (1, 2)}))
    assert (found["unbiased"], found["worst_group"]) == pytest.approx((0.7, 0.5))
    assert "conflicting" not in found


def test_without_bias_labels_there_are_no_group_metrics():
    labels, scores = grouped(GROUPS)
    expected = {"overall", "balanced", "worst_class", "macro_f1", "auroc", "calibration_error"}
    assert set(scored("single_label", Labels(labels.label), scores)) == expected
    assert scored("single_label", Labels(labels.label, None, labels.aligned), scores)["unbiased"] == pytest.approx(0.65)


def test_results_by_group():
    labels, scores = grouped(GROUPS)
    task = TASKS["single_label"](2, 2, {"test": labels})
    groups = task.group_results(task.answers({"test": Predictions.of_scores(scores)})["test"])
    assert {(group.label, group.bias): (group.correct, group.count) for group in groups} == GROUPS


@pytest.mark.parametrize(("conflicting", "metric"), [(10, "unbiased"), (9, None)])
def test_validation_chooses_with_enough_conflicting_images_of_any_classes(conflicting, metric):
    val, _ = grouped(GROUPS | {(0, 1): (0, conflicting), (1, 0): (0, 0)})
    assert TASKS["single_label"](2, 2, {"val": val}).auto_metric() == metric


@pytest.mark.parametrize("seed", range(5))
def test_group_metrics_match_a_plain_count(seed):
    rng = np.random.default_rng(seed)
    label, bias, scores = rng.integers(0, 4, 40), rng.integers(0, 5, 40), rng.random((40, 4))
    hits = {}
    for y, b, row in zip(label, bias, scores, strict=True):
        hits.setdefault((y, b), []).append(row.argmax() == y)
    accuracies = [np.mean(group) for group in hits.values()]
    labels = Labels(label.astype(np.uint8), bias.astype(np.uint8), label == bias)
    found = on_test(TASKS["single_label"](4, 5, {"test": labels}), {"test": scores})
    assert (found["unbiased"], found["worst_group"]) == pytest.approx((np.mean(accuracies), min(accuracies)))


def test_train_weighted_accuracy_weights_groups_by_their_training_shares():
    train, _ = grouped({(0, 0): (0, 70), (0, 1): (0, 4), (1, 0): (0, 1), (1, 1): (0, 25)})
    found = scored("train_weighted", *grouped(GROUPS), train)
    assert found["train_weighted"] == pytest.approx(0.7 * 0.9 + 0.04 * 0.5 + 0.01 * 0.2 + 0.25 * 1)
    assert found["worst_group"] == pytest.approx(0.2)


def test_train_weighted_accuracy_with_groups_missing_on_either_side():
    train, _ = grouped({(0, 0): (0, 30), (0, 1): (0, 60), (1, 0): (0, 10)})
    test = grouped({(0, 0): (9, 10), (1, 0): (1, 10), (1, 1): (0, 10)})
    assert scored("train_weighted", *test, train)["train_weighted"] == pytest.approx(0.75 * 0.9 + 0.25 * 0.1)


def test_two_domain_bias_amplification():
    # Class 0 is predicted for 150 images of domain 0 and 50 of domain 1, and class 1 the other way round.
    groups = {(0, 0): (100, 100), (1, 0): (50, 100), (0, 1): (40, 100), (1, 1): (90, 100)}
    found = scored("two_domain", *grouped(groups))
    assert (found["bias_amplification"], found["domain_0"], found["domain_1"]) == pytest.approx((0.25, 0.75, 0.65))
    assert found["unbiased"] == pytest.approx(0.7)


def test_a_class_that_is_never_predicted_counts_as_wholly_biased():
    groups = {(0, 0): (10, 10), (1, 0): (0, 10), (0, 1): (10, 10), (1, 1): (0, 10)}
    assert scored("two_domain", *grouped(groups))["bias_amplification"] == pytest.approx(0.25)


def test_one_domain_has_no_bias_amplification():
    found = scored("two_domain", *grouped({(0, 0): (1, 2), (1, 0): (2, 2)}))
    assert found["domain_0"] == 0.75
    assert not {"domain_1", "bias_amplification"} & found.keys()


def column(*values):
    return np.array(values)[:, None]


def test_weighted_average_precision():
    labels = Labels(column(1, 1, 1, 0, 1), np.array([0, 0, 0, 0, 1]))
    found = scored("multi_label", labels, column(5.0, 4, 3, 2, 1), classes=1)
    assert found == pytest.approx({"map": 0.95, "weighted_map": 0.9, "scored_share": 1})


@pytest.mark.parametrize(("predicted_women", "expected"), [(45, 0.1), (30, -0.2)])
def test_multi_label_bias_amplification_is_signed(predicted_women, expected):
    train = Labels(np.ones((100, 1), int), np.repeat([0, 1], [80, 20]))
    val = Labels(column(1, 0), np.array([0, 1]))
    test = Labels(np.ones((100, 1), int), np.repeat([0, 1], 50))
    test_scores = np.concatenate([np.arange(50) < predicted_women, np.arange(50) < 50 - predicted_women])
    task = TASKS["multi_label"](1, 2, {"train": train, "val": val, "test": test})
    found = on_test(task, {"val": column(-3.0, -5), "test": np.where(test_scores, -3.0, -4)[:, None]})
    assert found["bias_amplification"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(2))
def test_multi_label_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    splits = ("train", "val", "test")
    labels = {name: Labels((rng.random((90, 39)) < 0.4).astype(np.uint8), rng.integers(0, 2, 90)) for name in splits}
    train, val, test = labels.values()
    test.label[test.bias == 1, 3] = 0  # no man has this attribute, so it has no weighted precision
    scores = {name: (labels[name].label + rng.integers(0, 3, (90, 39))).astype(np.float32) for name in splits[1:]}
    plain, weighted, amplification = [], [], []
    for attribute in range(34):
        truth, score, on_val = test.label[:, attribute], scores["test"][:, attribute], scores["val"][:, attribute]
        plain.append(average_precision_score(truth, score))
        if attribute != 3:
            by_gender = [truth[test.bias == gender].sum() for gender in (0, 1)]
            weights = [truth.sum() / (2 * by_gender[g]) if y else 1 for y, g in zip(truth, test.bias, strict=True)]
            weighted.append(average_precision_score(truth, score, sample_weight=weights))
        threshold = max(np.unique(on_val)[::-1], key=lambda t: f1_score(val.label[:, attribute], on_val >= t))
        trained = train.bias[train.label[:, attribute] == 1]
        gender = int(trained.mean() > 0.5)
        amplification.append((test.bias[score >= threshold] == gender).mean() - (trained == gender).mean())
    task = TASKS["celeba_attributes"](39, 2, labels)
    assert on_test(task, scores) == pytest.approx(
        {
            "map": np.mean(plain),
            "weighted_map": np.mean(weighted),
            "bias_amplification": np.mean(amplification),
            "scored_share": 33 / 34,
        }
    )
    assert task.auto_metric() == "weighted_map"


def test_other_multi_label_data_is_scored_on_every_attribute():
    label = np.array([[1] * 40, [0] * 40])
    scores = np.where(np.arange(40) < 34, label, 1 - label).astype(np.float32)
    task = TASKS["multi_label"](40, 0, {"test": Labels(label)})
    assert on_test(task, {"test": scores}) == pytest.approx({"map": (34 + 6 * 0.5) / 40})


def test_multi_label_without_validation_has_no_thresholds_and_no_choice_of_checkpoint():
    labels = Labels(column(1, 1, 0), np.array([0, 1, 1]))
    task = TASKS["multi_label"](1, 2, {"train": labels, "test": labels})
    assert "bias_amplification" not in task.available_metrics("test")
    assert task.auto_metric() is None


def test_losses():
    single = TASKS["single_label"](4, 2, {}).loss(torch.zeros(2, 4), torch.tensor([0, 3]))
    assert single.tolist() == pytest.approx([np.log(4)] * 2)
    multi = TASKS["multi_label"](2, 2, {}).loss(torch.tensor([[0.0, np.log(3)]]), torch.tensor([[1, 0]]))
    assert multi.tolist() == pytest.approx([(np.log(2) + np.log(4)) / 2])
