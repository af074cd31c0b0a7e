"""Separated text, such as CSV, which pandas parses. This chooses how, and checks that no quote has merged rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from orbis_ray.data.tables.grid import TOP_ROWS, Grid, Row, Wanted, find_start, trimmed, widths_of
from orbis_ray.data.tables.sheet import NoSuchColumn, Sheet, text_cells
from orbis_ray.errors import InputError

SEPARATORS = "\t;|, "
"""The separators of cells, starting with the one that is least likely to be part of a cell."""
_SPARE_COLUMNS = 4
"""Read beyond the table's width, so that a row with too many cells shows."""
_CELLS_AT_ONCE = 1 << 20
_LONGEST_CELL = 2**31 - 1
_LOOSE_QUOTE = re.compile(r'(?:^|\t) *"(?!(?:[^"\t]|"")*+" *(?:\t|$))')


def separated_text(text: str, source: str, wanted: Wanted, first_line: int = 1) -> Sheet:
    """The table in a file's text."""
    content = text.encode().replace(b"\r\n", b"\n")
    del text
    if content.count(b"\r") > content.count(b"\n"):  # otherwise a lone return is part of a cell
        content = content.replace(b"\r", b"\n")
    lines = _Lines(content, source, first_line)
    tops = {separator: lines.top(separator) for separator in lines.possible_separators()}
    if not any(tops[","][0]):
        raise NoSuchColumn(f"{source} is empty")
    separator = max(tops, key=lambda separator: _fit(tops[separator][0], separator, wanted))
    top, line_of = tops[separator]
    start = find_start(top, wanted)
    width = max(map(len, top[start.row :])) + _SPARE_COLUMNS
    grid = _Reading(lines.starting_at(line_of[start.row]), separator, width, wanted.sample).grid()
    return grid.sheet(start.is_header, wanted)


def _fit(top: list[Row], separator: str, wanted: Wanted) -> tuple[bool, float]:
    """How well a separator suits: whether it gives a header with wanted names, and the share of rows that it parts."""
    if not (widths := widths_of(top)):
        return False, -1
    start = find_start(top, wanted)
    if separator == " ":  # prose has spaces too, but not equally many in each line, and other separators beside them
        width, count = Counter(widths).most_common(1)[0]
        first, last = " ".join(top[start.row]), " ".join(next(filter(None, reversed(top))))
        is_otherwise_parted = re.search(r"[\t;|,]", first) or (not start.names_found and re.search(r"[\t;|]|, ", last))
        share = count / len(widths) if width > 1 and not is_otherwise_parted else 0
    else:
        share = sum(width > 1 for width in widths) / len(widths)
    is_parted = len(top[start.row]) > 1
    if separator == "," and not is_parted:  # one column
        return start.names_found > 0, 0.5
    return start.names_found > 0 and is_parted and share > 0.25, share


