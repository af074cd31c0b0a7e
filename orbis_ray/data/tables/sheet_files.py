"""Reading a table as people, Windows, spreadsheets and data libraries save it."""

import csv
import io
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orbis_ray.data.tables.parquet import is_parquet, text_columns
from orbis_ray.data.tables.sheet import TEXT, NoSuchColumn, Sheet, header_key
from orbis_ray.data.text import read_bytes, read_lines
from orbis_ray.errors import InputError

SEPARATORS = "\t;|, "
"""The separators of cells, starting with the one that is least likely to be part of a column's name."""
_WORKBOOKS = (".xlsx", ".xlsm")
_JSON_LINES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *_WORKBOOKS, *_JSON_LINES)
_LINES_ABOVE_HEADER = 100
_ROWS_AT_ONCE = 1024
_LONGEST_CELL = 2**31 - 1
_LOOSE_QUOTE = re.compile(r'(?:^|\t) *"(?!(?:[^"\t]|"")*+" *(?:\t|$))')
_QUOTED_CELL = re.compile(r'(?<![^\n\t;|,])"(?:[^"]|"")*+"?')

_Row = tuple[int, list[str]]
"""A row's line number and its cells."""


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader looks for. The header is the line that has most of their names."""

    needed: Sequence[str]
    """Those that every row fills, if the table has them."""
    optional: Sequence[str] = ()
    free_text: Sequence[str] = ()
    """Those whose cells may well start with #."""
    sample: int | None = None
    """Read only this many rows, and every column of them."""

    @property
    def keys(self) -> set[str]:
        """The names, in the form in which they are compared."""
        return {header_key(name) for name in (*self.needed, *self.optional)}

    def places(self, header: Sequence[str]) -> list[int]:
        """Which of these columns to read."""
        keys = self.keys
        return [place for place, name in enumerate(header) if self.sample or header_key(name) in keys]


def is_separated_text(source: str) -> bool:
    """Whether the file is plain text, as any is whose extension names no other format."""
    return not is_parquet(source) and not source.lower().endswith((*_WORKBOOKS, *_JSON_LINES))


def read_sheet(source: str, wanted: Wanted) -> Sheet:
    """A table from Parquet, JSON Lines, an Excel workbook or separated text, as the file's extension says."""
    if is_parquet(source):
        header, columns, count = text_columns(source, wanted.places, wanted.sample)
        return _with_rows(Sheet(source, header, columns, np.arange(1, count + 1), "row"))
    if source.lower().endswith(_JSON_LINES):
        return _json_lines(source, wanted)
    if source.lower().endswith(_WORKBOOKS):
        return _workbook(source, wanted)
    return separated_text(read_lines(source), source, wanted)


def separated_text(lines: Iterable[str], source: str, wanted: Wanted, first_line: int = 1) -> Sheet:
    """A table from lines of text. Its header fixes the separator."""
    lines = iter(lines)
    top = list(itertools.islice(lines, _LINES_ABOVE_HEADER))
    if not "".join(top).strip():
        raise NoSuchColumn(f"{source} is empty")
    # A cell of several lines holds prose, which may well have more of the wanted words than the header has.
    outside = _QUOTED_CELL.sub(lambda cell: "\n" * cell[0].count("\n") or cell[0], "\n".join(map(str.rstrip, top)))
    split = [re.split(r"[\t;|,]", re.sub('["#]', " ", line).strip()) for line in outside.split("\n")]
    start = _header(split, wanted)[1]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        separator = sniffer.sniff(top[start].strip().replace('"', ""), SEPARATORS).delimiter
    except csv.Error:  # a single column
        separator = ","
    quoted: set[int] = set()
    rows = _split(itertools.chain(top[start:], lines), source, separator, first_line + start, quoted)
    return _sheet(rows, source, wanted, "line", quoted)


