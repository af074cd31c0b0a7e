"""From the grid of cells that a library has read to a table: where its header is, and which lines are its rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from orbis_ray.data.tables.cells import MAYBE_NO_VALUE, NO_VALUE, header_key, looks_numeric
from orbis_ray.data.tables.sheet import Cells, NoSuchColumn, Sheet
from orbis_ray.errors import InputError

TOP_ROWS = 200
"""How many rows are looked at to find the header."""
_MOST_WIDE_TITLES = 5
"""How many lines as wide as the table may stand above its header, not counting comments."""
_MOST_NAMES = 50
_SPREADSHEET_ERROR = re.compile(r"#(?:N/?[ADV]|[^\sa-z]+[!?])")

Row = list[str]
"""A row's cells, without surrounding spaces, up to its last filled one."""


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader looks for. Their names tell the header from a title above it."""

    needed: Sequence[str]
    """The columns that every row fills, if the table has them."""
    optional: Sequence[str] = ()
    free_text: Sequence[str] = ()
    """The columns whose cells may well start with #."""
    sample: int | None = None
    """Read only this many rows."""
    header: Sequence[str] = ()
    """The names of the columns, if the file has no header."""

    @property
    def keys(self) -> set[str]:
        """The names, in the form in which they are compared."""
        return {header_key(name) for name in (*self.needed, *self.optional, *self.header)}


class Start(NamedTuple):
    """Where a table starts among the top rows of its file."""

    row: int
    is_header: bool
    names_found: int
    """How many of the wanted columns that row names."""


def trimmed(cells: Sequence[str]) -> Row:
    """A row of the grid as `find_start` takes it."""
    row = [cell.strip() for cell in cells]
    while row and not row[-1]:
        row.pop()
    return row


def widths_of(top: Sequence[Row]) -> list[int]:
    """The width of each row that is neither empty nor a comment."""
    return [len(row) for row in top if row and not row[0].startswith("#")] or [len(row) for row in top if row]


def find_start(top: Sequence[Row], wanted: Wanted) -> Start:
    """The header that names most of the wanted columns, or else the first row that is too wide for a title."""
    counts = Counter(widths_of(top))
    width = max(counts, key=lambda each: (counts[each], each))
    wide = [at for at, row in enumerate(top) if 2 * len(row) > width and sum(map(bool, row)) >= min(width, 2)]
    wide = wide or [at for at, row in enumerate(top) if row]
    # A number is a cell far more often than a name.
    keys = {key for key in wanted.keys if not looks_numeric(key)}
    best, whole_rows = Start(0, True, 0), 0
    for at in wide:
        is_comment = top[at][0].startswith("#")
        if is_comment and len(top[at]) < width:
            continue
        named = [place for place, cell in enumerate(top[at]) if header_key(cell) in keys]
        found = sum(not _recurs(top, at, place) for place in named[:_MOST_NAMES])
        # A row of data may hold one such word by chance, but then it has numbers too, or follows other rows.
        if found == 1 and whole_rows and any(map(looks_numeric, top[at])):
            found = 0
        if found > best.names_found or (found and found == best.names_found and top[best.row][0].startswith("#")):
            best = Start(at, True, found)
        whole_rows += len(top[at]) >= width and not is_comment
        if whole_rows > _MOST_WIDE_TITLES:
            break
    if best.names_found:
        return best
    first = next((at for at in wide if not top[at][0].startswith("#")), wide[0])
    return Start(first, _is_header(top, first, bool(wanted.header)), 0)


def _recurs(top: Sequence[Row], at: int, place: int) -> bool:
    """Whether a cell is also in another row of its column, as a value is and a name is not."""
    cell = top[at][place]
    return any(row[place : place + 1] == [cell] and row != top[at] for row in top[at + 1 :])


def _is_header(top: Sequence[Row], at: int, has_names: bool) -> bool:
    """Whether a row that names no wanted column is a header all the same. `has_names`: the user says there is none."""
    row, below = top[at], [other for other in top[at + 1 :] if other and not other[0].startswith("#")]
    gaps = NO_VALUE | MAYBE_NO_VALUE

    def names_numbers(place: int) -> bool:
        if looks_numeric(row[place]) or row[place].lower() in gaps:
            return False
        cells = [other[place] for other in below if len(other) > place and other[place].lower() not in gaps]
        return bool(cells) and all(map(looks_numeric, cells))

    is_counted = len(row) > 2 and row == [str(place) for place in range(len(row))]  # as pandas names columns
    if is_counted or any(map(names_numbers, range(len(row)))):
        return True
    if has_names or any(map(looks_numeric, row)):
        return False
    return 2 * sum(_recurs(top, at, place) for place in range(len(row))) < len(row)


