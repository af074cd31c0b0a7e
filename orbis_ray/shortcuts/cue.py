"""The interface of a cue: something too crude to be the task, which can be measured and passed between inputs."""

from typing import Any, ClassVar

import numpy as np

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.inputs import Inputs

_BINS = 12


class Cue:
    """One property of an input, such as an image's colours, a word of a text or a column of a table."""

    name: str
    can_swap: ClassVar[bool] = True
    breadth: ClassVar[int] = 0
    """How much of an input a swap changes. Of cues that tell the same, the narrowest is blamed."""
    may_be_subject = False
    """Whether it takes in so much that it may be the very thing to be classified, and so is never a shortcut."""

    def measure(self, inputs: Any) -> np.ndarray:
        """[N, k] numbers that hold the cue and little else. Images come decoded, as `Squares`."""
        raise NotImplementedError

    def features(self, measured: np.ndarray) -> np.ndarray:
        """[N, d] for a linear rule, from what `measure` gave."""
        return measured

    def swapped(self, inputs: Any, donors: Any, geometry: Geometry) -> Inputs:
        """Each input with this cue taken from the donor in its place."""
        raise NotImplementedError

    def excerpt(self, inputs: Any, row: int) -> str:
        """The part of a text or a vector in which a person can see the cue."""
        return inputs.preview(row)


def one_hot(values: np.ndarray) -> np.ndarray:
    """[N, distinct values] of 0 and 1. NaN is a value of its own."""
    distinct, codes = np.unique(values, return_inverse=True)
    return (codes[:, None] == np.arange(len(distinct))).astype(np.float32)


def binned(measured: np.ndarray) -> np.ndarray:
    """Each column of [N, k] numbers as one-hot quantiles, so that a linear rule can pick out any range, or the gaps."""
    parts = []
    for values in measured.T:
        is_known = ~np.isnan(values)
        if len(np.unique(values)) > 2 * _BINS:
            edges = np.quantile(values[is_known], np.arange(1, _BINS) / _BINS)
            # The two sides differ for a value that is an edge, so a frequent one such as 0 gets a bin to itself.
            bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
            values = np.where(is_known, bins, -1)
        parts.append(one_hot(values))
    return np.hstack(parts)
