"""Drawing, for some training inputs, others that share their class but not their bias value, or the other way round."""

from __future__ import annotations

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.methods.parts.groups import groups_of


class Partners:
    """The training set's groups, ready to be drawn from."""

    def __init__(self, labels: Labels) -> None:
        assert labels.bias is not None
        self._group, self._sizes = groups_of(labels)
        self._rows, self._starts = np.argsort(self._group, kind="stable"), np.cumsum(self._sizes) - self._sizes
        self._label, self._bias = labels.label[self._rows[self._starts]], labels.bias[self._rows[self._starts]]

    def draw(self, rows: np.ndarray, shared: str, rng: np.random.Generator, count: int = 1) -> np.ndarray:
        """[len(rows), count] rows with the same `class` only, the same `bias` only, or the same `group`.

        Each suitable group is as likely as another. If there is none, any of the class, or any other class, serves.
        """
        own = self._group[rows, None]
        same_class, same_bias = self._label == self._label[own], self._bias == self._bias[own]
        wide = ~same_class if shared == "bias" else same_class
        narrow = wide & (~same_bias if shared == "class" else same_bias)
        cumulative = np.where(narrow.any(1, keepdims=True), narrow, wide).cumsum(1)
        picks = rng.integers(cumulative[:, -1:], size=(len(rows), count))
        groups = (cumulative[:, None] <= picks[:, :, None]).sum(2)
        return self._rows[self._starts[groups] + rng.integers(self._sizes[groups])]
