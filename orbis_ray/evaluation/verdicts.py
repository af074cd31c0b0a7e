"""Whether one row beats another: intervals that cover the seeds and the test set, for a family of comparisons.

With d_s the difference on seed s of n, the variance of mean(d) is var(d) / n + shared, where `shared` is what drawing
the test set adds to all seeds alike. The interval is Student's, with Satterthwaite's degrees of freedom for that sum,
at a level that Holm's steps set. `docs/statistics.md` has the error rates and the power.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import NormalDist

import numpy as np

ERROR_RATE = 0.05
"""The chance that a family of comparisons between equal rows gets any verdict."""
MOST_SEEDS = 200
_ROUNDING = 1e-12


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


@dataclass(frozen=True)
class Difference:
    """One row less another, over the seeds that both have."""

    mean: float
    sd: float | None
    n: int
    interval: tuple[float, float] | None = None
    """None for a single seed."""
    covers_test: bool = True
    """False where no predictions were stored, so that the interval covers only the seeds."""
    seeds_needed: int | None = None
    """For an unclear pair, the seeds that would settle it if its mean and spreads held. None beyond `MOST_SEEDS`."""
    test_too_small: bool = False
    """For an unclear pair, whether no number of seeds could settle a difference of this size on this test set."""

    @property
    def sign(self) -> int:
        """1 or −1 if the whole interval lies on that side of 0, and otherwise 0."""
        low, high = self.interval or (0.0, 0.0)
        return (low > _ROUNDING) - (high < -_ROUNDING)


class _Pair:
    """The mean and the variances of one comparison."""

    def __init__(self, first: Sample, second: Sample) -> None:
        seeds = [seed for seed in first.values if seed in second.values]
        differences = np.array([first.values[seed] - second.values[seed] for seed in seeds])
        self.second = second
        self.n = n = len(seeds)
        self.mean = float(differences.mean()) if n else 0.0
        self.variance = float(differences.var(ddof=1)) if n > 1 else 0.0
        self.covers_test = all(seed in first.noise and seed in second.noise for seed in seeds)
        self.shared = self.own = self.shared_error = 0.0
        """The test variance that all seeds have in common, the rest of one seed's, and the first's standard error."""
        self.units = 2
        self.luck = abs(_expected_best(first.picked_from) - _expected_best(second.picked_from))
        """The standard errors that the row with more settings to pick from may owe to its seeds alone."""
        self.moderated, self.borrowed = self.variance, 0.0
        """The variance over seeds, drawn towards the family's, and the degrees of freedom that this adds."""
        if n > 1 and self.covers_test:
            a, b = (np.array([sample.noise[seed] for seed in seeds], np.float64) for sample in (first, second))
            terms = a - b if first.test_set == second.test_set and a.shape == b.shape else np.hstack([a, b])
            self.units = min(a.shape[1], b.shape[1])
            each, together = float(np.vdot(terms, terms)) / n, float(np.square(terms.sum(0)).sum())
            # What one seed's test noise has in common with another's does not average out.
            self.shared = max(0.0, (together - n * each) / (n * (n - 1)))
            self.own = max(0.0, each - self.shared)
            self.shared_error = float(np.linalg.norm(terms.var(0, ddof=1))) * math.sqrt(2 / (n * (n - 1)))

    @property
    def is_trivial(self) -> bool:
        """Whether there is nothing to test: one seed, or the same trials on both sides."""
        return self.n < 2 or not (self.mean or self.variance or self.own)

    def margin(self, level: float, seeds: int) -> float:
        """The half-width of the interval with that many seeds."""
        if self.units < 2:
            return max(1.0, 2 * abs(self.mean))  # one patient says nothing of the others
        by_seeds, unit_degrees = self.moderated / seeds, self.units - 1
        if not (total := by_seeds + self.shared):
            return self._test_margin(level, seeds)
        seed_degrees = seeds - 1 + self.borrowed
        # A few seeds that agree by chance would pass for a minor term, and take on the test set's degrees of freedom.
        feared = by_seeds * max(1, (4 / seed_degrees) ** 2)
        share = feared / (feared + self.shared)
        degrees = 1 / (share**2 / seed_degrees + (1 - share) ** 2 / unit_degrees)
        by_both = t_quantile(degrees, level) * math.sqrt(total) + self.luck * math.sqrt(by_seeds)
        # Seeds that happen to agree are still no surer than their own test noise allows.
        return max(by_both, self._test_margin(level, seeds))

    def _test_margin(self, level: float, seeds: float) -> float:
        """The half-width that the drawing of the test set gives by itself."""
        return t_quantile(self.units - 1, level) * math.sqrt(self.own / seeds + self.shared)

    def is_clear(self, level: float) -> bool:
        return abs(self.mean) > self.margin(level, self.n) + _ROUNDING

    def difference(self, level: float) -> Difference | None:
        if self.n < 2:
            return Difference(self.mean, None, 1, covers_test=self.covers_test) if self.n else None
        margin = self.margin(level, self.n)
        found = (self.mean, math.sqrt(self.variance), self.n, (self.mean - margin, self.mean + margin))
        if self.is_trivial or self.is_clear(level):
            return Difference(*found, self.covers_test)
        # Where a few inputs carry the difference, as in a tiny group, a few seeds often miss what they have in common.
        foreseen = copy(self)
        foreseen.shared += self.shared_error
        if self.units < 2 or (foreseen.shared and foreseen._test_margin(level, math.inf) >= abs(self.mean)):
            return Difference(*found, self.covers_test, test_too_small=True)
        more = range(self.n + 1, MOST_SEEDS + 1)
        first = bisect_left(more, True, key=lambda seeds: foreseen.margin(level, seeds) < abs(self.mean))
        return Difference(*found, self.covers_test, more[first] if first < len(more) else None)


def judge(pairs: Sequence[tuple[Sample, Sample]], leader: bool = False) -> list[Difference | None]:
    """The difference of each pair in one family; None for a pair with no seed in common.

    With `leader`, each pair's second row was picked as the best of those that it is paired with. Any of them could have
    been, so all pairs among them count.
    """
    family = [_Pair(*pair) for pair in pairs]
    unclear = [pair for pair in family if not pair.is_trivial]
    _borrow_variance(unclear)
    levels: dict[_Pair, float] = {}
    while unclear:
        rivals = Counter(pair.second for pair in unclear).values()
        level = ERROR_RATE / sum(count * (count + 1) / 2 if leader else count for count in rivals)
        levels |= dict.fromkeys(unclear, level)  # a pair keeps the strict level at which it became clear
        left = [pair for pair in unclear if not pair.is_clear(level)]
        unclear = left if len(left) < len(unclear) else []
    return [pair.difference(levels.get(pair, ERROR_RATE)) for pair in family]


def _borrow_variance(family: list[_Pair]) -> None:
    """Give each pair up to one more degree of freedom, at the family's mean variance. More would break unequal rows."""
    mean = math.fsum(pair.variance for pair in family) / max(1, len(family))
    for pair in family:
        pair.borrowed = 1 - 1 / len(family)
        pair.moderated = (pair.borrowed * mean + (pair.n - 1) * pair.variance) / (pair.borrowed + pair.n - 1)


def _expected_best(count: int) -> float:
    """The mean of the largest of so many standard normal draws, by Blom's approximation."""
    return NormalDist().inv_cdf((count - 0.375) / (count + 0.25))


@lru_cache(maxsize=1024)
def t_quantile(degrees: float, level: float = ERROR_RATE) -> float:
    """The t that Student's |T| exceeds with probability `level`."""
    from scipy.special import stdtrit

    return float(-stdtrit(degrees, level / 2))
