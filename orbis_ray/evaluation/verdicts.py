"""Intervals and verdicts for a family of contrasts, covering the seeds and the test set.

A contrast is a weighted sum of rows whose weights add up to 0: a row less its baseline, a component's effect, an
interaction, a mean of differences over ρ. With d_s its value on seed s of n, the variance of mean(d) is
var(d) / n + shared, where `shared` is what drawing the test set adds to all seeds alike. The interval is Student's,
with Satterthwaite's degrees of freedom for that sum, at a level that Holm's steps set. `benchmarks/README.md` has the
error rates and the power.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from orbis_ray.evaluation.looks import share_of_error_rate

ERROR_RATE = 0.05
"""The chance that a family of contrasts between equal rows gets any `better` or `worse`."""
DEFAULT_MARGIN = 0.01
_DRIFT = 1.5
"""The standard errors by which further seeds may yet move a mean, when asking whether any number of them could help."""
_ROUNDING = 1e-12

Verdict = Literal["better", "worse", "same", "unclear"]


@dataclass(frozen=True, eq=False)
class Sample:
    """One row of a table: a metric's value on each seed."""

    values: Mapping[int, float]
    noise: Mapping[int, np.ndarray] = field(default_factory=dict)
    """`Metric.noise` by seed, where the predictions were stored."""
    test_set: str = ""
    """Equal for rows that were scored on the same inputs."""
    picked_from: int = 1
    """The number of settings of which this was the best on validation, with these same seeds."""
    sources: Mapping[int, Hashable] = field(default_factory=dict)
    """By seed, a value that is equal for rows that show the very same predictions."""
    resolution: float | None = None
    """`Metric.resolution`. By default each term of the noise stands for an equal part of the test set."""
    is_paired: bool = True
    """False for runs of outside code. Unless they have the very seeds of the other rows, all the runs of each count."""
    failed: int = 0
    """The number of further seeds whose trials failed."""


Contrast = Sequence[tuple[float, Sample]]
"""Rows, each after its weight."""


@dataclass(frozen=True)
class Criteria:
    """What a sweep's verdicts must meet."""

    margin: float = DEFAULT_MARGIN
    """A difference whose whole interval lies within this of 0 is `same`."""
    seed_cap: int | None = None
    """The cap of `seeds: auto`, under which each look has only its share of the error rate. None for fixed seeds."""


@dataclass(frozen=True)
class Difference:
    """The value of a contrast, over the seeds that all its rows have."""

    mean: float
    sd: float | None
    n: int
    interval: tuple[float, float] | None = None
    """None for a single seed."""
    covers_test: bool = True
    """False where no predictions were stored, so that the interval covers only the seeds."""
    is_same: bool = False
    """Whether the interval holds 0 and lies within the margin."""
    is_identical: bool = False
    """Whether both sides are the same trials, so that the contrast is exactly 0."""
    test_too_small: bool = False
    """For an unclear contrast, whether no number of seeds could settle it on this test set."""
    criteria: Criteria = Criteria()
    is_confounded: bool = False
    """Whether its sign may be owed only to a shortcut that the test set rewards, so that it gives no verdict."""
    lost: int = 0
    """How many more seeds it would have if none of its rows' trials had failed."""

    @property
    def sign(self) -> int:
        """1 or −1 if the whole interval lies on that side of 0, and otherwise 0."""
        low, high = self.interval or (0.0, 0.0)
        return (low > _ROUNDING) - (high < -_ROUNDING)

    @property
    def is_open(self) -> bool:
        """Whether it has an interval but no verdict, and more seeds could give it one."""
        return self.interval is not None and not (self.sign or self.is_same or self.test_too_small)

    @property
    def is_at_cap(self) -> bool:
        """Whether it has all the seeds that `seeds: auto` may give it."""
        return self.criteria.seed_cap is not None and self.n + self.lost >= self.criteria.seed_cap

    def verdict(self, lower_is_better: bool = False) -> Verdict:
        """`better` or `worse` if the interval leaves out 0, else `same` if it lies within the margin."""
        if self.sign and not self.is_confounded:
            return "better" if (self.sign < 0) == lower_is_better else "worse"
        return "same" if self.is_same else "unclear"

    def negated(self) -> Difference:
        """The same contrast with its sides exchanged."""
        interval = (0.0 - self.interval[1], 0.0 - self.interval[0]) if self.interval else None
        return replace(self, mean=0.0 - self.mean, interval=interval)


