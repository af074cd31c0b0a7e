"""A table's cells as text, whichever format it was saved in."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from orbis_ray.data.tables.cells import decimal_mark, header_key, number_in, plain_value, tidy
from orbis_ray.data.text import some_of
from orbis_ray.errors import InputError

Cells: TypeAlias = pa.ChunkedArray
"""A column of text without surrounding spaces, or of lists of numbers."""

_PLAIN_NUMBER = r"^-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$"
_MAYBE_THOUSANDS = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}([eE].*)?$"


def text_cells(cells: Any) -> Cells:
    """A column from strings or from an Arrow array, in which a null is an empty cell."""
    import pyarrow.compute as pc

    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        cells = pa.array(cells, pa.large_string())
    trimmed = pc.utf8_trim_whitespace(cells.cast(pa.large_string()).fill_null(""))
    return trimmed if isinstance(trimmed, pa.ChunkedArray) else pa.chunked_array([trimmed])


class NoSuchColumn(InputError):
    """A table lacks a column, so it may not be the kind of table that was asked for."""


@dataclass(frozen=True)
class Column:
    """A column as its distinct cells and each row's position among them, so that work is done once for each value."""

    values: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Column":
        """The column that holds these cells."""
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(cell, len(seen)) for cell in cells], np.int64)
        return cls(list(seen), codes)

    @classmethod
    def of_arrow(cls, cells: Cells) -> "Column":
        """The column that holds these cells, found without a Python object for each row."""
        encoded = cells.combine_chunks().dictionary_encode()
        return cls(encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64))

    def mapped(self, change: Callable[[str], str]) -> "Column":
        """The column with each value changed. Values that become equal are one."""
        changed = Column.of(map(change, self.values))
        return Column(changed.values, changed.codes[self.codes])

    def first_row(self, value: str) -> int:
        """The first row that holds `value`."""
        return int((self.codes == self.values.index(value)).argmax())


class Numbers(NamedTuple):
    """A column read as numbers."""

    values: np.ndarray
    """float64 [rows], with NaN where a cell is not a number beyond doubt."""
    words: Column
    """Those other cells, in the order of their rows."""
    decimal_mark: str | None

    def of_words(self, convert: Callable[[str], Any], dtype: DTypeLike) -> np.ndarray:
        """[rows]: `convert` of each word, and zero for a number."""
        converted = np.zeros(len(self.values), dtype)
        converted[np.isnan(self.values)] = np.array(list(map(convert, self.words.values)), dtype)[self.words.codes]
        return converted


