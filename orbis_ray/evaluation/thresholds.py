"""A decision threshold for each bias value, fitted on validation under bounds on the gaps (after Hardt et al. 2016).

Hardt et al. mix two thresholds at random to close a gap exactly. These are deterministic, and keep it within a bound.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from orbis_ray.evaluation.groups import Truth
from orbis_ray.evaluation.predictions import Predictions

BOUNDED_GAPS = ("parity_gap", "opportunity_gap", "equalised_odds_gap")
Rate = int | None
"""The share of inputs that are given the second class: among those of this true class or, for None, among all."""
_MOST_CANDIDATES = 200
_MOST_WINDOWS = 2000
_OFFSETS = 5
_FOLDS = 5
_TIGHTENINGS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5)
_ROUNDING = 1e-12


class Fitted(NamedTuple):
    """Thresholds, with the validation predictions that estimate how well they do."""

    thresholds: np.ndarray
    """[bias values]: the log-odds above which an input gets the second class."""
    cross_fitted: np.ndarray
    """Integer [N]: each validation input's class, by thresholds that were fitted without it."""


def log_odds(predictions: Predictions) -> np.ndarray:
    """[N]: the log-odds of the second of two classes."""
    return predictions.scores[:, 1] - predictions.scores[:, 0]


def as_probabilities(thresholds: np.ndarray) -> np.ndarray:
    """Thresholds on the log-odds as thresholds on the probability, which are always finite."""
    return (1 + np.tanh(thresholds / 2)) / 2


