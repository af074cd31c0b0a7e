"""The multi-label metrics of Wang et al. 2020. Each is a mean over the first `scored` attributes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from orbis_ray.evaluation.groups import Truth
from orbis_ray.evaluation.metric import Answers, Metric


def _positives(truth: Truth, attribute: int) -> np.ndarray:
    return truth.labels.label[:, attribute].astype(bool)


def _count_by_bias(truth: Truth, counted: np.ndarray) -> np.ndarray:
    assert truth.labels.bias is not None
    return np.bincount(truth.labels.bias[counted & truth.labels.known], minlength=truth.bias_values)


class MeanAveragePrecision(Metric):
    """Average precision without interpolation, over the attributes that have positives."""

    name = "map"
    uses_bias_labels = False

    def __init__(self, scored: int) -> None:
        self.scored = scored

    def weights(self, truth: Truth) -> Iterator[tuple[int, np.ndarray]]:
        """Each attribute that counts, with a weight for each input."""
        present = (attribute for attribute in range(self.scored) if _positives(truth, attribute).any())
        return ((attribute, np.ones(len(truth.labels))) for attribute in present)

    def applies(self, perfect: Answers) -> bool:
        return any(self.weights(perfect.truth))

    def value(self, answers: Answers) -> float | None:
        from sklearn.metrics import average_precision_score

        each = [
            average_precision_score(_positives(answers.truth, at), answers.scores[:, at], sample_weight=weights)
            for at, weights in self.weights(answers.truth)
        ]
        return float(np.mean(each)) if each else None

    def influence(self, answers: Answers) -> np.ndarray:
        total, attributes = np.zeros(len(answers.labels)), 0
        for at, weights in self.weights(answers.truth):
            total += _precision_influence(_positives(answers.truth, at), answers.scores[:, at], weights)
            attributes += 1
        return total / attributes


def _precision_influence(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An input adds its own precision if it is positive, and moves that of every positive that scores no higher."""
    level = np.unique(-score, return_inverse=True)[1]  # 0 for the highest score
    found = np.bincount(level, weights * positive)
    above = np.cumsum(np.bincount(level, weights)).clip(1e-12)
    precision = np.cumsum(found) / above
    raised, lowered = (np.cumsum((found * share / above)[::-1])[::-1] for share in (1 - precision, precision))
    own = precision - found @ precision / found.sum()
    return weights * np.where(positive, (own + raised)[level], -lowered[level]) / found.sum()


class WeightedAveragePrecision(MeanAveragePrecision):
    """Average precision with an attribute's positives weighted so that each bias value holds an equal share of them."""

    name = "weighted_map"
    uses_bias_labels = True

    def weights(self, truth: Truth) -> Iterator[tuple[int, np.ndarray]]:
        bias = truth.labels.bias
        for attribute in range(self.scored) if bias is not None else ():
            positive = _positives(truth, attribute)
            if (counts := _count_by_bias(truth, positive)).all():
                yield attribute, np.where(positive, (counts.mean() / counts)[bias], 1) * truth.labels.known


class ScoredShare(Metric):
    """The share of the attributes that `weighted_map` covers: those with positives of every bias value."""

    name = "scored_share"

    def __init__(self, scored: int) -> None:
        self.scored = scored

    def value(self, answers: Answers) -> float | None:
        return sum(1 for _ in WeightedAveragePrecision(self.scored).weights(answers.truth)) / self.scored or None


class AttributeAmplification(Metric):
    """P_g / P − N_g / N, where N counts an attribute's positives in training and P its predicted positives.

    g is the bias value with the largest N_g. It is signed, and lower is fairer. An attribute is predicted from the
    score with the best F1 on validation, and is left out if it is never predicted.
    """

    name = "bias_amplification"
    lower_is_better = True

    def __init__(self, scored: int) -> None:
        self.scored = scored

    def applies(self, perfect: Answers) -> bool:
        train, val = perfect.train, perfect.val
        if train is None or val is None or train.labels.bias is None or perfect.labels.bias is None:
            return False
        return bool(val.labels.label[:, : self.scored].any())

    def value(self, answers: Answers) -> float | None:
        if answers.train is None or answers.val is None or not self.applies(answers):
            return None
        each = []
        for at, (threshold, trained) in _references(answers.val, answers.train, self.scored).items():
            predicted = _count_by_bias(answers.truth, answers.scores[:, at] >= threshold)
            if predicted.any() and trained.any():
                each.append((predicted / predicted.sum() - trained / trained.sum())[trained.argmax()])
        return float(np.mean(each)) if each else None


@lru_cache(maxsize=1)  # a jackknife asks again for each fold
def _references(val: Answers, train: Truth, scored: int) -> dict[int, tuple[float, np.ndarray]]:
    """By attribute, the highest threshold with the best F1 on validation, and the training positives by bias value."""
    from sklearn.metrics import precision_recall_curve

    found = {}
    for at in range(scored):
        if (positive := _positives(val.truth, at)).any():
            precision, recall, thresholds = precision_recall_curve(positive, val.scores[:, at])
            f1 = (2 * precision * recall / (precision + recall).clip(1e-12))[:-1].round(12)
            found[at] = thresholds[f1 == f1.max()][-1], _count_by_bias(train, _positives(train, at))
    return found
