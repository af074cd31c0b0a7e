"""Telling from its losses that a trial has diverged, even though they are still finite."""

from collections.abc import Iterable

from orbis_ray.evaluation.rules import Point

DIVERGED = "training diverged"
_LARGEST_LOSS = 1e9
"""Far above a loss of order 1 under the heaviest penalty weights in use, which are about 1e5."""


def divergence(curve: Iterable[Point]) -> str | None:
    """The cause of failure if a mean loss of the curve is beyond all reason, and otherwise None."""
    for point in curve:
        for name, value in point.items():
            if abs(value) >= _LARGEST_LOSS and name.startswith("loss."):
                return (
                    f"{DIVERGED}: the {name.removeprefix('loss.')} loss reached {value:.0e} by step "
                    f"{point['step']:.0f}. Try a lower train.lr."
                )
    return None