class _Side(NamedTuple):
    """The rows of a contrast that are paired with each other, and the seeds that they share."""

    rows: Contrast
    seeds: tuple[int, ...]

    @property
    def values(self) -> np.ndarray:
        """[seeds]: the weighted sum of the rows."""
        return np.array([math.fsum(w * sample.values[seed] for w, sample in self.rows) for seed in self.seeds])


class _Terms:
    """A contrast in its simplest form, in which rows that show the same trials are merged or cancel."""

    def __init__(self, contrast: Contrast) -> None:
        paired = [set(sample.values) for _, sample in contrast if sample.is_paired]
        shared = set.intersection(*paired) if paired else set()
        rows: dict[tuple[tuple[int, ...], Hashable], Sample] = {}
        weights: dict[tuple[tuple[int, ...], Hashable], float] = defaultdict(float)
        for weight, sample in contrast:
            seeds = tuple(sorted(shared if sample.is_paired else sample.values))
            source = seeds, tuple(sample.sources[seed] for seed in seeds) if sample.sources else sample
            rows.setdefault(source, sample)
            weights[source] += weight
        seed_sets = list(dict.fromkeys(seeds for seeds, _ in rows))
        counts = [len(seeds) for seeds in seed_sets]
        self.n = min((count for count in counts if count != 1), default=1)
        """The seeds that its variance rests on."""
        given = [len(sample.values) + sample.failed for _, sample in contrast if sample.is_paired]
        self.lost = max(0, min(given, default=0) - self.n)
        left = {source: weight for source, weight in weights.items() if abs(weight) > _ROUNDING}
        self.rows = [(weight, rows[source]) for source, weight in left.items()]
        self.sides = [
            _Side([(weight, rows[source]) for source, weight in left.items() if source[0] == seeds], seeds)
            for seeds in seed_sets
        ]
        """Just one, unless runs of outside code have seeds of their own."""
        self.key = self.n, frozenset((source, round(weight, 9)) for source, weight in left.items())
        self.negated_key = self.n, frozenset((source, round(-weight, 9)) for source, weight in left.items())


