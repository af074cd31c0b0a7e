"""Means over seeds. Differences between rows, with their intervals, are in `evaluation/verdicts.py`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """The mean of a figure over n seeds, and its spread."""

    mean: float
    sd: float | None
    """The sample standard deviation; None for a single value."""
    n: int


def estimate(values: Iterable[float]) -> Estimate | None:
    """The mean and spread of these values. None if there are none."""
    sample = list(values)
    if not sample:
        return None
    n = len(sample)
    mean = math.fsum(sample) / n
    sd = math.sqrt(math.fsum((value - mean) ** 2 for value in sample) / (n - 1)) if n > 1 else None
    return Estimate(mean, sd, n)
