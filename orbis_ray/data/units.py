"""Units: the patients, sites and the like whose rows are not independent, and so belong in one split."""

import re
from dataclasses import replace

import numpy as np

from orbis_ray.data.manifest import Manifest, Split
from orbis_ray.data.tables.cells import NO_VALUE
from orbis_ray.data.tables.sheet import Sheet
from orbis_ray.errors import InputError
from orbis_ray.store.hashing import content_digest


def read_units(sheet: Sheet, name: str, rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, a number made from its unit's name alone, so that a drawn split outlasts new units.

    `007` and `7` are one unit, and so are `P7` and `p7`. The rows that name none are kept together as well.
    """
    column = sheet.column(name)

    def unit_of(value: str) -> str:
        return "" if value.lower() in NO_VALUE else re.sub(r"^0+(?=\d+$)", "", value).casefold()

    spellings = {unit_of(value): value for value in sorted(column.values, reverse=True)}
    numbers = [int.from_bytes(content_digest(spellings[unit_of(value)].encode())[:7]) for value in column.values]
    return np.array(numbers, np.int64)[column.codes[rows]]


def with_units_parted(manifest: Manifest, column: str) -> Manifest:
    """Leave out the training rows whose unit is held out too, and the validation rows whose unit is tested too."""
    units = {name: split.labels.arrays()["unit"] for name, split in manifest.splits.items()}
    splits, notes = dict(manifest.splits), list(manifest.notes)
    for name, others in (("train", "a validation or test"), ("val", "a test")):
        held_out = [each for other, each in units.items() if other not in ("train", name)]
        if name not in units or not held_out or not (shared := np.isin(units[name], np.concatenate(held_out))).any():
            continue
        label = splits[name].labels.label
        if len(emptied := np.setdiff1d(label, label[~shared])):
            raise InputError(
                f"data.unit_column: every {name} row of the class '{manifest.classes[emptied[0]]}' has the {column} "
                f"of {others} row. Such rows are left out, so none would remain. Give each split units of its own, "
                "as data.split_column: null does for one table, or set data.keep_copies: true if they are meant so."
            )
        splits[name] = splits[name].take(np.flatnonzero(~shared))
        notes.append(
            f"Left out, since {others} row has the same {column}: {shared.sum():,} of {len(label):,} rows from {name}. "
            "data.keep_copies keeps them."
        )
    return replace(manifest, splits=splits, notes=notes)


def with_units_counted(split: Split) -> Split:
    """Number the units from 0, as metrics take them."""
    if split.labels.unit is None:
        return split
    return Split(split.inputs, replace(split.labels, unit=np.unique(split.labels.unit, return_inverse=True)[1]))
