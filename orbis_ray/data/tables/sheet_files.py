"""Reading a table with the library for its format: pandas, pyarrow, openpyxl or json."""

import io
import itertools
import json
import re
import warnings
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa

from orbis_ray.data.tables.grid import TOP_ROWS, Grid, Row, Wanted, find_start, trimmed
from orbis_ray.data.tables.parquet import is_parquet, parquet_sheet
from orbis_ray.data.tables.separated import separated_text
from orbis_ray.data.tables.sheet import Cells, NoSuchColumn, Sheet, text_cells
from orbis_ray.data.text import read_bytes, read_lines, read_text
from orbis_ray.errors import InputError

_WORKBOOKS = (".xlsx", ".xlsm")
_JSON_LINES = (".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *_WORKBOOKS, *_JSON_LINES)
_OTHER_FORMATS = {
    ".arff": "ARFF",
    ".feather": "Feather",
    ".arrow": "Arrow",
    ".orc": "ORC",
    ".avro": "Avro",
    ".h5": "HDF5",
    ".hdf5": "HDF5",
    ".pkl": "pickle",
    ".pickle": "pickle",
    ".sav": "SPSS",
    ".dta": "Stata",
    ".sas7bdat": "SAS",
    ".rds": "R",
    ".rdata": "R",
    ".mat": "MATLAB",
    ".sqlite": "SQLite",
    ".db": "SQLite",
    ".xml": "XML",
}
_OTHER_TEXT_FORMATS = {
    "fastText": re.compile(r"__label__\S+ "),
    "ARFF": re.compile(r"(?:\s*%.*\n)*\s*@relation\s", re.IGNORECASE),
    "LIBSVM": re.compile(r"[+-]?[\d.]+(?: +\d+:[\d.eE+-]+)+ *\r?\n"),
}


def _suffix(source: str) -> str:
    """The extension that gives the format, which may be followed by that of gzip."""
    return "." + source.lower().removesuffix(".gz").rpartition(".")[2]


def is_table(name: str) -> bool:
    """Whether a file's extension leaves no doubt that it is a table."""
    return _suffix(name) in _TABLE_SUFFIXES


def is_separated_text(source: str) -> bool:
    """Whether the file is plain text, as any is whose extension names no other format."""
    return _suffix(source) not in (".parquet", ".json", *_WORKBOOKS, *_JSON_LINES)


def read_sheet(source: str, wanted: Wanted) -> Sheet:
    """A table from Parquet, JSON Lines, an Excel workbook or separated text, as the file's extension says."""
    suffix = _suffix(source)
    if suffix in _OTHER_FORMATS:
        raise _not_read(source, _OTHER_FORMATS[suffix])
    if is_parquet(source):
        sheet = parquet_sheet(source, wanted.sample)
    elif suffix in (".json", *_JSON_LINES):
        sheet = _json_lines(source, wanted.sample)
    elif suffix in _WORKBOOKS:
        sheet = _workbook(source, wanted)
    else:
        sheet = separated_text(_separated(source), source, wanted)
    if not len(sheet):
        raise InputError(f"{source} has no rows below its header")
    return sheet


def _not_read(source: str, kind: str) -> InputError:
    return InputError(f"{source} is in the {kind} format, which is not read. Save it as CSV, Parquet or JSON Lines.")


def _separated(source: str) -> str:
    text = read_text(source)
    for kind, start in _OTHER_TEXT_FORMATS.items():
        if start.match(text):
            raise _not_read(source, kind)
    return text


def _workbook(source: str, wanted: Wanted) -> Sheet:
    """The worksheet whose header has most of the wanted names."""
    import openpyxl

    def rows(page: Any, count: int | None) -> list[Row]:
        page.reset_dimensions()  # some writers state a wrong size
        found = itertools.islice(page.iter_rows(values_only=True), count)
        return [trimmed(["" if value is None else str(value) for value in values]) for values in found]

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles
            book = openpyxl.load_workbook(io.BytesIO(read_bytes(source)), read_only=True, data_only=True)
            tops = {page.title: rows(page, TOP_ROWS) for page in book.worksheets}
            starts = {title: find_start(top, wanted) for title, top in tops.items() if any(top)}
            if not starts:
                raise NoSuchColumn(f"{source} is empty")
            most = max(start.names_found for start in starts.values())
            title, *others = (title for title, start in starts.items() if start.names_found == most)
            if others and most:
                raise InputError(f"{source}: the worksheets '{title}' and '{others[0]}' both hold a table. Keep one.")
            start = starts[title]
            body = rows(book[title], wanted.sample and wanted.sample + TOP_ROWS)[start.row :]
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InputError(f"{source} is not a whole Excel workbook ({error})") from None
    columns = list(map(text_cells, itertools.zip_longest(*body, fillvalue="")))
    return Grid(source, columns, np.arange(len(body)) + start.row + 1, "row").sheet(start.is_header, wanted)


def _json_lines(source: str, most_rows: int | None) -> Sheet:
    """An object on each line. Numbers keep their spelling, and a key that a line lacks is an empty cell."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    filled = ((number, line) for number, line in enumerate(read_lines(source), 1) if line.strip())
    cells: dict[str, list[Any]] = {}
    numbers: list[int] = []
    for number, line in itertools.islice(filled, most_rows):
        if not numbers and (line.lstrip().startswith("[") or line.strip() == "{"):
            raise InputError(
                f"{source} is one JSON document, which is not read. JSON Lines has an object on each line."
            )
        try:
            row = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source}, line {number}: this is not JSON ({getattr(error, 'msg', error)})") from None
        if not isinstance(row, dict):
            raise InputError(f"{source}, line {number}: each line must be one JSON object")
        if not row.keys() <= cells.keys():
            cells |= {name: [None] * len(numbers) for name in row if name not in cells}
        for name, column in cells.items():
            column.append(row.get(name))
        numbers.append(number)
    try:
        return Sheet(source, list(cells), list(map(_json_column, cells.values())), np.array(numbers, np.int64))
    except UnicodeError as error:
        raise InputError(f"{source} holds an escape that is no character ({error})") from None


def _json_column(values: list[Any]) -> Cells | None:
    if not any(isinstance(value, list | dict) for value in values):
        return text_cells(["" if value is None else str(value) for value in values])
    try:
        return pa.chunked_array([values], pa.large_list(pa.string())).cast(pa.large_list(pa.float64()))
    except pa.ArrowException:  # objects, or lists of words
        return None
