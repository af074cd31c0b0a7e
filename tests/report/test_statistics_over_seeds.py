import numpy as np
import pytest

from orbis_ray.results.statistics import Estimate, estimate


@pytest.mark.parametrize("n", [2, 3, 10])
def test_mean_and_spread_match_numpy(n):
    values = np.random.default_rng(n).random(n)
    found = estimate(values)
    assert (found.mean, found.sd, found.n) == pytest.approx((values.mean(), values.std(ddof=1), n))


def test_one_value_has_no_spread():
    assert (estimate([0.4]), estimate([])) == (Estimate(0.4, None, 1), None)
