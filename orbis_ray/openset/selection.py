"""Choosing the relevant open images from their scores (eqs. 3 and 4 of ORBIS). Rows come back in rising order."""

import math

import numpy as np

from orbis_ray.errors import StageError
from orbis_ray.openset.settings import PoolSettings
from orbis_ray.store.entries import Entry


def relevant_rows(scores: Entry, settings: PoolSettings) -> np.ndarray:
    """The rows that `settings` choose, from the output of a `ScoreStage`."""
    best = scores.array("best")
    if settings.tau is not None:
        return at_least(best, settings.tau)
    count = settings.count(len(best))
    return evenly_by_class(scores.array("by_class"), count) if settings.per_class else highest(best, count)


def at_least(best: np.ndarray, tau: float) -> np.ndarray:
    """The rows whose score reaches τ. It is an error if none does."""
    rows = np.flatnonzero(best >= tau)
    if not len(rows):
        start = math.floor(best.max() * 20) / 20
        lower = [round(start - drop, 2) for drop in (0, 0.05, 0.1, 0.2)]
        kept = ", ".join(f"{value:g} would keep {int((best >= value).sum()):,}" for value in lower)
        raise StageError(
            f"orbis.tau = {tau:g} selects none of the {len(best):,} open images: the best score is {best.max():.3f}. "
            f"τ = {kept}. Lower orbis.tau, or use orbis.top_k."
        )
    return rows


def highest(best: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` best scores. A tie goes to the earlier row."""
    return np.sort(np.argsort(-best, kind="stable")[:count])


def evenly_by_class(scores: np.ndarray, count: int) -> np.ndarray:
    """The classes take turns, each taking the image that it scores highest among those left. `scores` is [N, C]."""
    queues = [iter(np.argsort(-column, kind="stable")[:count]) for column in scores.T]
    taken = np.zeros(len(scores), bool)
    for turn in range(count):
        taken[next(row for row in queues[turn % len(queues)] if not taken[row])] = True
    return np.flatnonzero(taken)