@dataclass(frozen=True)
class Sheet:
    """The rows of a table. Columns are found by name, whatever its case and its spaces, dashes or underscores."""

    source: str
    header: list[str]
    """The names of the columns, as written."""
    columns: list[Cells | None]
    """None for a column that holds neither text, numbers nor vectors, such as one of images."""
    lines: np.ndarray
    """Where each row is in the file, from 1."""
    line_word: str = "line"
    parts: tuple[tuple[int, str], ...] = ()
    """If several files were joined, the first row of each and its own `place` without the number."""
    notes: tuple[str, ...] = ()
    """What the plan should say about how the file was read."""
    has_header: bool = True

    @classmethod
    def joined(cls, sheets: Sequence["Sheet"], source: str) -> "Sheet":
        """These tables end to end. A table that lacks one of the others' columns has empty cells there."""
        if len(sheets) == 1:
            return sheets[0]
        names: dict[str, str] = {}
        for sheet in sheets:
            for name in sheet.header:
                names.setdefault(header_key(name), name)

        def column(name: str) -> Cells | None:
            if any(sheet.is_ambiguous(name) for sheet in sheets):
                return None
            found = [sheet.columns[sheet.position(name)] if name in sheet else None for sheet in sheets]
            kinds = {cells.type for cells in found if cells is not None}
            if len(kinds) != 1:
                return None
            kind = kinds.pop()
            empty = pa.scalar("" if kind == pa.large_string() else None, kind)
            chunks: list[pa.Array] = []
            for cells, sheet in zip(found, sheets, strict=True):
                chunks += [pa.repeat(empty, len(sheet))] if cells is None else cells.chunks
            return pa.chunked_array(chunks, kind)

        header = [name for key, name in names.items() if key]
        starts = np.cumsum([0, *map(len, sheets[:-1])]).tolist()
        parts = tuple(zip(starts, (f"{sheet.source}, {sheet.line_word}" for sheet in sheets), strict=True))
        lines = np.concatenate([sheet.lines for sheet in sheets])
        notes = tuple(note for sheet in sheets for note in sheet.notes)
        return cls(source, header, list(map(column, header)), lines, "line", parts, notes, sheets[0].has_header)

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return header_key(name) in self._positions

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for place, name in enumerate(self.header):
            positions[header_key(name)].append(place)
        return dict(positions)

    @property
    def names(self) -> list[str]:
        """The name of each column that has one. A name that is written twice is given once."""
        return [self.header[places[0]] for key, places in self._positions.items() if key]

    def place(self, row: int) -> str:
        """Where a person finds this row."""
        return self.places(np.array([row]))[0]

    def places(self, rows: np.ndarray) -> list[str]:
        """The `place` of each of these rows."""
        parts = self.parts or ((0, f"{self.source}, {self.line_word}"),)
        owners = np.searchsorted([start for start, _ in parts], rows, "right") - 1
        lines = zip(owners.tolist(), self.lines[rows].tolist(), strict=True)
        return [f"{parts[owner][1]} {line}" for owner, line in lines]

    def error(self, row: int, problem: str) -> InputError:
        """An error that names the row."""
        return InputError(f"{self.place(row)}: {problem}")

    def lacks(self, what: str, advice: str = "") -> NoSuchColumn:
        """An error that says which columns there are instead of `what`."""
        found = some_of([tidy(name)[:40] for name in self.header if name], 20)
        if not self.has_header:
            advice = f"The file has no header, so data.columns may name them, as in [age, job, label]. {advice}"
        return NoSuchColumn(f"{self.source} has no {what}. Its columns are: {found}. {advice}".strip())

    def position(self, name: str) -> int:
        """Which column has this name. Columns with one name and the same cells are one column."""
        if name not in self:
            raise self.lacks(f"column '{name}'")
        if self.is_ambiguous(name):
            raise InputError(f"{self.source}: two columns are named '{name}', and their cells differ. Rename one.")
        return self._positions[header_key(name)][0]

    def is_ambiguous(self, name: str) -> bool:
        """Whether several columns have this name, and different cells."""
        first, *others = self._positions.get(header_key(name), [0])
        return any(self.columns[other] != self.columns[first] for other in others)

    def holds_text(self, name: str) -> bool:
        """Whether the column's cells are words or numbers."""
        column = self.columns[self.position(name)]
        return column is not None and column.type == pa.large_string()

    def holds_vectors(self, name: str) -> bool:
        """Whether each of the column's cells is a list of numbers."""
        return self.columns[self.position(name)] is not None and not self.holds_text(name)

    def text(self, name: str) -> Cells:
        """A column of words or numbers, as Arrow holds it."""
        if not self.holds_text(name):
            raise InputError(f"{self.source}: the column '{name}' holds neither text nor numbers")
        return self.columns[self.position(name)]

    def cells(self, name: str) -> list[str]:
        """The column, row by row."""
        return self.text(name).to_pylist()

    def vectors(self, name: str) -> np.ndarray:
        """float64 [rows, length], from a column of lists of one length."""
        import pyarrow.compute as pc

        if not self.holds_vectors(name):
            raise InputError(f"{self.source}: the column '{name}' holds no lists of numbers")
        column = self.columns[self.position(name)]
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        if (is_odd := (lengths != lengths[0]) | (lengths == 0)).any():
            row = int(is_odd.argmax())
            raise self.error(row, f"{name} has {lengths[row]} numbers, and all rows need equally many, one or more")
        return pc.list_flatten(column).to_numpy().reshape(len(self), -1)

    def filled(self, name: str) -> list[str]:
        """The cells of a column in which none may be empty."""
        if "" in (cells := self.cells(name)):
            raise self.error(cells.index(""), f"{name} is empty")
        return cells

    def column(self, name: str) -> Column:
        """A column of labels, each as its writer meant it."""
        return Column.of_arrow(self.text(name)).mapped(plain_value)

    def numbers(self, name: str, usual_mark: str | None = None) -> Numbers:
        """A column as numbers. `usual_mark` is the decimal mark for a column whose own cells do not show one."""
        if name not in self._numbers:
            self._numbers[name] = _as_numbers(self.text(name), None)
        if usual_mark and not self._numbers[name].decimal_mark:
            return _as_numbers(self.text(name), usual_mark)
        return self._numbers[name]

    @cached_property
    def _numbers(self) -> dict[str, Numbers]:
        return {}

    def codes(self, name: str, meanings: dict[str, int]) -> np.ndarray:
        """The meaning of each cell of a column that may hold only these words."""
        column = self.column(name)
        for value in column.values:
            if value.lower() not in meanings:
                raise self.error(column.first_row(value), f"{name} is '{value[:80]}'. Accepted: {', '.join(meanings)}.")
        return np.array([meanings[value.lower()] for value in column.values], np.int64)[column.codes]

    def refuse_repeats(self, name: str) -> None:
        """Refuse a column in which a cell occurs twice."""
        first_rows: dict[str, int] = {}
        for row, cell in enumerate(self.cells(name)):
            if (first := first_rows.setdefault(cell, row)) != row:
                raise self.error(row, f"{cell} is also on {self.line_word} {self.lines[first]}")


def _as_numbers(cells: Cells, usual_mark: str | None) -> Numbers:
    """Arrow converts the cells that are written as programs write numbers, and `number_in` each distinct other one."""
    import pyarrow.compute as pc

    is_plain = pc.match_substring_regex(cells, _PLAIN_NUMBER).to_numpy()
    plain = cells.filter(is_plain)
    others = Column.of_arrow(cells.filter(~is_plain)).mapped(tidy)
    with_point = plain.filter(pc.match_substring(plain, "."))
    beyond_doubt = with_point.filter(pc.invert(pc.match_substring_regex(with_point, _MAYBE_THOUSANDS)))
    mark = decimal_mark([*others.values, *beyond_doubt[:1].to_pylist()]) or usual_mark
    values = np.empty(len(cells))
    if mark == ",":
        is_plain, others = np.zeros(len(cells), bool), Column.of_arrow(cells).mapped(tidy)
    else:
        values[is_plain] = plain.cast(pa.float64()).to_numpy()
    converted = np.array([number_in(cell, mark) for cell in others.values], np.float64)[others.codes]
    values[~is_plain] = converted
    present, codes = np.unique(others.codes[np.isnan(converted)], return_inverse=True)
    return Numbers(values, Column([others.values[code] for code in present], codes), mark)
