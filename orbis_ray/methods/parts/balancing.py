"""Weights that balance the groups, for drawing batches or for scaling the loss."""

from __future__ import annotations

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from orbis_ray.data.manifest import Labels
from orbis_ray.methods.parts.groups import groups_of
from orbis_ray.settings import NonNegative, Settings


class BalanceSettings(Settings):
    """How `reweight` and `crt` balance the groups."""

    by: Literal["sampling", "loss"] = "sampling"
    """Whether the weights decide how often an input is drawn, or scale its loss."""
    power: NonNegative = 1.0
    """An input of a group of n weighs n^−power. At 1 all groups weigh the same."""
    beta: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Below 1, n is replaced by the effective number (1 − β^n)/(1 − β) of Cui et al. 2019."""


def balancing_weights(labels: Labels, settings: BalanceSettings) -> np.ndarray:
    """float32 [N] weights that fall with the size of each input's group, and have a mean of 1."""
    group, sizes = groups_of(labels)
    effective = sizes if settings.beta == 1 else (1 - settings.beta**sizes) / (1 - settings.beta)
    weights = (1 / effective[group]) ** settings.power
    return (weights / weights.mean()).astype(np.float32)
