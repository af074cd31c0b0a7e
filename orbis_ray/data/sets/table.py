"""Your own images, listed in a CSV with their class, their split and optionally their bias value."""

from typing import Any

import numpy as np
from pydantic import field_validator

from orbis_ray.data.alignment import alignment_note, most_over_represented
from orbis_ray.data.class_folders import class_notes
from orbis_ray.data.dataset import Dataset, DataSettings
from orbis_ray.data.manifest import SPLIT_NAMES, Labels, Manifest, Split
from orbis_ray.data.names import SPLIT_SPELLINGS, ordered, positions
from orbis_ray.data.sets._recipes import for_photos
from orbis_ray.data.sheet import Sheet, parse_sheet, plain_value
from orbis_ray.data.text import listed_locations, read_text, why_not_a_file
from orbis_ray.errors import InputError, suggestion
from orbis_ray.store import files

_NO_VALUE = {"", "n/a", "#n/a", "nan", "null", "<na>"}
_MAYBE_NO_VALUE = {"na", "none", "-", "?"}  # "NA" may be a region, so these are blanks only where they fill a split


class TableSettings(DataSettings):
    path_column: str = "path"
    """The column of image files, which start from the CSV's folder."""
    label_column: str = "label"
    """The column of classes."""
    split_column: str = "split"
    """The column that says `train`, `val` or `test`."""
    bias_column: str | None = "bias"
    """The column of bias values, if the table has one; null ignores it."""
    aligned: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    """The bias values aligned with each class; by default, the one most over-represented in its training images."""

    @field_validator("aligned", mode="before")
    @classmethod
    def _as_lists_of_words(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("accepted: a mapping from class to bias value, such as {cow: grass, camel: sand}")
        as_lists = {name: one if isinstance(one, list | tuple) else [one] for name, one in value.items()}
        return {str(name): [str(word) for word in words] for name, words in as_lists.items()}


class TableDataset(Dataset):
    name = "table"
    Settings = TableSettings
    layout = """
        a CSV file with the columns path, label, split (train, val or test) and optionally bias
        (for a folder of train/<class>/ and test/<class>/, use `dataset: folder`)
    """

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return for_photos(given)

    def read(self) -> Manifest:
        self.refuse_rho()
        settings, sheet = self.settings, self._sheet()
        meanings = {spelling: SPLIT_NAMES.index(name) for spelling, name in SPLIT_SPELLINGS.items()}
        split_of = sheet.codes(settings.split_column, meanings)
        classes, label = _numbered(sheet, settings.label_column, np.ones(len(split_of), bool))
        bias_values, bias = self._bias(sheet, split_of)
        locations = self._locations(sheet, np.stack([split_of, label, bias], 1))
        images = self.finder.listed(sheet.source, locations)
        by_path = np.argsort(images.locations, kind="stable")  # so that sorting the sheet changes no result
        known = (split_of == 0) & (bias >= 0)
        aligned = self._aligned(classes, bias_values, label[known], bias[known])
        splits = {}
        for number, name in enumerate(SPLIT_NAMES):
            if len(rows := by_path[split_of[by_path] == number]):
                values = bias[rows] if bias[rows[0]] >= 0 else None
                flags = None if values is None or aligned is None else aligned[label[rows], values]
                splits[name] = Split(images.take(rows), Labels(label[rows], values, flags))
        notes = class_notes(classes, splits)
        if aligned is not None:
            notes.append(f"{alignment_note(aligned, classes, bias_values)} data.aligned overrides this.")
        if repeated := len(locations) - len(set(locations)):
            notes.append(f"{repeated:,} of the table's rows repeat an earlier one, and count again.")
        headline = "unbiased" if (bias[split_of == 2] >= 0).any() else "balanced"
        return Manifest(classes, splits, headline, bias_values, notes=notes)

    def _sheet(self) -> Sheet:
        settings, root = self.settings, self.settings.root
        if root is None:
            raise self.not_found("it is not set")
        if not files.stat(root):
            raise self.not_found(why_not_a_file(root, root))
        required = [settings.path_column, settings.label_column, settings.split_column]
        if settings.bias_column not in (None, "bias"):
            required.append(settings.bias_column)
        return parse_sheet(read_text(root), root, required, ["bias"] if settings.bias_column == "bias" else [])

    def _locations(self, sheet: Sheet, facts: np.ndarray) -> list[str]:
        paths = sheet.filled(self.settings.path_column)
        locations = listed_locations(paths, sheet.source)
        first_rows: dict[str, int] = {}
        for row, location in enumerate(locations):
            if (first := first_rows.setdefault(location, row)) != row and (facts[first] != facts[row]).any():
                raise sheet.error(row, f"{paths[row]} has another split, label or bias on line {sheet.lines[first]}")
        return locations

    def _bias(self, sheet: Sheet, split_of: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The bias values and each row's position in them, which is −1 throughout a split that has none."""
        column = self.settings.bias_column
        if column not in sheet.columns:
            return [], np.full(len(split_of), -1)
        cells = np.array(sheet.columns[column], object)
        blank = _NO_VALUE | _MAYBE_NO_VALUE
        filled = [split for split in range(3) if any(cell.lower() not in blank for cell in cells[split_of == split])]
        return _numbered(sheet, column, np.isin(split_of, filled), " Give it for all of a split's images, or for none.")

    def _aligned(self, classes: list[str], values: list[str], label: np.ndarray, bias: np.ndarray) -> np.ndarray | None:
        """Boolean [classes, bias values], from the training images' `label` and `bias` and from `data.aligned`."""
        given = self.settings.aligned
        if given and not values:
            raise InputError(f"data.aligned: {self.settings.root} has no bias values")
        chosen = {
            _position(name, classes, "class"): [_position(word, values, "bias value") for word in words]
            for name, words in given.items()
        }
        if len(label):
            aligned = most_over_represented(label, bias, len(classes), len(values))
        elif not given:
            return None
        elif absent := [name for position, name in enumerate(classes) if position not in chosen]:
            raise InputError(f"data.aligned: add the class '{absent[0]}', since training has no bias values to go by")
        else:
            aligned = np.zeros((len(classes), len(values)), bool)
        for position, words in chosen.items():
            aligned[position] = np.isin(np.arange(len(values)), words)
        return aligned


def _numbered(sheet: Sheet, column: str, wanted: np.ndarray, advice: str = "") -> tuple[list[str], np.ndarray]:
    """The distinct values of `column` in the `wanted` rows, and each row's position in them (−1 in other rows)."""
    rows = np.flatnonzero(wanted)
    cells = [sheet.columns[column][row] for row in rows]
    values = {cell: plain_value(cell) for cell in dict.fromkeys(cells)}
    for cell, value in values.items():
        if value.lower() in _NO_VALUE:
            raise sheet.error(rows[cells.index(cell)], f"{column} is {repr(cell) if cell else 'empty'}.{advice}")
    names = ordered(values.values(), f"{sheet.source}: the {column} values")
    numbers = np.full(len(wanted), -1)
    numbers[rows] = positions([values[cell] for cell in cells], names)
    return names, numbers


def _position(name: str, known: list[str], noun: str) -> int:
    spellings = [word.casefold() for word in known]
    if (spelling := plain_value(name).casefold()) not in spellings:
        raise InputError(f"data.aligned: the table has no {noun} '{name}'. {suggestion(name, known)}")
    return spellings.index(spelling)