@dataclass(frozen=True)
class _Lines:
    """The bytes of some lines, in UTF-8."""

    content: bytes
    source: str
    first: int
    """The number of the first line."""

    @cached_property
    def _starts(self) -> np.ndarray:
        ends = np.flatnonzero(np.frombuffer(self.content, np.uint8) == ord("\n")) + 1
        return np.concatenate([[0], ends, [len(self.content)]])

    def _offset(self, line: int) -> int:
        return int(self._starts[min(line - self.first, len(self._starts) - 1)])

    def between(self, line: int, end: int) -> list[str]:
        """The lines from `line` up to `end`, without their endings."""
        return self.content[self._offset(line) : self._offset(end)].decode().removesuffix("\n").split("\n")

    def starting_at(self, line: int) -> "_Lines":
        """The lines from this one on."""
        return self if line == self.first else _Lines(self.content[self._offset(line) :], self.source, line)

    def possible_separators(self) -> list[str]:
        """The comma, and the other separators that the top of the file has."""
        top = self.content[: self._offset(self.first + TOP_ROWS)]
        return [separator for separator in SEPARATORS if separator == "," or separator.encode() in top]

    def top(self, separator: str) -> tuple[list[Row], list[int]]:
        """The first rows under this separator, and the line of each."""
        from pandas.errors import ParserError

        # A quoted cell may span lines, so a row may have the separators of several.
        lines = self.between(self.first, self.first + TOP_ROWS)
        width = 2 * max(line.count(separator) for line in lines) + _SPARE_COLUMNS
        few = _Lines("\n".join(lines).encode(), self.source, self.first)
        attempts = [(few, True), (self, True), (few, False)]
        if separator == "\t" and len({line.count("\t") for line in lines if line.strip()}) == 1:
            attempts = attempts[2:] if any(map(_LOOSE_QUOTE.search, lines)) else attempts
        for part, quotes in attempts:
            try:
                rows = [row for frame in part.frames(separator, width, quotes, TOP_ROWS) for row in frame.tolist()]
                break
            except ParserError:
                continue
        spans = [1 + "".join(row).count("\n") for row in rows]
        return list(map(trimmed, rows)), np.cumsum([self.first, *spans]).tolist()

    def frames(self, separator: str, width: int, quotes: bool, most_rows: int | None) -> Iterator[np.ndarray]:
        """The rows, empty ones too, some at a time: strings [rows, width]."""
        import pandas as pd

        # With a header of our own, pandas pads and cuts each row to its width.
        header = separator.join(map(str, range(width))).encode() + b"\n"
        options: dict[str, Any] = {"dtype": object, "na_filter": False, "index_col": False, "usecols": range(width)}
        options |= {"skipinitialspace": True, "skip_blank_lines": False, "lineterminator": "\n"}
        with pd.read_csv(
            io.BytesIO(header + self.content),
            sep=separator,
            quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
            nrows=most_rows,
            chunksize=max(TOP_ROWS, _CELLS_AT_ONCE // width),
            low_memory=False,
            **options,
        ) as reader:
            for frame in reader:
                yield frame.to_numpy()


@dataclass(frozen=True)
class _Reading:
    """One table's lines, with the separator that suits them."""

    lines: _Lines
    separator: str
    width: int
    most_rows: int | None

    def grid(self) -> Grid:
        """The cells. A quote encloses a cell, unless the file shows that its writer quoted nothing."""
        is_tabbed = self.separator == "\t"
        try:
            grid, ends = self._parsed(quotes=True)
            spanning = self._spanning(grid, ends)
            for line, end in spanning:
                self._check_quotes(line, end)
        except InputError:
            if is_tabbed and (unquoted := self._unquoted()):
                return unquoted
            raise
        merged = self._merged_rows(grid, ends, spanning)
        # Tab-separated corpora such as GLUE quote nothing, so there a quote is part of the text.
        if (merged or (is_tabbed and self._has_loose_quote(grid, ends))) and (unquoted := self._unquoted()):
            return unquoted
        if not merged:
            return grid
        line, end = merged
        note = (
            f"{self.lines.source}, line {line}: a quote makes one row of the lines up to {end - 1}, though each of "
            "them looks like a row. If they are rows, put quotes around that cell and double the quote inside it."
        )
        return replace(grid, notes=(note,))

    def _parsed(self, quotes: bool, most_rows: int | None = None) -> tuple[Grid, np.ndarray]:
        """The grid, and for each row the line after its last."""
        import pyarrow.compute as pc
        from pandas.errors import ParserError

        most_rows = most_rows or (self.most_rows and self.most_rows + TOP_ROWS)
        chunks: list[list[pa.Array]] = [[] for _ in range(self.width)]
        spans = []
        has_returns = b"\r" in self.lines.content
        may_span = quotes and b'"' in self.lines.content
        try:
            for frame in self.lines.frames(self.separator, self.width, quotes, most_rows):
                spans.append(np.ones(len(frame), np.int64))
                for place, column in enumerate(chunks):
                    cells = pa.array(frame[:, place], pa.large_string())
                    if may_span:
                        spans[-1] += pc.count_substring(cells, "\n").to_numpy()
                    column += text_cells(pc.replace_substring(cells, "\r", "\n") if has_returns else cells).chunks
        except ParserError as error:
            if not (opened := re.search(r"inside string starting at row (\d+)", str(error))):
                raise InputError(f"{self.lines.source} cannot be read as a table ({error})") from None
            rows_above = int(opened[1]) - 1
            raise self._open_quote(self._parsed(True, rows_above)[1][-1] if rows_above else self.lines.first) from None
        span = np.concatenate(spans)
        ends = self.lines.first + np.cumsum(span)
        columns = [pa.chunked_array(column, pa.large_string()) for column in chunks]

        def is_quoted(line: int) -> bool:
            return quotes and self.lines.between(line, line + 1)[0].lstrip().startswith('"')

        return Grid(self.lines.source, columns, ends - span, "line", is_quoted), ends

    def _open_quote(self, line: int) -> InputError:
        return InputError(
            f"{self.lines.source}, line {line}: a cell starts with a quote. Is its closing quote missing?"
        )

    @staticmethod
    def _spanning(grid: Grid, ends: np.ndarray) -> list[tuple[int, int]]:
        """The first line and the end of each row that takes several lines."""
        spans = ends - grid.lines > 1
        return list(zip(grid.lines[spans].tolist(), ends[spans].tolist(), strict=True))

    def _check_quotes(self, line: int, end: int) -> None:
        """A quote left open runs on to the next one, wherever in a cell that stands. pandas lets this pass."""
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        lines = [each.replace("\r", " ") + "\n" for each in self.lines.between(line, end)]
        try:
            list(csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise self._open_quote(line) from None

    def _has_loose_quote(self, grid: Grid, ends: np.ndarray) -> bool:
        """Whether a row of one line has a cell that starts with a quote and is not enclosed by it."""
        if b'"' not in self.lines.content:
            return False
        lines = self.lines.between(self.lines.first, ends[-1])
        single = grid.lines[ends - grid.lines == 1] - self.lines.first
        quoted = (lines[at] for at in single.tolist() if '"' in lines[at])
        # A well-quoted cell may hold a tab, which `_LOOSE_QUOTE` would take for its end.
        return any(_LOOSE_QUOTE.search(re.sub(r'(^|\t)"(?:[^"]|"")*+"(?=\t|$)', r"\1", line)) for line in quoted)

    def _merged_rows(self, grid: Grid, ends: np.ndarray, spanning: list[tuple[int, int]]) -> tuple[int, int] | None:
        """The first of the `spanning` rows whose lines each look like a row of this table."""
        if not spanning:
            return None
        single = [grid.row(at) for at in np.flatnonzero(ends - grid.lines == 1)[:TOP_ROWS].tolist()]
        widths = {len(row) for row in single if len(row) > 1}
        values = [{row[place] for row in single if len(row) > place} for place in range(max(widths, default=0))]
        for line, end in spanning:
            lines = [each for each in self.lines.between(line, end) if each.strip() and not each.startswith("# ")]
            rows = [trimmed(each.split(self.separator)) for each in lines]
            if len(rows) < 2 or not all(len(row) in widths for row in rows):
                continue
            # Prose has commas too, but it has no column, such as the class, that holds a known value in every line.
            columns = zip(zip(*rows, strict=False), values, strict=False)
            if self.separator == "\t" or len(rows) > 5 or any(set(cells) <= known for cells, known in columns):
                return line, end
        return None

    def _unquoted(self) -> Grid | None:
        """The grid in which a quote is a character like any other, if every line is then a row."""
        import pyarrow.compute as pc

        grid = self._parsed(quotes=False)[0]
        widths = grid.widths()[~pc.starts_with(grid.columns[0], "#").to_numpy()]
        if not len(widths):
            return None
        is_cut = widths.max() > 1 and any(
            self.separator not in line and line.strip() and not line.lstrip().startswith("#")
            for line in self.lines.between(self.lines.first, grid.lines[-1] + 1)
        )
        return None if is_cut or widths.max() > len(grid.row(0)) else grid
