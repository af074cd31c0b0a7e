from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.verdicts import Setting, auto_rates, efficiency, normal_table, raised_cap_rate, rates, with_auto_seeds
from orbis_ray.evaluation.looks import next_wave
from orbis_ray.evaluation.verdicts import Criteria, Sample, judge, judge_contrasts, less, mean_of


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
    assert (found.sign, found.test_too_small) == (0, True)
    assert judge([(sample(0.38, 0.38, 0.38, noise=noise), baseline)])[0].sign == -1


def test_rows_that_never_disagree_are_known_to_three_in_n():
    def difference(inputs):
        return judge([tuple(sample(1.0, 1.0, 1.0, noise=np.zeros(inputs)) for _ in "ab")])[0]

    few, many = difference(119), difference(1000)
    assert few.interval == pytest.approx((-3 / 119, 3 / 119), rel=0.01)
    assert (few.verdict(), few.test_too_small, few.is_open) == ("unclear", True, False)
    assert (many.verdict(), many.is_identical) == ("same", False)


def test_the_same_trials_on_both_sides_differ_by_exactly_nothing():
    first, second = (replace(sample(0.1, 0.5, noise=np.ones(9)), sources={0: "a", 1: "b"}) for _ in "ab")
    (found,) = judge([(first, second)])
    assert (found.interval, found.verdict(), found.is_identical) == ((0, 0), "same", True)


def test_better_and_worse_come_before_same_which_needs_the_test_set():
    def verdicts(*values, noise=np.zeros(10**5), margin=0.01):  # noqa: B008
        (found,) = judge([(sample(*values, noise=noise), sample(0, 0, 0, noise=noise))], Criteria(margin))
        return found.verdict(), found.verdict(lower_is_better=True)

    assert verdicts(0.0050, 0.0051, 0.0052) == ("better", "worse")
    assert verdicts(-0.001, 0, 0.001) == ("same", "same")
    assert verdicts(-0.001, 0, 0.001, margin=0.002) == verdicts(-0.001, 0, 0.001, noise=None) == ("unclear", "unclear")


def test_a_contrast_is_the_t_test_of_its_weighted_sum():
    both, a, b, none = scores = np.random.default_rng(0).random((4, 6))
    rows = [sample(*values) for values in scores]
    (interaction,) = judge_contrasts([list(zip((1, -1, -1, 1), rows, strict=True))])
    assert interaction.interval == pytest.approx(tuple(stats.ttest_1samp(both - a - b + none, 0).confidence_interval()))
    (mean,) = judge_contrasts([mean_of([less(*rows[:2]), less(*rows[2:])])])
    assert mean.interval == pytest.approx(tuple(stats.ttest_rel((both + b) / 2, (a + none) / 2).confidence_interval()))


def test_a_contrast_that_is_given_twice_counts_once():
    a, b, c = (sample(*values) for values in np.random.default_rng(0).random((3, 4)))
    once, other = judge([(a, b), (c, b)])
    assert judge([(a, b), (c, b), (b, a), (a, b)]) == [once, other, once.negated(), once]


def test_one_outside_model_varies_as_its_rival_does():
    seeds = np.array([0.50, 0.54, 0.46, 0.52])
    (found,) = judge([(Sample({0: 0.6}, is_paired=False), sample(*seeds))])
    assert found.interval == pytest.approx(stats.t.interval(0.95, 3, 0.6 - seeds.mean(), seeds.std(ddof=1) * 1.25**0.5))
    (paired,) = judge([(Sample(dict(enumerate(seeds + 0.1)), is_paired=False), sample(*seeds))])
    assert (paired.sd, paired.sign) == (pytest.approx(0), 1)


def test_the_seeds_of_a_wave_go_to_the_rows_of_open_contrasts():
    seeds = {"baseline": 8, "a": 3, "b": 8, "c": 3, "d": 10}
    contrasts = [("baseline", "a"), ("baseline", "b"), ("b", "d")]
    assert next_wave(contrasts, seeds, 10) == {"a": 5, "baseline": 10, "b": 10}
    assert next_wave(contrasts[1:], seeds, 8) == {}


def test_auto_seeds_stop_at_a_verdict_or_at_the_cap():
    rows = normal_table([0, 0.5, 0], [0.02] * 3, 20, np.random.default_rng(0))
    found, trials = with_auto_seeds(rows, 12)
    assert ([(each.verdict(), each.n) for each in found], trials) == ([("better", 3), ("unclear", 12)], 27)
    assert [(each.verdict(), each.n) for each in with_auto_seeds(rows, 12, 0.4)[0]] == [("better", 3), ("same", 3)]


@pytest.mark.parametrize("setting", [Setting(20, 80, rows=3), Setting(20, 1000, "one row × 8", rows=4)])
def test_auto_seeds_seldom_find_a_difference_where_there_is_none(setting):
    assert auto_rates(setting, 40)[0] <= 0.05


def test_raising_the_cap_seed_by_seed_keeps_the_error_rate():
    assert raised_cap_rate(2, 300) <= 0.07


def test_a_difference_of_the_margin_is_seldom_called_the_same():
    rng = np.random.default_rng(0)
    found = [with_auto_seeds(normal_table([0, 0.01], [0.01, 0.003], 20, rng), 20)[0][0] for _ in range(300)]
    assert sum(each.is_same for each in found) <= 15


def test_auto_seeds_are_as_right_as_ten_at_half_the_trials_where_seeds_vary_little():
    (fixed, _), (auto, trials) = efficiency(0.001, 20, 10, is_auto=False), efficiency(0.001, 20, 20, is_auto=True)
    assert auto >= fixed and trials <= 5


def test_clear_rows_leave_their_share_of_the_error_rate_to_the_others():
    spread = np.linspace(-1, 1, 20) / np.linspace(-1, 1, 20).std(ddof=1) / 100
    baseline, error = sample(*np.zeros(20)), 0.01 / 20**0.5
    close, far, farther, equal, near = (sample(*spread + t * error) for t in (2.3, 9, 10, 0, 0.1))
    assert [each.sign for each in judge([(row, baseline) for row in (close, far, farther, baseline)])] == [1, 1, 1, 0]
    assert [each.sign for each in judge([(row, baseline) for row in (close, equal, near)])] == [0, 0, 0]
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
