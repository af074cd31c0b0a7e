import numpy as np
import pytest
from scipy import stats

from benchmarks.verdicts import Setting, rates
from orbis_ray.evaluation.verdicts import Sample, judge


def sample(*values, noise=None):
    return Sample(dict(enumerate(values)), {} if noise is None else dict.fromkeys(range(len(values)), noise))


@pytest.mark.parametrize("n", [2, 3, 10])
def test_one_pair_without_predictions_is_the_paired_t_test(n):
    ours, baseline = np.random.default_rng(n).random((2, n))
    (found,) = judge([(sample(*ours), sample(*baseline))])
    assert found.interval == pytest.approx(tuple(stats.ttest_rel(ours, baseline).confidence_interval()))
    assert not found.covers_test


def test_only_seeds_that_both_have_are_paired():
    pairs = [({0: 0.5, 1: 0.7, 3: 0.9}, {1: 0.6, 2: 0.0, 3: 0.6}), ({0: 0.5}, {1: 0.5}), ({0: 0.9}, {0: 0.1})]
    some, none, one = judge([(Sample(a), Sample(b)) for a, b in pairs])
    assert (some.mean, some.n) == pytest.approx((0.2, 2))
    assert none is None
    assert (one.interval, one.sign) == (None, 0)


def test_seeds_that_agree_cannot_make_up_for_a_small_test_set():
    noise, baseline = np.full(100, 0.005), sample(0.5, 0.5, 0.5, noise=np.zeros(100))
    (found,) = judge([(sample(0.58, 0.58, 0.58, noise=noise), baseline)])
    assert found.interval == pytest.approx(stats.t.interval(0.95, 99, 0.08, 0.05))
    assert (found.sign, found.test_too_small, found.seeds_needed) == (0, True, None)
    assert judge([(sample(0.38, 0.38, 0.38, noise=noise), baseline)])[0].sign == -1


def test_the_seeds_needed_are_the_fewest_whose_interval_would_leave_out_zero():
    (found,) = judge([(sample(0.0, 0.02, 0.04), sample(0.01, 0.01, 0.01))])
    assert found.seeds_needed == next(n for n in range(4, 99) if stats.t.ppf(0.975, n - 1) * 0.02 / n**0.5 < 0.01)


def test_no_number_of_seeds_is_promised_for_a_difference_that_one_input_carries():
    # In a group of five, the row gets one more input right than the baseline, on one seed of three.
    none, one = np.zeros(500), np.eye(500)[0] / 5
    row = Sample({0: 0.6, 1: 0.4, 2: 0.4}, {0: one, 1: none, 2: none})
    (found,) = judge([(row, sample(0.4, 0.4, 0.4, noise=none))])
    assert (found.sign, found.test_too_small, found.seeds_needed) == (0, True, None)


def test_clear_rows_leave_their_share_of_the_error_rate_to_the_others():
    spread = np.linspace(-1, 1, 20) / np.linspace(-1, 1, 20).std(ddof=1) / 100
    baseline, error = sample(*np.zeros(20)), 0.01 / 20**0.5
    close, far, equal = (sample(*spread + t * error) for t in (2.3, 9, 0))
    assert [each.sign for each in judge([(row, baseline) for row in (close, far, far, baseline)])] == [1, 1, 1, 0]
    assert [each.sign for each in judge([(row, baseline) for row in (close, equal, equal)])] == [0, 0, 0]
    first, _ = judge([(far, baseline), (close, baseline)])
    assert first.interval == pytest.approx(stats.t.interval(0.975, 19.5, 9 * error, error))


@pytest.mark.parametrize("setting", [Setting(3, 80), Setting(10, 80, rows=4), Setting(3, 2000, "one row × 8", rows=5)])
def test_tables_with_no_true_difference_seldom_have_a_verdict(setting):
    against_baseline, against_leader, _ = rates(setting, 100)
    assert max(against_baseline, against_leader) <= 0.09


def test_a_true_difference_is_found_with_three_seeds():
    assert rates(Setting(3, 2000, rows=5, gain=0.1), 20)[2] >= 0.9


@pytest.mark.parametrize("seeds", [3, 10])
def test_a_row_is_not_called_better_for_having_more_settings_to_pick_from(seeds):
    rng, wrong = np.random.default_rng(0), {1: 0, 16: 0}
    for _ in range(500):
        baseline, *settings = rng.standard_normal((17, seeds))
        best = dict(enumerate(max(settings, key=sum)))
        for told in wrong:
            wrong[told] += abs(judge([(Sample(best, picked_from=told), sample(*baseline))])[0].sign)
    assert wrong[16] <= 25 < wrong[1]
