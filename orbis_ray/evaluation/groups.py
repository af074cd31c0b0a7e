"""The groups of a labelled split, found once and used for every trial and evaluation."""

from __future__ import annotations

import itertools
from functools import cached_property

import numpy as np

from orbis_ray.data.manifest import Labels


class Groups:
    """Sets of a split's rows, none of them empty. A row may be in several, or in none."""

    def __init__(self, rows: np.ndarray, label: np.ndarray | int = 0, value: np.ndarray | int = 0) -> None:
        """Each of `rows` joins the group of its `label` and `value`."""
        keys = (np.asarray(label, np.int64) << 32) + np.asarray(value, np.int64) + np.zeros(len(rows), np.int64)
        self.rows = rows
        self.keys, first, self.number, self.sizes = np.unique(keys, True, True, True)
        self.label, self.value = self.keys >> 32, self.keys & 0xFFFFFFFF
        self.example = rows[first]
        """One row of each group."""

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def pairs(self) -> set[tuple[int, int]]:
        """The label and the value of each group."""
        return set(zip(self.label.tolist(), self.value.tolist(), strict=True))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each group's sum of one value for each row of the split."""
        return np.bincount(self.number, values[self.rows], len(self))

    def sizes_of(self, other: Groups) -> np.ndarray:
        """The size here of each of another split's groups; 0 for one that is absent."""
        sizes = np.zeros(len(other), np.int64)
        _, here, there = np.intersect1d(self.keys, other.keys, True, True)
        sizes[there] = self.sizes[here]
        return sizes


class Truth:
    """A split's labels, with the ways in which metrics divide it. A row whose bias is not known is in no bias group."""

    def __init__(self, labels: Labels, classes: int, bias_values: int, positive: int = 1) -> None:
        self.labels, self.classes, self.bias_values = labels, classes, bias_values
        self.positive = positive
        """Of two classes, the one that a true positive rate is about."""

    def take(self, rows: np.ndarray) -> Truth:
        """The truth of only these rows."""
        return Truth(self.labels.take(rows), self.classes, self.bias_values, self.positive)

    @cached_property
    def by_class(self) -> Groups:
        """One group for each class."""
        return Groups(np.arange(len(self.labels)), self.labels.label)

    @cached_property
    def by_bias(self) -> Groups:
        """The groups of class × identity if there are identities, else of class × bias value, else `by_side`."""
        labels = self.labels
        if labels.identities is not None:
            rows, identity = np.nonzero(labels.identities)
            return Groups(rows, labels.label[rows], identity)
        return self.by_side if labels.bias is None else self._within_classes(labels.bias)

    @cached_property
    def by_value(self) -> Groups:
        """One group for each identity, bias value or side of `by_bias`, whatever the class."""
        groups = self.by_bias
        return Groups(groups.rows, 0, groups.value[groups.number])

    @cached_property
    def by_side(self) -> Groups:
        """The groups of class × side, whose value is 1 for aligned and 0 for conflicting."""
        return self._within_classes(self.labels.aligned)

    @cached_property
    def units(self) -> np.ndarray:
        """Integer [N] from 0: the independent draw, such as a source image or a patient, that each row belongs to."""
        unit = self.labels.unit
        return np.arange(len(self.labels)) if unit is None else np.unique(unit, return_inverse=True)[1]

    @cached_property
    def empty_groups(self) -> list[tuple[int, int]]:
        """The class and value of each group that `by_bias` lacks, though both that class and that value occur.

        A split of conflicting inputs alone was made that way, and has none.
        """
        groups, aligned = self.by_bias, self.labels.aligned
        if aligned is not None and not aligned.any():
            return []
        possible = itertools.product(np.unique(groups.label).tolist(), np.unique(groups.value).tolist())
        return [group for group in possible if group not in groups.pairs]

    def missing_groups(self, train: Truth | None) -> list[tuple[int, int]]:
        """The `empty_groups` that exist: those that training has, or all if its groups are not known."""
        if train is None:
            return []
        if not len(train.by_bias) or (train.labels.bias is None) != (self.labels.bias is None):
            return self.empty_groups
        return [group for group in self.empty_groups if group in train.by_bias.pairs]

    def _within_classes(self, value: np.ndarray | None) -> Groups:
        if value is None:
            return Groups(np.arange(0))
        rows = np.flatnonzero(self.labels.known)
        return Groups(rows, self.labels.label[rows], value[rows])
