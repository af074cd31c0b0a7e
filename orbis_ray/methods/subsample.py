"""Group subsampling, or SUBG (Idrissi et al. 2022).

Every group is cut, once and at random, to the size of the smallest, and the model trains on what is left.

Departure: groups without inputs are skipped, or nothing would be left. Under a strong bias the smallest group may hold
a single input, and then so does every other; `subsample.size` keeps more.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.methods.parts.groups import groups_of
from orbis_ray.settings import Count, Settings
from orbis_ray.training.method import Method


class SubsampleSettings(Settings):
    """The `subsample.*` settings."""

    size: Count | None = None
    """The most inputs that a group keeps; by default as many as the smallest has."""


def subsampled(labels: Labels, size: int | None, rng: np.random.Generator) -> np.ndarray:
    """The rows that are kept, in order."""
    group, sizes = groups_of(labels)
    shuffled = np.lexsort((rng.random(len(group)), group))
    ranks = np.arange(len(group)) - (np.cumsum(sizes) - sizes)[group[shuffled]]
    return np.sort(shuffled[ranks < (size or sizes.min())])


class Subsample(Method):
    """Plain training on an equal number of inputs from every group."""

    name = "subsample"
    Settings = SubsampleSettings
    needs_bias_labels = ("train",)
    allows_mixing = True

    def training_rows(self) -> np.ndarray:
        return subsampled(self.context.data.labels, self.settings.size, self.context.rng("subsample"))

    def notes(self) -> dict[str, Any]:
        return {"subsample_rows": len(self.training_rows())}
