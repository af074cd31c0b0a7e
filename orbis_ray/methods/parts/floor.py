"""A least weight for easy inputs, without which a method that favours hard ones can learn the shortcut in reverse.

A biased network is sure of the inputs that follow the shortcut, so they get almost no weight. With two classes, the
rest follow its opposite perfectly. Even groups would give the aligned inputs 1/C of all weight, for C classes, so no
input's weight falls below the mean weight over C − 1.

Departure: the methods' authors have no floor, so it is on by default only for a user's own data.
"""

from __future__ import annotations

from typing import Any, ClassVar

from orbis_ray.lazy import torch
from orbis_ray.settings import Settings


class FloorSettings(Settings):
    """The setting of a method that trains mostly on the inputs that break the shortcut."""

    keyed_if_set: ClassVar[tuple[str, ...]] = ("floor",)

    floor: bool = False
    """Leave the easy inputs one class's share of training. It is on for `table` and `folder`."""


def floor_defaults(method: str, dataset: str) -> dict[str, Any]:
    """The default of the method's `floor` on this data set, as `defaults` gives it."""
    return {f"{method}.floor": True} if dataset in ("table", "folder") else {}


def floored(weights: torch.Tensor, classes: int) -> torch.Tensor:
    """The [N] weights, each raised to the floor."""
    return weights.maximum(weights.mean() / max(1, classes - 1))