def _header(rows: list[list[str]], wanted: Wanted) -> tuple[float, int]:
    """How like a header the likeliest of the first rows is, and its position. Titles and comments may precede it.

    A row of one cell is a title, or else has spaces between its cells.
    """
    keys, likeness, shapes = wanted.keys, [], []
    for row in rows:
        cells = row[0].split() if (is_spaced := len(row) == 1) else row
        # `y` and `a` count for little, since cells often hold such letters.
        names = sum(1 if len(name) > 1 else 0.4 for name in keys.intersection(map(header_key, cells)))
        likeness.append(names * (0.7 if is_spaced else 1))
        shapes.append((is_spaced, len(cells), sum(bool(cell.strip()) for cell in cells)))
    best = max(range(len(rows)), key=lambda at: (likeness[at], not shapes[at][0], min(shapes[at][2], 2)))
    # Cells may spell more such names than their header does, so an earlier row of the same shape comes first.
    alike = (at for at in range(best) if likeness[at] and shapes[at] == shapes[best] and not shapes[at][0])
    return likeness[best], next(alike, best)


def _split(lines: Iterable[str], source: str, separator: str, line: int, quoted: set[int]) -> Iterator[_Row]:
    """The rows. `quoted` gains the lines whose leading # is inside quotes, and so starts no comment."""
    taken: list[str] = []
    quoting: Any = csv.QUOTE_MINIMAL
    if separator == "\t":
        # Tab-separated corpora such as GLUE quote nothing, so there a quote is part of the text.
        lines = list(lines)
        if len({each.count("\t") for each in lines if each.strip()}) == 1 and any(map(_LOOSE_QUOTE.search, lines)):
            quoting = csv.QUOTE_NONE
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))

    def noted() -> Iterator[str]:
        for each in lines:
            taken.append(each)
            yield each

    reader = csv.reader(noted(), delimiter=separator, skipinitialspace=True, quoting=quoting)
    try:
        for cells in reader:
            if len(taken) > 1 or (cells and cells[-1].endswith("\n")):  # a quote left open swallows the rows below it
                list(csv.reader(taken, reader.dialect, strict=True))
            if taken[0].lstrip().startswith('"#'):
                quoted.add(line)
            yield line, cells
            line += len(taken)
            taken.clear()
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: {error}. Is a closing quote missing?") from None


def _workbook(source: str, wanted: Wanted) -> Sheet:
    """The worksheet whose header has most of the wanted names."""
    import openpyxl

    def rows(page: Any) -> Iterator[_Row]:
        page.reset_dimensions()  # some writers state a wrong size
        for number, values in enumerate(page.iter_rows(values_only=True), 1):
            yield number, ["" if value is None else str(value) for value in values]

    headers = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles
            book = openpyxl.load_workbook(io.BytesIO(read_bytes(source)), read_only=True, data_only=True)
            for page in book.worksheets:
                top = [cells for _, cells in itertools.islice(rows(page), _LINES_ABOVE_HEADER)]
                if any(map(any, top)):
                    headers[page.title] = _header(top, wanted)
            if not headers:
                raise NoSuchColumn(f"{source} is empty")
            most = max(found for found, _ in headers.values())
            title, *others = (title for title, (found, _) in headers.items() if found == most)
            if others and most:
                raise InputError(f"{source}: the worksheets '{title}' and '{others[0]}' both hold a table. Keep one.")
            return _sheet(itertools.islice(rows(book[title]), headers[title][1], None), source, wanted, "row", ())
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InputError(f"{source} is not a whole Excel workbook ({error})") from None