@dataclass(frozen=True)
class Grid:
    """A file's cells from the start of its table on, padded to one width."""

    source: str
    columns: list[Cells]
    lines: np.ndarray
    """Where each row is in the file, from 1."""
    line_word: str = "line"
    is_quoted: Callable[[int], bool] = lambda line: True
    """Whether a line's first cell is quoted, so that a # there starts no comment."""
    notes: tuple[str, ...] = ()

    def row(self, at: int) -> Row:
        """One row's cells."""
        return trimmed([column[at].as_py() for column in self.columns])

    def widths(self) -> np.ndarray:
        """[rows]: the position of each row's last filled cell, from 1."""
        import pyarrow.compute as pc

        widths = np.zeros(len(self.lines), np.int64)
        for place, column in enumerate(self.columns, 1):
            widths[pc.not_equal(column, "").to_numpy()] = place
        return widths

    def sheet(self, has_header: bool, wanted: Wanted) -> Sheet:
        """The table, without empty rows, comments, and the repeated headers of joined files."""
        widths = self.widths()
        header = self.row(0) if has_header else self._given_header(widths, wanted)
        keys = list(map(header_key, header))
        kept = (widths > 0) & ~self._repeats_of(header)
        needed = [keys.index(key) for key in map(header_key, wanted.needed) if key in keys]
        starts_with_text = keys[0] in map(header_key, wanted.free_text)
        comments, doubtful = self._comments(kept, widths, len(header), needed, starts_with_text)
        kept[comments] = False
        if doubtful and len(doubtful) < kept.sum() and not wanted.sample:
            raise InputError(
                f"{self._place(doubtful[0])}: it starts with #, as a comment does, yet has the cells of a row. "
                "Delete the line or, if it is data, put quotes around its first cell."
            )
        # Without the names that it needs, this is the wrong table, and its caller has the better message.
        if (overflows := kept & (widths > len(header))).any() and (needed or not wanted.sample):
            at = int(overflows.argmax())
            problem = f"it has {widths[at]} cells and the {'header' if has_header else 'table'} has {len(header)}"
            raise InputError(f"{self._place(at)}: {problem}. Put quotes around a cell that holds the separator.")
        notes = self.notes
        if not has_header:
            notes += (f"{self.source} has no header: its rows start on {self.line_word} {self.lines[0]}.",)
        first = int(kept.argmax())
        is_unbroken = kept[first:].all()  # then a slice saves a copy of every cell
        columns = [cells[first:] if is_unbroken else cells.filter(kept) for cells in self.columns[: len(header)]]
        return Sheet(self.source, header, columns, self.lines[kept], self.line_word, (), notes, has_header)

    def _place(self, at: int) -> str:
        return f"{self.source}, {self.line_word} {self.lines[at]}"

    def _given_header(self, widths: np.ndarray, wanted: Wanted) -> list[str]:
        # A last column may be empty in most rows, while a width that hardly any row has is a fault of those rows.
        counts = np.bincount(widths[widths > 0])
        width = int(np.flatnonzero(counts >= 0.02 * counts.sum())[-1])
        if not wanted.header:
            return [f"column_{place + 1}" for place in range(width)]
        if not width <= len(wanted.header) <= widths.max():
            raise NoSuchColumn(f"data.columns names {len(wanted.header)} columns, and {self.source} has {width}")
        return list(wanted.header)

    def _repeats_of(self, header: Sequence[str]) -> np.ndarray:
        """[rows]: which rows are the header."""
        import pyarrow.compute as pc

        found = np.array(pc.equal(self.columns[len(header) - 1], header[-1]))
        keys = list(map(header_key, header))
        for at in np.flatnonzero(found).tolist():
            found[at] = list(map(header_key, self.row(at))) == keys
        return found

    def _comments(
        self, kept: np.ndarray, widths: np.ndarray, width: int, needed: Sequence[int], starts_with_text: bool
    ) -> tuple[list[int], list[int]]:
        """The rows that are comments, and those that start with # and yet are whole."""
        import pyarrow.compute as pc

        comments, doubtful = [], []
        for at in np.flatnonzero(kept & pc.starts_with(self.columns[0], "#").to_numpy()).tolist():
            first = self.columns[0][at].as_py()
            is_hashtag = starts_with_text and widths[at] > 1 and not first.startswith("# ")
            if is_hashtag or (self.line_word == "line" and self.is_quoted(self.lines[at])):
                continue
            if not 1 < widths[at] <= width or not all(self.columns[place][at].as_py() for place in needed):
                comments.append(at)
            elif self.line_word == "line" and not starts_with_text and not _SPREADSHEET_ERROR.fullmatch(first):
                doubtful.append(at)
        return comments, doubtful
