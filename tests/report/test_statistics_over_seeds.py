import numpy as np
import pytest
from scipy import stats

from orbis_ray.evaluation.verdicts import t_quantile
from orbis_ray.report.statistics import estimate, paired_difference


@pytest.mark.parametrize("degrees", [1, 2, 999])
def test_t_quantile_matches_scipy(degrees):
    assert t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-10)


@pytest.mark.parametrize("n", [2, 3, 10])
def test_mean_and_paired_difference_match_scipy(n):
    ours, baseline = np.random.default_rng(n).random((2, n))
    found = estimate(ours)
    assert (found.mean, found.sd, found.n) == pytest.approx((ours.mean(), ours.std(ddof=1), n))
    assert found.interval == pytest.approx(tuple(stats.ttest_1samp(ours, 0).confidence_interval()))
    difference = paired_difference(dict(enumerate(ours)), dict(reversed(list(enumerate(baseline)))))
    assert difference.interval == pytest.approx(tuple(stats.ttest_rel(ours, baseline).confidence_interval()))


def test_only_seeds_that_both_have_are_paired():
    difference = paired_difference({0: 0.5, 1: 0.7, 3: 0.9}, {1: 0.6, 2: 0.0, 3: 0.6})
    assert (difference.mean, difference.n) == pytest.approx((0.2, 2))
    assert paired_difference({0: 0.5}, {1: 0.5}) is None


def test_one_value_has_no_spread_and_proves_nothing():
    found = estimate([0.4])
    assert (found.mean, found.sd, found.interval, found.sign) == (0.4, None, None, 0)


@pytest.mark.parametrize(
    ("values", "sign"), [([0.10, 0.11, 0.12], 1), ([-0.10, -0.11, -0.12], -1), ([0.01, 0.1, 0.3], 0), ([1e-17] * 3, 0)]
)
def test_sign_needs_the_whole_interval(values, sign):
    assert estimate(values).sign == sign