def _json_lines(source: str, wanted: Wanted) -> Sheet:
    """An object on each line. Numbers keep their spelling, and a key that a line lacks is an empty cell."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    filled = ((number, line) for number, line in enumerate(read_lines(source), 1) if line.strip())
    cells: dict[str, list[str] | None] = {}
    numbers: list[int] = []
    for number, line in itertools.islice(filled, wanted.sample):
        try:
            row = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source}, line {number}: this is not JSON ({getattr(error, 'msg', error)})") from None
        if not isinstance(row, dict):
            raise InputError(f"{source}, line {number}: each line must be one JSON object")
        if not row.keys() <= cells.keys():
            cells |= {name: [""] * len(numbers) if wanted.places([name]) else None for name in row if name not in cells}
        for name, column in cells.items():
            if isinstance(value := row.get(name), list | dict):
                cells[name] = None
            elif column is not None:
                column.append("" if value is None else str(value))
        numbers.append(number)
    try:
        columns = [None if column is None else _as_text(column) for column in cells.values()]
    except UnicodeError as error:
        raise InputError(f"{source} holds an escape that is no character ({error})") from None
    return _with_rows(Sheet(source, list(cells), columns, np.array(numbers, np.int64)))


def _sheet(rows: Iterator[_Row], source: str, wanted: Wanted, line_word: str, quoted: Iterable[int]) -> Sheet:
    """The wanted columns of `rows`, of which the first is the header."""
    header = [name.strip() for name in next(rows)[1]]
    while header and not header_key(header[-1]):
        header.pop()
    if not header:
        raise NoSuchColumn(f"{source} has no header")
    parts: dict[int, list[np.ndarray]] = {place: [] for place in wanted.places(header)}
    numbers: list[int] = []
    marked: list[int] = []
    body = itertools.islice(_body(rows, header, wanted, f"{source}, {line_word}", quoted, marked), wanted.sample)
    while some := list(itertools.islice(body, _ROWS_AT_ONCE)):
        numbers += [line for line, _ in some]
        for place, part in parts.items():
            part.append(_as_text([cells[place] for _, cells in some]))
    if line_word == "line" and not wanted.sample and 0 < len(marked) < len(numbers):
        raise InputError(
            f"{source}, line {marked[0]}: it starts with #, as a comment does, yet has the cells of a row. "
            "Delete the line or, if it is data, put quotes around its first cell."
        )
    columns = [np.concatenate(parts.pop(place)) if parts.get(place) else None for place in range(len(header))]
    return _with_rows(Sheet(source, header, columns, np.array(numbers, np.int64), line_word))


def _body(
    rows: Iterator[_Row], header: list[str], wanted: Wanted, where: str, quoted: Iterable[int], marked: list[int]
) -> Iterator[_Row]:
    """The rows at the header's width, without empty ones, comments, and the repeated headers of joined files.

    `marked` gains the lines that start with # and yet are whole rows.
    """
    width, keys = len(header), list(map(header_key, header))
    needed = [keys.index(key) for key in map(header_key, wanted.needed) if key in keys]
    starts_with_text = keys[0] in map(header_key, wanted.free_text)
    # Without the names that it needs, this is the wrong table, and its caller has the better message.
    is_lenient = bool(wanted.sample) and not needed
    for line, cells in rows:
        if not "".join(cells).strip():
            continue
        count, overflows = len(cells), bool("".join(cells[width:]).strip())
        cells += [""] * (width - count)
        is_hashtag = starts_with_text and count > 1 and not cells[0].lstrip().startswith("# ")
        if cells[0].lstrip().startswith("#") and line not in quoted and not is_hashtag:
            if overflows or not all(cells[place].strip() for place in needed) or not "".join(cells[1:]).strip():
                continue
            if not starts_with_text:
                marked.append(line)
        if overflows and not is_lenient:
            problem = f"it has {count} cells and the header has {width}"
            raise InputError(f"{where} {line}: {problem}. Put quotes around a cell that holds the separator.")
        if cells[width - 1].strip() != header[-1] or list(map(header_key, cells[:width])) != keys:
            yield line, cells


def _as_text(cells: list[str]) -> np.ndarray:
    return np.array([cell.strip() for cell in cells], TEXT)


def _with_rows(sheet: Sheet) -> Sheet:
    if not len(sheet):
        raise InputError(f"{sheet.source} has no rows below its header")
    return sheet