class _Estimate:
    """The mean and the variances of one contrast."""

    def __init__(self, terms: _Terms, criteria: Criteria) -> None:
        self.n = n = terms.n
        self.is_identical, self._lost = not terms.rows, terms.lost
        self._criteria = criteria
        self._share = share_of_error_rate(n) if criteria.seed_cap else 1.0
        sides = [side.values for side in terms.sides]
        self.mean = math.fsum(values.mean() for values in sides) if n else 0.0
        self.variance = n * _variance_of_means(sides) if n > 1 else 0.0
        self.scale = sum(weight**2 for weight, _ in terms.rows) / 2
        """Its variance over seeds as a multiple of a plain difference's, if all rows varied alike."""
        self.moderated, self.borrowed = self.variance, 0.0
        """The variance over seeds, drawn towards the family's, and the degrees of freedom that this adds."""
        luck = sum(weight * _expected_best(sample.picked_from) for weight, sample in terms.rows)
        self._luck = abs(luck) / math.sqrt(self.scale or 1)
        """The standard errors that the side with more settings to pick from may owe to its seeds alone."""
        self.covers_test = all(set(seeds) <= set(sample.noise) for rows, seeds in terms.sides for _, sample in rows)
        self._shared = self._own = self._shared_error = 0.0
        """The test variance that all seeds have in common, the rest of one seed's, and the first's standard error."""
        self._units, self._resolution = 2, 0.0
        if n > 1 and self.covers_test and terms.rows:
            self._measure_test_noise(terms)

    def _measure_test_noise(self, terms: _Terms) -> None:
        n = self.n
        by_test_set: dict[tuple[str, int], np.ndarray] = {}  # each [n, units]
        for rows, seeds in terms.sides:
            for weight, sample in rows:
                noise = np.array([sample.noise[seed] for seed in seeds], np.float64)
                if len(seeds) != n:  # unpaired runs take part by their mean
                    noise = np.tile(noise.mean(0), (n, 1))
                test_set = sample.test_set, noise.shape[1]
                by_test_set[test_set] = by_test_set.get(test_set, 0.0) + weight * noise
                self._resolution += abs(weight) / 2 * (sample.resolution or 1 / noise.shape[1])
        noise = np.hstack(list(by_test_set.values()))
        self._units = min(units for _, units in by_test_set)
        each, together = float(np.vdot(noise, noise)) / n, float(np.square(noise.sum(0)).sum())
        # What one seed's test noise has in common with another's does not average out.
        self._shared = max(0.0, (together - n * each) / (n * (n - 1)))
        self._own = max(0.0, each - self._shared)
        self._shared_error = float(np.linalg.norm(noise.var(0, ddof=1))) * math.sqrt(2 / (n * (n - 1)))

    @property
    def is_trivial(self) -> bool:
        """Whether there is nothing to test: one seed, or the same trials on both sides."""
        return self.n < 2 or self.is_identical

    def half_width(self, level: float) -> float:
        """Half the width of the interval. `level` is the contrast's part of the error rate, over all its looks."""
        level *= self._share
        if self._units < 2:
            return max(1.0, 2 * abs(self.mean))  # one patient says nothing of the others
        by_seeds = self.moderated / self.n
        by_test = self._test_half_width(level, self._own / self.n + self._shared)
        if not (total := by_seeds + self._shared):
            return by_test
        seed_degrees = self.n - 1 + self.borrowed
        # A few seeds that agree by chance would pass for a minor term, and take on the test set's degrees of freedom.
        feared = by_seeds * max(1, (4 / seed_degrees) ** 2)
        share = feared / (feared + self._shared)
        degrees = 1 / (share**2 / seed_degrees + (1 - share) ** 2 / (self._units - 1))
        by_both = t_quantile(degrees, level) * math.sqrt(total) + self._luck * math.sqrt(by_seeds)
        # Seeds that happen to agree are still no surer than their own test noise allows.
        return max(by_both, by_test)

    def _test_half_width(self, level: float, variance: float) -> float:
        """The half-width that the drawing of the test set gives by itself."""
        # The rule of three: rows that agree on all of n inputs may still differ on −ln(level) / n of all inputs.
        unseen = -math.log(level) * self._resolution
        return max(t_quantile(self._units - 1, level) * math.sqrt(variance), min(1.0, unseen))

    def is_clear(self, level: float) -> bool:
        """Whether the interval at this level leaves out 0."""
        return abs(self.mean) > self.half_width(level) + _ROUNDING

    def difference(self, level: float) -> Difference | None:
        """The contrast with its interval at this level. None if its rows have no seed in common."""
        if not self.n:
            return None
        found = Difference(
            self.mean,
            None,
            self.n,
            covers_test=self.covers_test,
            is_identical=self.is_identical,
            criteria=self._criteria,
            lost=self._lost,
        )
        if self.n < 2:
            return found
        half_width = self.half_width(level) if not self.is_identical else 0.0
        found = replace(found, sd=math.sqrt(self.variance), interval=(self.mean - half_width, self.mean + half_width))
        if found.sign:
            return found
        # Without predictions, nothing shows how far the rows could differ on other test inputs.
        if self.covers_test and abs(self.mean) + half_width <= self._criteria.margin:
            return replace(found, is_same=True)
        return replace(found, test_too_small=self._is_test_too_small(level))

    def _is_test_too_small(self, level: float) -> bool:
        """Whether endless seeds would give no verdict, wherever they may yet move the mean."""
        if self._units < 2:
            return True
        # Where a few inputs carry the difference, as in a tiny group, a few seeds often miss what they have in common.
        least = self._test_half_width(level * self._share, self._shared + self._shared_error)
        drift = _DRIFT * math.sqrt(self.moderated / self.n)
        could_be_clear = abs(self.mean) + drift > least
        could_be_same = max(0.0, abs(self.mean) - drift) + least <= self._criteria.margin
        return not (could_be_clear or could_be_same)


