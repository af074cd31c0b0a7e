"""Single-label metrics that are not accuracies. Each has its derivative, which verdicts need and libraries lack."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from orbis_ray.evaluation.metric import Answers, Metric
from orbis_ray.evaluation.predictions import LEVELS

_CALIBRATION_BINS = 15


class MacroF1(Metric):
    """The mean, over the classes that the split has, of 2·right / (true + predicted)."""

    name = "macro_f1"
    uses_bias_labels = False

    def value(self, answers: Answers) -> float:
        return float(self._by_class(answers)[0][answers.truth.by_class.label].mean())

    def influence(self, answers: Answers) -> np.ndarray:
        (f1, total), label, predicted = self._by_class(answers), answers.labels.label, answers.predicted
        terms = (2 * answers.correct - f1[label]) / total[label] - f1[predicted] / total[predicted]
        return terms / len(answers.truth.by_class)

    def _by_class(self, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
        label, classes = answers.labels.label, answers.truth.classes
        total = (np.bincount(label, minlength=classes) + np.bincount(answers.predicted, minlength=classes)).clip(1)
        return 2 * np.bincount(label, answers.correct, classes) / total, total


class CalibrationError(Metric):
    """The mean distance between confidence and accuracy, in 15 bins of equal width (Guo et al. 2017)."""

    name = "calibration_error"
    lower_is_better = True
    uses_bias_labels = False

    def value(self, answers: Answers) -> float | None:
        return None if answers.confidence is None else float(self._terms(answers).mean())

    def influence(self, answers: Answers) -> np.ndarray:
        terms = self._terms(answers)
        return (terms - terms.mean()) / len(terms)

    def _terms(self, answers: Answers) -> np.ndarray:
        assert answers.confidence is not None
        bins = np.ceil(answers.confidence * _CALIBRATION_BINS).astype(np.intp)
        excess = answers.correct - answers.confidence
        return np.sign(np.bincount(bins, excess))[bins] * excess


class Auroc(Metric):
    """The chance that an input of a class outscores one of another, with ties as half: the mean over the classes."""

    name = "auroc"
    uses_bias_labels = False

    def value(self, answers: Answers) -> float | None:
        if not answers.predictions.is_complete or len(answers.truth.by_class) < 2:
            return None
        areas = [_share_below(np.sort(score[own]), score[~own]).mean() for score, own in self._rankings(answers)]
        return float(np.mean(areas))

    def influence(self, answers: Answers) -> np.ndarray:
        """DeLong's placement values. They come from histograms, since sorting every class is many times slower."""
        label, terms = answers.labels.label, np.zeros(len(answers.labels))
        levels, classes = answers.predictions.levels, answers.truth.by_class.label
        for each in classes:
            level = levels[each] + LEVELS * (label == each)
            counts = np.bincount(level, minlength=2 * LEVELS).reshape(2, LEVELS)  # of the others, and of this class
            sizes = counts.sum(1, keepdims=True)
            below = (counts.cumsum(1) - counts / 2) / sizes
            placed = np.stack([1 - below[1], below[0]])
            terms += ((placed - (placed * counts).sum(1, keepdims=True) / sizes) / sizes).ravel()[level]
        return terms / len(classes)

    def _rankings(self, answers: Answers) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        scores, label = answers.scores, answers.labels.label
        if answers.truth.classes == 2:  # both classes give the same area, and the odds never round to a tie
            yield scores[:, 1] - scores[:, 0], label == 1
        else:
            yield from ((scores[:, each], label == each) for each in answers.truth.by_class.label)


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    others = np.sort(others)
    return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))


class DomainAmplification(Metric):
    """The mean over classes of max_d n[c, d] / (n[c, 0] + n[c, 1]) − 0.5 (Wang et al. 2020).

    n[c, d] counts the inputs of domain d that are predicted as c. A class that is never predicted counts 0.5.
    """

    name = "bias_amplification"
    lower_is_better = True

    def value(self, answers: Answers) -> float | None:
        bias = answers.labels.bias
        if bias is None or len(domains := np.unique(answers.truth.by_bias.value)) != 2:
            return None
        counts = np.stack([np.bincount(answers.predicted[bias == d], minlength=answers.truth.classes) for d in domains])
        return float(np.abs(counts.max(0) / counts.sum(0).clip(min=1) - 0.5).mean())
