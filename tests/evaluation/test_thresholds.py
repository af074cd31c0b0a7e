"""Thresholds for each bias value, against a search of every pair."""

import itertools

import numpy as np
import pytest

from orbis_ray.data.manifest import Labels
from orbis_ray.evaluation.groups import Truth
from orbis_ray.evaluation.thresholds import _best_thresholds, classes_by, fit_thresholds


def drawn(seed, count, values=2, signal=2.0):
    """Log-odds with labels whose share of positives rises with the bias value."""
    rng = np.random.default_rng(seed)
    bias = rng.integers(0, values, count)
    label = (rng.random(count) < 0.2 + 0.4 * bias / (values - 1)).astype(int)
    return signal * (label - 0.5) + rng.normal(size=count), label, bias


def gap(predicted, bias, among=True):
    return np.ptp([predicted[(bias == value) & among].mean() for value in np.unique(bias)])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rates", [[None], [1], [0, 1]])
def test_no_pair_of_thresholds_within_the_bound_is_more_accurate(seed, rates):
    odds, label, bias = drawn(seed, 50)
    among = {None: True, 0: label == 0, 1: label == 1}

    def accuracy(thresholds):
        predicted = classes_by(np.array(thresholds), odds, bias)
        is_within = all(gap(predicted, bias, among[rate]) <= 0.1 + 1e-9 for rate in rates)
        return np.mean(predicted == label) if is_within else -1

    best = max(map(accuracy, itertools.product(*([-np.inf, *odds[bias == value]] for value in (0, 1)))))
    assert accuracy(_best_thresholds(odds, label, bias, np.ones(50), 2, dict.fromkeys(rates, 0.1))) == best


@pytest.mark.parametrize("values", [2, 4])
def test_a_planted_gap_is_closed_on_new_inputs(values):
    odds, label, bias = drawn(0, 8000, values)
    fitted = fit_thresholds(odds, Truth(Labels(label, bias), 2, values), {"parity_gap": 0.05}, "overall")
    assert gap(odds > 0, bias) > 0.2 and gap(fitted.cross_fitted, bias) <= 0.05
    odds, new_label, bias = drawn(1, 100_000, values)
    predicted = classes_by(fitted.thresholds, odds, bias)
    assert gap(predicted, bias) < 0.08
    assert np.mean(predicted == new_label) == pytest.approx(np.mean(fitted.cross_fitted == label), abs=0.015)


def test_cross_fitting_finds_nothing_in_noise():
    fitted, crossed = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        odds, label, bias = rng.normal(size=100), rng.integers(0, 2, 100), rng.integers(0, 4, 100)
        found = fit_thresholds(odds, Truth(Labels(label, bias), 2, 4), {}, "overall")
        fitted.append(np.mean(classes_by(found.thresholds, odds, bias) == label))
        crossed.append(np.mean(found.cross_fitted == label))
    assert np.mean(fitted) > 0.6 and np.mean(crossed) == pytest.approx(0.5, abs=0.04)


def test_the_order_of_the_rows_changes_no_threshold():
    odds, label, bias = drawn(0, 500)
    order = np.random.default_rng(1).permutation(500)
    found = [
        _best_thresholds(odds[rows], label[rows], bias[rows], np.ones(500), 2, {None: 0.05})
        for rows in (np.arange(500), order)
    ]
    assert found[0].tolist() == found[1].tolist()


def test_an_unknown_or_unseen_bias_value_keeps_the_models_own_threshold():
    odds, label, bias = drawn(0, 200)
    thresholds = fit_thresholds(odds, Truth(Labels(label, bias), 2, 3), {"parity_gap": 0.0}, "balanced").thresholds
    assert classes_by(thresholds, np.array([-0.01, 0.01] * 2), np.array([-1, -1, 2, 2])).tolist() == [0, 1, 0, 1]
