import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from sklearn import metrics as sk

from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.manifest import Labels
from orbis_ray.evaluation.metric import Metric
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.evaluation.rules import best_point
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.entries import Store
from orbis_ray.training.task import TASKS
from tests import trees


def scored(labels, scores, train=None, bias_values=2):
    multi_label = labels.label.ndim > 1
    kind = TASKS["multi_label" if multi_label else "single_label"]
    task = kind(scores.shape[1], bias_values, {"train": train or labels, "test": labels})
    return task, task.answers({"test": Predictions.of_scores(scores, multi_label)})["test"]


def measured(*arguments, **options):
    task, answers = scored(*arguments, **options)
    return task.measure(answers)


def drawn(rng, count, classes):
    label, bias = rng.integers(0, classes, count), rng.integers(0, 2, count)
    scores = 2 * rng.standard_normal((count, classes)) + np.eye(classes)[label] * (1 + 2 * bias[:, None])
    return Labels(label, bias, label % 2 == bias), scores


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_metrics_agree_with_scikit_learn_and_plain_counts(classes):
    labels, scores = drawn(np.random.default_rng(classes), 600, classes)
    label, predicted, p = labels.label, scores.argmax(1), softmax(scores, 1)
    found = measured(labels, scores)
    assert found["worst_class"] == pytest.approx(sk.recall_score(label, predicted, average=None).min())
    assert found["balanced"] == pytest.approx(sk.balanced_accuracy_score(label, predicted))
    assert found["macro_f1"] == pytest.approx(sk.f1_score(label, predicted, average="macro"))
    area = sk.roc_auc_score(label, p[:, 1] if classes == 2 else p, multi_class="ovr")
    assert found["auroc"] == pytest.approx(area, abs=1e-4)
    recalls = [sk.recall_score(label[labels.bias == b], predicted[labels.bias == b], average=None) for b in (0, 1)]
    assert found["equalised_odds_gap"] == pytest.approx(np.abs(recalls[0] - recalls[1]).max())
    bins = [(p.max(1) > low / 15) & (p.max(1) <= (low + 1) / 15) for low in range(15)]
    distances = [
        rows.mean() * abs((predicted == label)[rows].mean() - p.max(1)[rows].mean()) for rows in bins if any(rows)
    ]
    assert found["calibration_error"] == pytest.approx(sum(distances), abs=2e-3)


def test_auroc_counts_ties_as_half_and_ranks_very_confident_answers():
    label = np.array([0, 0, 1, 1])
    assert measured(Labels(label), np.zeros((4, 2)))["auroc"] == 0.5
    assert measured(Labels(label), np.array([[0, 50.0], [0, 70], [0, 60], [0, 80]]))["auroc"] == 0.75


@pytest.mark.parametrize(("classes", "sharpness"), [(2, 1), (2, 8), (10, 1)])
def test_the_noise_of_auroc_is_delongs(classes, sharpness):
    labels, scores = drawn(np.random.default_rng(0), 500, classes)
    task, answers = scored(labels, sharpness * scores)
    expected = np.zeros(500)
    for each in range(classes):
        own, odds = (
            labels.label == each,
            sharpness * scores[:, each] - logsumexp(sharpness * np.delete(scores, each, 1), 1),
        )
        wins = odds[own, None] > odds[~own]
        expected[own] += (wins.mean(1) - wins.mean()) / own.sum() / classes
        expected[~own] += (wins.mean(0) - wins.mean()) / (~own).sum() / classes
    assert np.linalg.norm(task.every_metric["auroc"].influence(answers) - expected) < 0.02 * np.linalg.norm(expected)


def test_a_thousand_classes_take_42_bytes_an_input_and_give_no_approximate_auroc():
    labels, scores = drawn(np.random.default_rng(0), 50, 1000)
    task, answers = scored(labels, scores)
    assert sum(array.nbytes for array in answers.predictions.arrays().values()) == 42 * 50
    assert answers.predicted.tolist() == scores.argmax(1).tolist()
    assert answers.confidence == pytest.approx(softmax(scores, 1).max(1), rel=2e-3)
    assert answers.probabilities.sum(1) == pytest.approx(1)
    assert set(task.measure(answers)) == set(task.available_metrics("test"))
    assert "auroc" not in task.measure(answers)


def test_an_unknown_bias_value_forms_no_group():
    label, bias = np.array([0, 0, 1, 1, 0]), np.array([0, 1, 0, 1, -1])
    task, answers = scored(Labels(label, bias, label == bias), np.eye(2)[[0, 0, 1, 1, 1]])
    found = task.measure(answers)
    assert [found[name] for name in ("worst_group", "unbiased", "conflicting", "overall")] == [1, 1, 1, 0.8]
    assert [group.count for group in task.group_results(answers)] == [1] * 4


