"""Means over inputs with their standard errors, for models that are taken as given."""

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.store.cues import Measured

_DOUBTFUL_INPUTS = 2
"""As if so many more inputs had gone the other way. A few that all agree would otherwise seem certain."""


def balanced_mean(values: np.ndarray, labels: Labels, groups: np.ndarray | None = None) -> Measured:
    """The mean over classes, or over these groups, of the mean of [N] values. The inputs of a unit count as one."""
    _, group, sizes = np.unique(labels.label if groups is None else groups, return_inverse=True, return_counts=True)
    weights = 1 / (len(sizes) * sizes[group])
    mean = round(float(weights @ values), 12)  # so that 100 right of 100 is exactly 1
    terms = weights * (values - mean)
    if labels.unit is not None:
        terms = np.bincount(np.unique(labels.unit, return_inverse=True)[1], terms)
    doubt = _DOUBTFUL_INPUTS * np.mean((1 / (len(sizes) * sizes)) ** 2)
    return Measured(mean=mean, error=float(np.sqrt(terms @ terms + doubt)))


def skill(accuracy: Measured, classes: int) -> Measured:
    """A class-balanced accuracy on a scale from 0, for chance, to 1."""
    chance = 1 / classes
    return Measured(mean=round((accuracy.mean - chance) / (1 - chance), 12), error=accuracy.error / (1 - chance))
