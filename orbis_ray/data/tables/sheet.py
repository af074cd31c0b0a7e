"""A table's cells as text, whichever format it was saved in."""

import bisect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from orbis_ray.data.tables.numbers import decimal_mark, numbers_in
from orbis_ray.data.text import some_of, tidy
from orbis_ray.errors import InputError

TEXT = np.dtypes.StringDType()
UNLABELLED = "<unlabelled>"
"""The cell for a row that its file marks as having no label."""
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)(?:(?:\.0+|,00?)?[eE]\+00|\.0+|,00?)")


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
    columns: list[np.ndarray | None]
    """Text without surrounding spaces; None for a column that was not asked for, or that holds images or lists."""
    lines: np.ndarray
    """Where each row is in the file, from 1."""
    line_word: str = "line"
    parts: tuple[tuple[int, str], ...] = ()
    """If several files were joined, the first row of each and its own `place` without the number."""

    @classmethod
    def joined(cls, sheets: Sequence["Sheet"], source: str) -> "Sheet":
        """These tables end to end. A table that lacks one of the others' columns has empty cells there."""
        if len(sheets) == 1:
            return sheets[0]
        header = list(sheets[0].header)
        for sheet in sheets[1:]:
            header += [name for name in sheet.header if header_key(name) not in map(header_key, header)]
        by_name = [dict(zip(map(header_key, sheet.header), sheet.columns, strict=True)) for sheet in sheets]

        def column(name: str) -> np.ndarray | None:
            found = [columns.get(header_key(name)) for columns in by_name]
            if all(cells is None for cells in found):
                return None
            pairs = zip(found, sheets, strict=True)
            return np.concatenate([np.full(len(sheet), "", TEXT) if cells is None else cells for cells, sheet in pairs])

        starts, columns = np.cumsum([0, *map(len, sheets[:-1])]).tolist(), list(map(column, header))
        parts = tuple(zip(starts, (f"{sheet.source}, {sheet.line_word}" for sheet in sheets), strict=True))
        return cls(source, header, columns, np.concatenate([sheet.lines for sheet in sheets]), parts=parts)

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return header_key(name) in map(header_key, self.header)

    def place(self, row: int) -> str:
        """Where a person finds this row."""
        if self.parts:
            return f"{self.parts[bisect.bisect(self.parts, row, key=lambda part: part[0]) - 1][1]} {self.lines[row]}"
        return f"{self.source}, {self.line_word} {self.lines[row]}"

    def error(self, row: int, problem: str) -> InputError:
        """An error that names the row."""
        return InputError(f"{self.place(row)}: {problem}")

    def lacks(self, what: str, advice: str = "") -> NoSuchColumn:
        """An error that says which columns there are instead of `what`."""
        found = some_of([tidy(name)[:40] for name in self.header if name], 20)
        return NoSuchColumn(f"{self.source} has no {what}. Its columns are: {found}. {advice}".strip())

    def position(self, name: str) -> int:
        """Which column has this name."""
        found = [place for place, written in enumerate(self.header) if header_key(written) == header_key(name)]
        if not found:
            raise self.lacks(f"column '{name}'")
        if len(found) > 1:
            raise InputError(f"{self.source}: two columns are named '{name}'. Rename one.")
        return found[0]

    def holds_text(self, name: str) -> bool:
        """Whether the column's cells are words or numbers."""
        return self.columns[self.position(name)] is not None

    def cells(self, name: str) -> list[str]:
        """The column, row by row."""
        if (column := self.columns[self.position(name)]) is None:
            raise InputError(f"{self.source}: the column '{name}' holds neither text nor numbers")
        return column.tolist()

    def filled(self, name: str) -> list[str]:
        """The cells of a column in which none may be empty."""
        if "" in (cells := self.cells(name)):
            raise self.error(cells.index(""), f"{name} is empty")
        return cells

    def column(self, name: str) -> Column:
        """A column of labels, each as its writer meant it."""
        written = Column.of(self.cells(name))
        meant = Column.of(map(plain_value, written.values))
        return Column(meant.values, meant.codes[written.codes])

    def numbers(self, name: str) -> Numbers:
        """A column as numbers. It is read once, however often it is asked for."""
        if name not in self._numbers:
            written = Column.of(self.cells(name))
            cells = list(map(tidy, written.values))
            values = numbers_in(cells, mark := decimal_mark(cells))[written.codes]
            words = Column.of(cells[at] for at in written.codes[np.isnan(values)])
            self._numbers[name] = Numbers(values, words, mark)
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


def plain_value(cell: str) -> str:
    """A label as its writer meant it: spreadsheets and data frames save the number 1 as 1.0, 1,00 or 1.0e+00."""
    cell = tidy(cell).replace("−", "-")
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(cell)) else cell


def header_key(cell: str) -> str:
    """A column's name without the differences that people do not mean."""
    return re.sub(r"[\s_-]+", "_", tidy(cell).strip("# ").lower())