def less(first: Sample, second: Sample) -> Contrast:
    """The contrast of one row less another."""
    return [(1.0, first), (-1.0, second)]


def mean_of(contrasts: Sequence[Contrast]) -> Contrast:
    """The contrast that is the mean of these."""
    return [(weight / len(contrasts), sample) for contrast in contrasts for weight, sample in contrast]


def judge(
    pairs: Sequence[tuple[Sample, Sample]], criteria: Criteria | None = None, leader: bool = False
) -> list[Difference | None]:
    """`judge_contrasts` for a family of plain differences: each pair's first row less its second."""
    return judge_contrasts([less(*pair) for pair in pairs], criteria, leader)


def judge_contrasts(
    contrasts: Sequence[Contrast], criteria: Criteria | None = None, leader: bool = False
) -> list[Difference | None]:
    """The value and interval of each contrast of one family; None for one whose rows have no seed in common.

    A contrast that is given twice, either way round, counts once. With `leader`, each contrast's last row was picked as
    the best of those that it is set against. Any of them could have been, so all pairs among them count.
    """
    simplest = [_Terms(contrast) for contrast in contrasts]
    estimates: dict[Hashable, _Estimate] = {}
    last_rows: dict[_Estimate, Sample] = {}
    for terms, contrast in zip(simplest, contrasts, strict=True):
        if terms.key not in estimates and terms.negated_key not in estimates:
            estimates[terms.key] = _Estimate(terms, criteria or Criteria())
            last_rows[estimates[terms.key]] = contrast[-1][1]
    unclear = [estimate for estimate in estimates.values() if not estimate.is_trivial]
    _borrow_variance(unclear)
    levels: dict[_Estimate, float] = {}
    while unclear:
        rivals = Counter(last_rows[estimate] for estimate in unclear).values()
        level = ERROR_RATE / sum(count * (count + 1) / 2 if leader else count for count in rivals)
        levels |= dict.fromkeys(unclear, level)  # a contrast keeps the strict level at which it became clear
        left = [estimate for estimate in unclear if not estimate.is_clear(level)]
        unclear = left if len(left) < len(unclear) else []
    found = {key: estimate.difference(levels.get(estimate, ERROR_RATE)) for key, estimate in estimates.items()}

    def difference(terms: _Terms) -> Difference | None:
        if terms.key in found:
            return found[terms.key]
        opposite = found[terms.negated_key]
        return opposite.negated() if opposite else None

    return [difference(terms) for terms in simplest]


def _variance_of_means(sides: list[np.ndarray]) -> float:
    """The variance of the sum of these sides' means. A side with a single run is taken to vary as its rival does."""
    variances = [float(values.var(ddof=1)) if len(values) > 1 else None for values in sides]
    rival = max(variance for variance in variances if variance is not None)
    return sum((rival if own is None else own) / len(values) for own, values in zip(variances, sides, strict=True))


def _borrow_variance(family: list[_Estimate]) -> None:
    """Give each contrast a few more degrees of freedom, at the family's mean variance.

    A large family gets more of them, since its strict level leaves room for a row that varies more than the rest.
    Pooling the variances in full would call such a row better or worse in a quarter of all tables.
    """
    if not family:
        return
    size = len(family)
    borrowed = max(1 - 1 / size, min(4.0, math.log2(size) - 1.5))
    usual = math.fsum(estimate.variance / estimate.scale for estimate in family) / size
    for estimate in family:
        own = estimate.n - 1
        estimate.borrowed = borrowed
        estimate.moderated = (borrowed * usual * estimate.scale + own * estimate.variance) / (borrowed + own)


def _expected_best(count: int) -> float:
    """The mean of the largest of so many standard normal draws, by Blom's approximation."""
    return NormalDist().inv_cdf((count - 0.375) / (count + 0.25))


@lru_cache(maxsize=1024)
def t_quantile(degrees: float, level: float = ERROR_RATE) -> float:
    """The t that Student's |T| exceeds with probability `level`."""
    from scipy.special import stdtrit

    return float(-stdtrit(degrees, level / 2))
