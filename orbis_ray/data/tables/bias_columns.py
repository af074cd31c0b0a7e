"""Bias labels from a table's columns: which cells mean "not known", and the joint value of several biases."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from orbis_ray.data.manifest import UNKNOWN, Manifest
from orbis_ray.data.names import ordered
from orbis_ray.data.tables.cells import MAYBE_NO_VALUE, NO_VALUE, marks_of
from orbis_ray.data.tables.sheet import Column, Sheet
from orbis_ray.data.text import some_of
from orbis_ray.errors import InputError

_FILLERS = NO_VALUE | {"na", "none", "-", "?"}
"""A split that holds nothing but these has no bias labels."""
_RARE = 0.05
_MOST_VALUES_LISTED = 24


@dataclass(frozen=True)
class Bias:
    """The bias labels of a table's rows, in the form that `Labels` and `Manifest` take."""

    values: list[str] = field(default_factory=list)
    labels: np.ndarray | None = None
    each_values: dict[str, list[str]] = field(default_factory=dict)
    """With several biases, the values of each."""
    each_labels: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)


def read_bias(
    sheet: Sheet, columns: Sequence[str], rows: np.ndarray, split_of: np.ndarray, missing: Sequence[str] | None
) -> Bias:
    """The bias labels of `rows`, whose splits are `split_of`. `missing` is the setting `data.missing`."""
    found, notes = {}, []
    for name in columns:
        whole = sheet.column(name)
        column = Column(whole.values, whole.codes[rows])
        unknown = _unknown_rows(column, split_of, missing and marks_of(name, missing), f"{sheet.source}: {name}")
        present = [column.values[code] for code in np.unique(column.codes[~unknown])]
        values = ordered(present, f"{sheet.source}: the {name} values")
        place = {value: position for position, value in enumerate(values)}
        labels = np.array([place.get(value, UNKNOWN) for value in column.values], np.int64)[column.codes]
        found[name] = values, np.where(unknown, UNKNOWN, labels)
        if unknown.any():
            written = [repr(column.values[code] or "empty") for code in np.unique(column.codes[unknown])]
            notes.append(
                f"{name} is not known in {unknown.sum():,} rows ({some_of(sorted(written))}). They count in overall "
                "and class accuracy, and in no group. data.missing sets which values mean this."
            )
    found = {name: pair for name, pair in found.items() if pair[0]}
    if len(found) <= 1:
        only: tuple[list[str], Any] = next(iter(found.values()), ([], None))
        return Bias(only[0], only[1], notes=notes)
    each_values = {name: values for name, (values, _) in found.items()}
    each_labels = np.stack([labels for _, labels in found.values()], 1)
    return Bias(*joint(each_values, each_labels), each_values, each_labels, notes)


def joint(values: dict[str, list[str]], labels: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The combinations that occur in `labels` [N, biases], and each row's. It is UNKNOWN if any of its parts is."""
    known = (labels != UNKNOWN).all(1)
    combinations, positions = np.unique(labels[known], axis=0, return_inverse=True)
    joined = np.full(len(labels), UNKNOWN)
    joined[known] = positions.ravel()
    names = [" & ".join(each[at] for each, at in zip(values.values(), row, strict=True)) for row in combinations]
    return names, joined


def _unknown_rows(column: Column, split_of: np.ndarray, missing: Sequence[str] | None, what: str) -> np.ndarray:
    words = [value.lower() for value in column.values]

    def among(chosen: frozenset[str]) -> np.ndarray:
        return np.array([word in chosen for word in words])[column.codes]

    if missing is not None:
        return among(NO_VALUE.union(word.lower() for word in missing))
    unknown = among(NO_VALUE) | ~np.isin(split_of, split_of[~among(_FILLERS)])
    counts = np.bincount(column.codes[~unknown], minlength=len(words))
    present = np.flatnonzero(counts).tolist()
    is_signs = {words[code].lstrip("+") for code in present} - (MAYBE_NO_VALUE - {"-1"}) == {"-1", "1"}
    doubtful = [code for code in present if words[code] in MAYBE_NO_VALUE and not (is_signs and words[code] == "-1")]
    if common := [code for code in doubtful if counts[code] >= _RARE * len(split_of)]:
        every, rare = ([column.values[code] for code in codes] for codes in (doubtful, set(doubtful) - {common[0]}))
        raise InputError(
            f"{what} is {column.values[common[0]]!r} in {counts[common[0]]:,} of {len(split_of):,} rows, which are too "
            f"many to take for gaps unasked. If it means 'not known', set data.missing: {every}; if it is a real "
            f"value, set data.missing: {rare}."
        )
    return unknown | np.isin(column.codes, doubtful)


def bias_note(manifest: Manifest) -> list[str]:
    """Every bias value with its counts, so that a stray one is seen before training; of very many, the rarest."""
    biases = {name: split.labels.bias for name, split in manifest.splits.items() if split.labels.bias is not None}
    if not biases:
        return []
    values = [*manifest.bias_values, "not known"]
    counts = np.stack([np.bincount(bias % len(values), minlength=len(values)) for bias in biases.values()], 1)
    which, shown = "Bias values", np.arange(len(manifest.bias_values))
    if len(shown) > _MOST_VALUES_LISTED:
        which, shown = f"The rarest of {len(shown):,} bias values", np.argsort(counts[:-1].sum(1), kind="stable")[:8]
    rows = [*shown, *([-1] if counts[-1].any() else [])]
    listed = "; ".join(f"{values[row]}: {' / '.join(f'{count:,}' for count in counts[row])}" for row in rows)
    return [f"{which} ({' / '.join(biases)}): {listed}."]
