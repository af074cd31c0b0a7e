"""Vectors from a table's columns of numbers and categories, or from an array file."""

import io
import re
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from orbis_ray.data.bias_columns import MAYBE_NO_VALUE, NO_VALUE, marks_of
from orbis_ray.data.sheet import Column, Sheet, plain_value
from orbis_ray.data.sheet_files import Wanted, read_sheet
from orbis_ray.data.text import read_bytes, some_of
from orbis_ray.errors import InputError

Encoding = dict[str, Any]
"""How columns become a vector, as JSON: `columns` gives each one's categories, or None if it holds numbers, and
`missing` is the setting `data.missing`."""

_MOST_CATEGORIES = 1000
_NUMBER = re.compile(r"[+-]?((\d+|[1-9]\d{0,2}([, ]\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_FORMULA_ERROR = re.compile(r"#[^\sa-z]+[!?]")
"""What a spreadsheet shows for a formula that failed, in any language: `#DIV/0!`, `#NAME?`, `#WERT!`."""
_MARKS_SWAPPED = str.maketrans(",.", ".,")


def fit_encoding(sheet: Sheet, columns: Sequence[str], trained: np.ndarray, missing: Sequence[str] | None) -> Encoding:
    """Which columns hold numbers, and the categories of the others, by the `trained` rows alone."""
    kinds: dict[str, list[str] | None] = {}
    for name in columns:
        column, blanks = sheet.column(name), _gaps(name, missing or ())
        counts = np.bincount(column.codes[trained], minlength=len(column.values))
        seen = {value: count for value, count in zip(column.values, counts, strict=True) if count}
        known = {value: count for value, count in seen.items() if value.lower() not in blanks}
        numbers = sum(n for value, n in known.items() if any(_readings(value)) or _FORMULA_ERROR.fullmatch(value))
        # A column of numbers with a stray word is a faulty column of numbers, and no column of categories.
        is_numeric = numbers == sum(known.values()) or (numbers > 0.9 * sum(known.values()) and len(known) > 20)
        kinds[name] = None if is_numeric else sorted(value for value in seen if value.lower() not in NO_VALUE)
        if len(kinds[name] or ()) > _MOST_CATEGORIES:
            raise InputError(
                f"data.feature_columns: '{name}' has {len(seen):,} different values that are not numbers, such as "
                f"{next(iter(known))[:40]!r}, and the limit is {_MOST_CATEGORIES:,} categories. Leave the column out."
            )
    return {"columns": kinds, "missing": list(missing or ())}


def _gaps(column: str, missing: Sequence[str]) -> set[str]:
    """The cells that are gaps in a column of numbers. A number is one only if it is listed for the column."""
    meant = [entry for entry in missing if "=" in entry or not _NUMBER.fullmatch(entry)]
    return {*NO_VALUE, *MAYBE_NO_VALUE - {"-1"}, *(mark.lower() for mark in marks_of(column, meant))}


def encoded(sheet: Sheet, encoding: Encoding) -> np.ndarray:
    """float32 [rows, length]. A missing number is NaN; a category is one-hot, and all zeros if training lacks it."""
    parts = []
    for name, categories in encoding["columns"].items():
        column = sheet.column(name, of_numbers=categories is None)
        if categories is None:
            parts.append(_numbers(sheet, name, column, _gaps(name, encoding["missing"]))[column.codes, None])
        else:
            place = {category: position for position, category in enumerate(categories)}
            positions = np.array([place.get(value, -1) for value in column.values])[column.codes]
            parts.append(positions[:, None] == np.arange(len(categories)))
    return np.concatenate(parts, 1, dtype=np.float32)


def encode_table(source: str, encoding: Encoding) -> tuple[np.ndarray, Sheet]:
    """The vectors of a new table's rows, for prediction, and the table."""
    sheet = read_sheet(source, Wanted((), list(encoding["columns"])))
    return encoded(sheet, encoding), sheet


def encoding_note(encoding: Encoding, values: np.ndarray) -> str:
    """The sentence of the plan that counts the numeric columns, their gaps and the categories."""
    categorical = [f"{name} ({len(values):,})" for name, values in encoding["columns"].items() if values is not None]
    numeric = len(encoding["columns"]) - len(categorical)
    gaps = np.isnan(values).sum()
    return f"Features: {numeric:,} numeric columns, with {gaps:,} gaps; categorical: {some_of(categorical) or 'none'}."


def numbers_in(cells: Sequence[str]) -> list[float | None]:
    """The number that each cell of a column stands for, if it is one beyond doubt.

    `1,500` has two readings. It takes the decimal mark of the cells that have just one, as `1.500` does.
    """
    readings = list(map(_readings, cells))
    has_point, has_comma = (any(pair[mark] and not pair[1 - mark] for pair in readings) for mark in (0, 1))
    numbers: list[float | None] = []
    for cell, (with_point, with_comma) in zip(cells, readings, strict=True):
        reading = with_comma if has_comma and not has_point else with_point
        is_doubtful = "," in cell and has_point == has_comma
        numbers.append(float(re.sub("[, ]", "", reading)) if reading and not is_doubtful else None)
    return numbers


def _readings(cell: str) -> tuple[str, str]:
    """The cell as a number with a decimal point, if its own mark is a point and if it is a comma; else ''."""
    cell = cell.replace("−", "-")
    swapped = cell.translate(_MARKS_SWAPPED)
    return cell if _NUMBER.fullmatch(cell) else "", swapped if _NUMBER.fullmatch(swapped) else ""


def _numbers(sheet: Sheet, name: str, column: Column, gaps: set[str]) -> np.ndarray:
    """The number for each of the column's distinct cells."""
    numbers, largest = [], float(np.finfo(np.float32).max)
    for cell, number in zip(column.values, numbers_in(column.values), strict=True):
        if plain_value(cell).lower() in gaps:
            number = np.nan
        elif number is None or abs(number) > largest:
            advice = "Write it with a decimal point and no comma." if "," in cell else "For a gap, see data.missing."
            raise sheet.error(column.first_row(cell), f"{name} is {cell[:40]!r}, in a column of numbers. {advice}")
        numbers.append(number)
    return np.array(numbers, np.float32)


def read_array(source: str) -> np.ndarray:
    """float32 [rows, length] from a .npy file, or from a .npz or .safetensors file that holds one matrix."""
    import safetensors.numpy

    if not source.lower().endswith((".npy", ".npz", ".safetensors")):
        raise InputError(f"data.features: {source} is no .npy, .npz or .safetensors file. Save it with numpy.save.")
    content = read_bytes(source)
    try:
        is_numpy = source.lower().endswith((".npy", ".npz"))
        loaded = np.load(io.BytesIO(content)) if is_numpy else safetensors.numpy.load(content)
        arrays = {"its array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile, safetensors.SafetensorError) as error:
        raise InputError(f"data.features: {source} holds no plain array of numbers ({error})") from None
    matrices = [array for array in arrays.values() if array.ndim == 2 and array.dtype.kind in "fiub" and array.size]
    if len(matrices) != 1:
        found = some_of([f"{name} is {array.dtype} {list(array.shape)}" for name, array in arrays.items()])
        raise InputError(f"data.features: {source} must hold one matrix of numbers, [rows, features], and {found}")
    with np.errstate(over="ignore"):
        values = matrices[0].astype(np.float32, copy=False)
    if np.isinf(values).any():
        raise InputError(f"data.features: row {np.isinf(values).any(1).argmax() + 1} of {source} holds an infinity")
    return values
