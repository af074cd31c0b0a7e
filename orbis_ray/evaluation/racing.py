"""The schedule of a race: which points of a tuning get further seeds, judged on validation alone.

It depends only on the number of points and on their scores, so it is the same for every method.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

WAVES = (1, 2, 4)
"""The seeds that a point has after each wave that it stays in for."""
_STANDARD_ERRORS = 2
"""How far behind the leader a point is when further seeds are no longer expected to turn the order."""


def places(points: int, seeds: int) -> int:
    """The most points that go on from the wave that ends at `seeds`: a third after one seed, and a sixth after two."""
    fewest = 3 if seeds == 1 else 2
    return min(points, max(fewest, math.ceil(points / (3 * seeds))))


def further_trials(points: int, seeds: int) -> int:
    """The most trials that a race of so many points has after the wave that ends at `seeds`."""
    if points < 2:
        return 0
    waves = itertools.pairwise(WAVES)
    return sum(places(points, done) * (coming - done) for done, coming in waves if done >= seeds)


def can_still_win(merits: Sequence[Sequence[float]]) -> list[bool]:
    """For each point, whether noise could explain its gap to the first, which leads. `merits` is [points, seeds].

    Points share their seeds, so the noise is what remains of a score without the means of its point and its seed.
    """
    scores = np.array(merits)
    points, seeds = scores.shape
    if points < 2 or seeds < 2:
        return [True] * points
    means = scores.mean(1)
    residuals = scores - means[:, None] - scores.mean(0) + scores.mean()
    variance = (residuals**2).sum() / ((points - 1) * (seeds - 1))
    reach = _STANDARD_ERRORS * math.sqrt(2 * variance / seeds)
    return [True, *(bool(means[0] - mean < reach) for mean in means[1:])]
