"""Means over seeds, and differences paired by seed, with Student's t intervals."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from orbis_ray.evaluation.verdicts import t_quantile

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    mean: float
    sd: float | None
    """The sample standard deviation; None for a single value."""
    n: int

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% t interval of the mean; None for a single value."""
        if self.sd is None:
            return None
        margin = t_quantile(self.n - 1) * self.sd / math.sqrt(self.n)
        return self.mean - margin, self.mean + margin

    @property
    def sign(self) -> int:
        """1 or −1 if the whole interval lies on that side of 0, and otherwise 0."""
        low, high = self.interval or (0.0, 0.0)
        return (low > _ROUNDING) - (high < -_ROUNDING)


def estimate(values: Iterable[float]) -> Estimate | None:
    """None without values."""
    sample = list(values)
    if not sample:
        return None
    n = len(sample)
    mean = math.fsum(sample) / n
    sd = math.sqrt(math.fsum((value - mean) ** 2 for value in sample) / (n - 1)) if n > 1 else None
    return Estimate(mean, sd, n)


def paired_difference(values: Mapping[int, float], baseline: Mapping[int, float]) -> Estimate | None:
    """`values` − `baseline`, both by seed, over the seeds that both have."""
    return estimate(value - baseline[seed] for seed, value in values.items() if seed in baseline)
