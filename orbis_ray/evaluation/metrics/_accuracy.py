"""Metrics that weigh the accuracies of groups. Counts are taken over the whole split, and a mean skips empty groups."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from orbis_ray.evaluation.groups import Groups
from orbis_ray.evaluation.metric import Answers, Metric

Weights = Callable[[Groups, np.ndarray, Answers], np.ndarray | None]
"""Each group's weight, given the groups' accuracies; None where the metric does not exist."""

_PRIOR_ROWS = 20
_LARGEST_DENOMINATOR = 10**6


@dataclass(eq=False)
class GroupAccuracy(Metric):
    """Σ_g weight_g · accuracy_g, over one of the ways in which `Truth` divides a split."""

    name: str
    division: str
    weights: Weights
    lower_is_better: bool = False
    needs_every_group: bool = False
    """Whether it is an extreme over the groups, which a missing group could be."""

    def __post_init__(self) -> None:
        self.uses_bias_labels = self.division != "by_class"

    def value(self, answers: Answers) -> float | None:
        _, accuracy, weights = self._terms(answers)
        if weights is None:
            return None
        # Without the sum's rounding error, 59 of 60 is exactly 59 / 60, and checkpoints with equal counts tie.
        value = float(weights @ accuracy)
        ratio = float(Fraction(value).limit_denominator(_LARGEST_DENOMINATOR))
        return ratio if abs(ratio - value) < 1e-14 else round(value, 14)

    def applies(self, perfect: Answers) -> bool:
        # A sweep still runs where a missing group leaves this empty, and its table names the group.
        return super().applies(perfect) or (self.needs_every_group and bool(perfect.missing_groups))

    def influence(self, answers: Answers) -> np.ndarray | None:
        groups, accuracy, weights = self._terms(answers)
        if weights is None:
            return None
        # Around its own mean, a group of four that are all right would seem to have no variance at all.
        centre = (accuracy * groups.sizes + _PRIOR_ROWS / 2) / (groups.sizes + _PRIOR_ROWS)
        terms = (weights / groups.sizes)[groups.number] * (self.hits(answers)[groups.rows] - centre[groups.number])
        return np.bincount(groups.rows, terms, len(answers.labels))

    def resolution(self, answers: Answers) -> float:
        groups, _, weights = self._terms(answers)
        if weights is None:
            return super().resolution(answers)
        of_rows = np.bincount(groups.rows, (np.abs(weights) / groups.sizes)[groups.number], len(answers.labels))
        of_units = np.bincount(answers.truth.units, of_rows)
        return float(of_units @ of_units / of_units.sum())

    def hits(self, answers: Answers) -> np.ndarray:
        """Boolean [N]: the inputs that count towards their group's accuracy."""
        return answers.correct

    def _terms(self, answers: Answers) -> tuple[Groups, np.ndarray, np.ndarray | None]:
        groups: Groups = getattr(answers.truth, self.division)
        accuracy = groups.sums(self.hits(answers)) / groups.sizes
        if not len(groups) or (self.needs_every_group and answers.missing_groups):
            return groups, accuracy, None
        return groups, accuracy, self.weights(groups, accuracy, answers)


def _shares(amounts: np.ndarray) -> np.ndarray | None:
    return amounts / amounts.sum() if amounts.any() else None


def _evenly(groups: Groups, accuracy: np.ndarray, answers: Answers) -> np.ndarray | None:
    return _shares(np.ones(len(groups)))


def _by_size(groups: Groups, accuracy: np.ndarray, answers: Answers, value: int | None = None) -> np.ndarray | None:
    return _shares(groups.sizes if value is None else groups.sizes * (groups.value == value))


def _worst(groups: Groups, accuracy: np.ndarray, answers: Answers) -> np.ndarray | None:
    """All the weight on the worst group. Of groups that tie it is the smallest, whose accuracy is least certain."""
    return _shares(np.arange(len(groups)) == np.lexsort((groups.sizes, accuracy))[0])


def _as_in_training(groups: Groups, accuracy: np.ndarray, answers: Answers) -> np.ndarray | None:
    train = answers.train
    if train is None or (train.labels.bias is None) != (answers.labels.bias is None):
        return None
    return _shares(train.by_bias.sizes_of(groups))