def classes_by(thresholds: np.ndarray, odds: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Integer [N] classes. An input whose bias value is not known keeps the model's own threshold of 0."""
    return (odds > np.where(bias < 0, 0.0, thresholds[bias])).astype(np.intp)


def fit_thresholds(odds: np.ndarray, val: Truth, bounds: Mapping[str, float], score: str) -> Fitted:
    """The thresholds with the best `score` among those whose gaps on `val` are within `bounds`.

    `score` is `balanced` or `unbiased`, and anything else means overall accuracy. Thresholds that only just meet a
    bound on the inputs that they were fitted to miss it on new ones about half the time. So the bounds are tightened
    in steps, down to a half, until the cross-fitted predictions meet them too.
    """
    label, bias = val.labels.label, val.labels.bias
    assert bias is not None
    weights, fold = _weights(val, score), _folds(val)
    rates: dict[str, list[Rate]] = {
        "parity_gap": [None],
        "opportunity_gap": [val.positive],
        "equalised_odds_gap": [0, 1],
    }
    widths: dict[Rate, float] = {}
    for gap, bound in bounds.items():
        widths |= {rate: min(bound, widths.get(rate, bound)) for rate in rates[gap]}

    def fit(rows: np.ndarray, factor: float) -> np.ndarray:
        tightened = {rate: factor * width for rate, width in widths.items()}
        return _best_thresholds(odds[rows], label[rows], bias[rows], weights[rows], val.bias_values, tightened)

    attempts = []
    for factor in _TIGHTENINGS:
        predicted = np.zeros(len(odds), np.intp)
        for each in np.unique(fold):
            predicted[fold == each] = classes_by(fit(fold != each, factor), odds[fold == each], bias[fold == each])
        excess = max((_gap(predicted, label, bias, rate) - width for rate, width in widths.items()), default=0.0)
        attempts.append((max(excess, 0.0), -factor, predicted))
        if excess <= _ROUNDING:
            break
    _, negated_factor, predicted = min(attempts, key=lambda attempt: attempt[:2])
    return Fitted(fit(np.ones(len(odds), bool), -negated_factor), predicted)


def _weights(val: Truth, score: str) -> np.ndarray:
    """[N]: what each input adds to the score if it is right."""
    groups = {"balanced": val.by_class, "unbiased": val.by_bias}.get(score)
    if groups is None:
        return np.ones(len(val.labels))
    return np.bincount(groups.rows, 1 / groups.sizes[groups.number], len(val.labels))


def _folds(val: Truth) -> np.ndarray:
    """Integer [N] folds, dealt at random. The rows of one unit, such as a patient, share one."""
    return np.random.default_rng(0).permutation(val.units.max() + 1)[val.units] % _FOLDS


def _counted(label: np.ndarray, rate: Rate) -> np.ndarray:
    """Boolean [N]: the inputs that a rate is taken over."""
    return np.ones(len(label), bool) if rate is None else label == rate


def _gap(predicted: np.ndarray, label: np.ndarray, bias: np.ndarray, rate: Rate) -> float:
    counted = _counted(label, rate) & (bias >= 0)
    shares = [predicted[counted & (bias == value)].mean() for value in np.unique(bias[counted])]
    return float(np.ptp(shares)) if shares else 0.0


class _Candidates(NamedTuple):
    """The K thresholds that one bias value may get, from the one nearest the model's own."""

    thresholds: np.ndarray
    gains: np.ndarray
    """[K]: the weight of the inputs that each gets right, less a constant."""
    rates: np.ndarray
    """[K, R]: each bounded rate, or NaN if the bias value has no inputs to take it over."""


def _candidates(odds: np.ndarray, label: np.ndarray, weights: np.ndarray, rates: list[Rate]) -> _Candidates:
    levels = np.unique(odds)
    between = (levels[1:] + levels[:-1]) / 2
    kept = np.unique(np.linspace(0, len(between) - 1, min(len(between), _MOST_CANDIDATES)).round().astype(np.intp))
    # Giving every input one class makes each rate 0 or 1 for all bias values, so some thresholds meet any bound.
    thresholds = np.concatenate([[0.0, np.inf, -np.inf], between[kept]])
    thresholds = thresholds[np.argsort(np.abs(thresholds), kind="stable")]
    order = np.argsort(odds)
    at_or_below = np.searchsorted(odds[order], thresholds, "right")

    def sum_above(values: np.ndarray) -> np.ndarray:
        sums = np.concatenate([[0], np.cumsum(values[order])])
        return sums[-1] - sums[at_or_below]

    shares = np.full((len(thresholds), len(rates)), np.nan)
    for place, rate in enumerate(rates):
        if (counted := _counted(label, rate)).any():
            shares[:, place] = sum_above(counted) / counted.sum()
    return _Candidates(thresholds, sum_above(np.where(label == 1, weights, -weights)).round(12), shares)


def _best_thresholds(
    odds: np.ndarray, label: np.ndarray, bias: np.ndarray, weights: np.ndarray, values: int, widths: dict[Rate, float]
) -> np.ndarray:
    """[values] thresholds that get the most weight right while each rate differs by at most its width.

    Rates that differ by at most a width lie in one window of that width. Given the window, each bias value can take
    its own best threshold inside it, so only the windows need to be searched.
    """
    thresholds, present = np.zeros(values), np.unique(bias[bias >= 0])
    groups = [_candidates(odds[bias == b], label[bias == b], weights[bias == b], list(widths)) for b in present]
    if not groups:
        return thresholds
    width = np.array(list(widths.values()))
    starts = _window_starts(groups, width)
    totals, choices = np.zeros(len(starts)), []
    for group in groups:
        is_outside = np.zeros((len(starts), len(group.gains)), bool)
        for place in range(len(width)):
            offset = group.rates[:, place] - starts[:, place, None]  # a NaN is outside no window
            is_outside |= (offset < -_ROUNDING) | (offset > width[place] + _ROUNDING)
        gains = np.where(is_outside, -np.inf, group.gains)
        totals += gains.max(1)
        choices.append(gains.argmax(1))
    best = totals.argmax()
    thresholds[present] = [group.thresholds[choice[best]] for group, choice in zip(groups, choices, strict=True)]
    return thresholds


def _window_starts(groups: list[_Candidates], width: np.ndarray) -> np.ndarray:
    """[W, R]: the lower ends of the windows to try.

    With one rate, the best window starts at some candidate's. With several, each candidate is tried at several places
    in the window.
    """
    if not len(width):
        return np.zeros((1, 0))
    anchors = np.nan_to_num(np.concatenate([group.rates for group in groups]))
    places = np.linspace(0, 1, _OFFSETS) if len(width) > 1 else np.zeros(1)
    offsets = np.array(list(itertools.product(places, repeat=len(width)))) * width
    most_anchors = _MOST_WINDOWS * len(width) ** 2 // len(offsets)
    anchors = np.unique(anchors, axis=0)
    anchors = anchors[:: -(-len(anchors) // most_anchors)]  # the first is all 0, which every bias value can reach
    return (anchors[:, None] - offsets).reshape(-1, len(width))