def test_identity_groups_overlap():
    identities = np.array([[1, 1], [1, 0], [0, 1], [0, 0], [1, 1]], bool)
    labels = Labels(np.array([0, 0, 0, 0, 1]), identities.any(1).astype(int), identities=identities)
    task, answers = scored(labels, np.eye(2)[[0, 1, 0, 1, 1]])
    groups = {(group.label, group.identity): (group.correct, group.count) for group in task.group_results(answers)}
    assert groups == {(0, 0): (1, 2), (0, 1): (2, 2), (1, 0): (1, 1), (1, 1): (1, 1)}
    assert task.measure(answers)["worst_group"] == 0.5


def test_each_bias_has_its_gap_from_the_accuracy_weighted_as_in_training():
    def two_biases(counts):
        joint = np.repeat(np.arange(4), counts)
        biases = np.stack([joint // 2, joint % 2], 1)
        return Labels(np.zeros(len(joint), int), joint, joint == 0, biases=biases, biases_aligned=biases == 0)

    wrong = np.concatenate([np.arange(10) >= right for right in (10, 8, 6, 1)])
    found = measured(two_biases([10] * 4), np.eye(2)[wrong.astype(int)], two_biases([81, 9, 9, 1]), bias_values=4)
    usual = 0.81 + 0.09 * 0.8 + 0.09 * 0.6 + 0.01 * 0.1
    assert [found[f"gap_{name}"] + usual for name in (0, 1, "all")] == pytest.approx([0.6, 0.8, 0.1])
    assert (found["worst_group"], found["train_weighted"]) == pytest.approx((0.1, usual))


@pytest.mark.parametrize(
    "name", ["overall", "unbiased", "worst_class", "macro_f1", "auroc", "calibration_error", "map"]
)
@pytest.mark.parametrize("by_formula", [True, False])
def test_noise_is_the_spread_over_fresh_test_sets_whose_rows_repeat_a_unit(name, by_formula, monkeypatch):
    rng, values, variances = np.random.default_rng(0), [], []
    for draw in range(150):
        labels, scores = drawn(rng, 300, 3)
        scores[:, 0] -= 2  # so that one class is the worst on every draw
        unit = np.arange(600) // 2
        label = np.eye(3)[labels.label, :1] if name == "map" else labels.label
        task, answers = scored(
            Labels(label[unit], labels.bias[unit], unit=unit), scores[unit, : 3 - 2 * (name == "map")]
        )
        metric = task.every_metric[name]
        values.append(metric.value(answers))
        if not by_formula:
            monkeypatch.setattr(type(metric), "influence", Metric.influence)
        if draw < 8:
            variances.append(np.square(metric.noise(answers)).sum())
    assert np.sqrt(np.mean(variances)) == pytest.approx(np.std(values), rel=0.2)


def test_the_best_checkpoint_is_the_later_of_equals_and_the_lowest_of_an_error():
    curve = [{"val_overall": a, "val_calibration_error": b} for a, b in [(0.7, 0.1), (0.7, 0.3), (0.6, 0.2)]]
    rules = ("val_overall", "val_calibration_error", "last")
    assert [best_point(curve, rule, ["calibration_error"]) for rule in rules] == [1, 0, 2]


@pytest.mark.parametrize(
    ("dataset", "sizes"), [("celeba", [9767, 7535, 2480, 180]), ("waterbirds", [2255, 2255, 642, 642])]
)
def test_a_constant_answer_gets_no_more_than_chance_on_a_headline_at_the_real_group_sizes(dataset, sizes, tmp_path):
    getattr(trees, dataset)(tmp_path / dataset)
    kind, finder = DATASETS[dataset], ImageLister(DigestCache(Store(str(tmp_path / "out")), save=False))
    headline = kind(kind.Settings(root=str(tmp_path / dataset)), None, finder).load().headline
    label, bias = np.divmod(np.repeat(np.arange(4), sizes), 2)
    for answer in range(2):
        task, answers = scored(Labels(label, bias, label != bias), np.eye(2)[np.full(len(label), answer)])
        assert task.measure(answers)[headline] <= 0.5
        assert task.measure(answers)["worst_group"] == 0 and "worst_group" in task.also_shown


def test_one_input_moves_a_metric_by_one_over_the_inputs_that_it_counts():
    label = np.arange(200) % 2
    bias = np.where(np.arange(200) < 20, 1 - label, label)
    task, answers = scored(Labels(label, bias, label == bias), np.eye(2)[label])
    found = {name: task.every_metric[name].resolution(answers) for name in ("overall", "conflicting", "worst_group")}
    assert found == pytest.approx({"overall": 1 / 200, "conflicting": 1 / 20, "worst_group": 1 / 10})