def _widest_gap(groups: Groups, accuracy: np.ndarray, answers: Answers) -> np.ndarray | None:
    """The best group of a class less its worst, in the class where they differ most. Every class needs two groups."""
    labels = answers.labels
    order = np.lexsort((accuracy, groups.label))
    starts = np.flatnonzero(np.diff(groups.label, prepend=-1))
    worst, best = order[starts], order[np.append(starts[1:], len(order)) - 1]
    if (worst == best).any() or (labels.bias is None and labels.identities is None):
        return None
    widest, weights = (accuracy[best] - accuracy[worst]).argmax(), np.zeros(len(groups))
    weights[[best[widest], worst[widest]]] = 1, -1
    return weights


def _true_positive_gap(groups: Groups, accuracy: np.ndarray, answers: Answers) -> np.ndarray | None:
    """The best group of the positive one of two classes less its worst."""
    positive = answers.truth.positive
    is_missing = any(label == positive for label, _ in answers.missing_groups)
    if answers.truth.classes != 2 or is_missing:
        return None
    return _highest_less_lowest(np.flatnonzero(groups.label == positive), accuracy, answers)


def _rate_gap(groups: Groups, rate: np.ndarray, answers: Answers) -> np.ndarray | None:
    return _highest_less_lowest(np.arange(len(groups)), rate, answers)


def _highest_less_lowest(among: np.ndarray, rate: np.ndarray, answers: Answers) -> np.ndarray | None:
    """Weights of 1 and −1 on the groups of `among` with the highest and the lowest rate."""
    if len(among) < 2 or (answers.labels.bias is None and answers.labels.identities is None):
        return None
    order, weights = among[np.argsort(rate[among])], np.zeros(len(rate))
    weights[[order[-1], order[0]]] = 1, -1
    return weights


class _ParityGap(GroupAccuracy):
    """The widest difference between two bias values in how often one class is predicted: demographic parity."""

    def hits(self, answers: Answers) -> np.ndarray:
        """The inputs that are given the class whose rate differs most."""
        groups, classes = answers.truth.by_value, answers.truth.classes
        if not len(groups):
            return answers.correct
        counts = np.bincount(groups.number * classes + answers.predicted[groups.rows], minlength=len(groups) * classes)
        rates = counts.reshape(len(groups), classes) / groups.sizes[:, None]
        return answers.predicted == np.ptp(rates, axis=0).argmax()


def _gap(groups: Groups, accuracy: np.ndarray, answers: Answers, broken: np.ndarray) -> np.ndarray | None:
    """The mean over the groups that break just the `broken` biases, less the accuracy weighted as in training."""
    if (follows := answers.labels.biases_aligned) is None:
        return None
    these, usual = _shares((follows[groups.example] != broken).all(1)), _as_in_training(groups, accuracy, answers)
    return None if these is None or usual is None else these - usual


ACCURACIES = (
    GroupAccuracy("overall", "by_class", _by_size),
    GroupAccuracy("balanced", "by_class", _evenly),
    GroupAccuracy("worst_class", "by_class", _worst),
    GroupAccuracy("unbiased", "by_bias", _evenly),
    GroupAccuracy("worst_group", "by_bias", _worst, needs_every_group=True),
    GroupAccuracy("aligned", "by_side", partial(_by_size, value=1)),
    GroupAccuracy("conflicting", "by_side", partial(_by_size, value=0)),
    GroupAccuracy("conflict_balanced", "by_side", _evenly),
    GroupAccuracy("equalised_odds_gap", "by_bias", _widest_gap, lower_is_better=True, needs_every_group=True),
    GroupAccuracy("opportunity_gap", "by_bias", _true_positive_gap, lower_is_better=True),
    _ParityGap("parity_gap", "by_value", _rate_gap, lower_is_better=True),
)
TRAIN_WEIGHTED = GroupAccuracy("train_weighted", "by_bias", _as_in_training)


def domain_accuracy(domain: int) -> Metric:
    """Correct / total over the inputs of one bias value."""
    return GroupAccuracy(f"domain_{domain}", "by_bias", partial(_by_size, value=domain))


def bias_gaps(biases: int) -> list[Metric]:
    """What is lost where one bias alone is broken, for each, and where all are (Li et al. 2023, UrbanCars)."""
    broken = {f"gap_{at}": np.arange(biases) == at for at in range(biases)} | {"gap_all": np.ones(biases, bool)}
    return [GroupAccuracy(name, "by_bias", partial(_gap, broken=flags)) for name, flags in broken.items()]
