"""The cues of a table: each of its feature columns, or several that say the same."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.packed.one_hot import OneHotRows
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.shortcuts.cue import Cue, binned, one_hot

_ROWS_OF_A_CODE = 20
"""Numbers that each fill this many rows may be codes, such as those of sites, of which no range tells the class."""


class Column(Cue):
    """One column of the user's table, which holds numbers, categories or vectors."""

    def __init__(self, column: str, places: slice, holds_codes: bool = False) -> None:
        """`places` is its part of `Vectors.stored`. With `holds_codes`, that is the position of a category."""
        self.column, self.name = column, f"column {column}"
        self.places, self._holds_codes = places, holds_codes

    def measure(self, inputs: Vectors) -> np.ndarray:
        return inputs.stored[:, self.places]

    def features(self, measured: np.ndarray) -> np.ndarray:
        if self._holds_codes:
            return one_hot(measured[:, 0])
        if measured.shape[1] > 1:
            return np.nan_to_num(measured)
        ranges, values = binned(measured), len(np.unique(measured))
        if ranges.shape[1] < values <= len(measured) / _ROWS_OF_A_CODE:
            return np.hstack([ranges, one_hot(measured[:, 0])])
        return ranges

    def swapped(self, inputs: Vectors, donors: Vectors, geometry: Geometry) -> Vectors:
        stored = inputs.stored.copy()
        stored[:, self.places] = donors.stored[:, self.places]
        return inputs.with_stored(stored)

    def excerpt(self, inputs: Vectors, row: int) -> str:
        """The start of the row, and the column's value if that is not in it."""
        places = [at for at, name in enumerate(inputs.columns) if self.column in (name, re.split(r"[=\[]", name)[0])]
        own = Vectors(inputs.matrix[np.array([row])][:, places], [""], [inputs.columns[at] for at in places])
        own.centres = inputs.centres
        value, whole = own.preview(0) if places else "", inputs.preview(row)
        return whole if value in whole else f"{whole}, {value}"


class Columns(Cue):
    """Columns that say the same, such as a site's name and its code. They are swapped together."""

    def __init__(self, members: Sequence[Column]) -> None:
        self._members = sorted(members, key=lambda member: member.column)
        self.name = f"columns {', '.join(member.column for member in self._members)}"

    @classmethod
    def named(cls, name: str, among: Sequence[Column]) -> "Columns | None":
        """The cue with a name such as `columns code, site`. A column's own name may have a comma too."""
        by_name = {each.column: each for each in among}

        def members(listing: str) -> list[Column]:
            if listing in by_name:
                return [by_name[listing]]
            for comma in re.finditer(", ", listing):
                first = by_name.get(listing[: comma.start()])
                if first and (others := members(listing[comma.end() :])):
                    return [first, *others]
            return []

        found = members(name.removeprefix("columns ")) if name.startswith("columns ") else []
        return cls(found) if found else None

    def measure(self, inputs: Vectors) -> np.ndarray:
        return np.hstack([member.measure(inputs) for member in self._members])

    def features(self, measured: np.ndarray) -> np.ndarray:
        ends = np.cumsum([member.places.stop - member.places.start for member in self._members])
        parts = np.split(measured, ends[:-1], axis=1)
        return np.hstack([member.features(part) for member, part in zip(self._members, parts, strict=True)])

    def swapped(self, inputs: Vectors, donors: Vectors, geometry: Geometry) -> Vectors:
        stored = inputs.stored.copy()
        for member in self._members:
            stored[:, member.places] = donors.stored[:, member.places]
        return inputs.with_stored(stored)

    def excerpt(self, inputs: Vectors, row: int) -> str:
        return self._members[0].excerpt(inputs, row)


def column_cues(vectors: Vectors, encoding: dict[str, Any] | None) -> list[Column]:
    """A cue for each column of the table. Vectors that come from an array have one for each of their numbers."""
    if not encoding or "columns" not in encoding:
        return [Column(name, slice(place, place + 1)) for place, name in enumerate(vectors.columns)]
    cues, start = [], 0
    for name, categories in encoding["columns"].items():
        holds_codes = categories is not None and isinstance(vectors.matrix, OneHotRows)
        if categories is None:
            width = encoding.get("lengths", {}).get(name, 1)
        else:
            width = 1 if holds_codes else len(categories)
        if width:
            cues.append(Column(name, slice(start, start + width), holds_codes))
        start += width
    return cues
