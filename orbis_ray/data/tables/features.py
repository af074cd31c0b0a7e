"""Vectors from a table's columns of numbers and categories, or from an array file."""

import io
import re
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from orbis_ray.data.tables.bias_columns import MAYBE_NO_VALUE, NO_VALUE, marks_of
from orbis_ray.data.tables.numbers import looks_numeric, numbers_in
from orbis_ray.data.tables.sheet import Sheet, plain_value
from orbis_ray.data.tables.sheet_files import Wanted, read_sheet
from orbis_ray.data.text import read_bytes, some_of
from orbis_ray.errors import InputError

Encoding = dict[str, Any]
"""How columns become a vector, as JSON: `columns` gives each one's categories, or None if it holds numbers, and
`missing` is the setting `data.missing`."""

_MOST_CATEGORIES = 1000
_FORMULA_ERROR = re.compile(r"#[^\sa-z]+[!?]")
"""What a spreadsheet shows for a formula that failed, in any language: `#DIV/0!`, `#NAME?`, `#WERT!`."""


def fit_encoding(sheet: Sheet, columns: Sequence[str], trained: np.ndarray, missing: Sequence[str] | None) -> Encoding:
    """Which columns hold numbers, and the categories of the others, by the `trained` rows alone."""
    kinds = {
        name: None if _is_numeric(sheet, name, trained, missing or ()) else _categories(sheet, name, trained)
        for name in columns
    }
    return {"columns": kinds, "missing": list(missing or ())}


def _is_numeric(sheet: Sheet, name: str, trained: np.ndarray, missing: Sequence[str]) -> bool:
    """A column of numbers with a stray word is a faulty column of numbers, and no column of categories."""
    known = trained[~_is_gap(sheet, name, missing)[trained]]
    is_text = sheet.numbers(name).of_words(_is_text, bool)[known]
    return not is_text.any() or (is_text.mean() < 0.1 and len(np.unique(sheet.column(name).codes[known])) > 20)


def _is_text(word: str) -> bool:
    return not (looks_numeric(word) or _FORMULA_ERROR.fullmatch(word))


def _categories(sheet: Sheet, name: str, trained: np.ndarray) -> list[str]:
    column = sheet.column(name)
    seen = [column.values[code] for code in np.unique(column.codes[trained])]
    if len(categories := sorted(value for value in seen if value.lower() not in NO_VALUE)) > _MOST_CATEGORIES:
        raise InputError(
            f"data.feature_columns: '{name}' has {len(seen):,} different values that are not numbers, such as "
            f"{categories[-1][:40]!r}, and the limit is {_MOST_CATEGORIES:,} categories. Leave the column out."
        )
    return categories


def _is_gap(sheet: Sheet, name: str, missing: Sequence[str]) -> np.ndarray:
    """Which rows are gaps, in a column of numbers. A number is one only if it is listed for the column."""
    meant = [entry for entry in missing if "=" in entry or not looks_numeric(entry)]
    gaps = {*NO_VALUE, *MAYBE_NO_VALUE - {"-1"}, *(mark.lower() for mark in marks_of(name, meant))}
    numbers = sheet.numbers(name)
    listed = numbers_in(list(gaps), numbers.decimal_mark)
    return np.isin(numbers.values, listed) | numbers.of_words(lambda word: plain_value(word).lower() in gaps, bool)


def encoded(sheet: Sheet, encoding: Encoding) -> np.ndarray:
    """float32 [rows, length]. A missing number is NaN; a category is one-hot, and all zeros if training lacks it."""
    parts = []
    for name, categories in encoding["columns"].items():
        if categories is None:
            parts.append(_numbers(sheet, name, encoding["missing"])[:, None])
        else:
            column = sheet.column(name)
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


def _numbers(sheet: Sheet, name: str, missing: Sequence[str]) -> np.ndarray:
    """float32 [rows], with NaN for a gap."""
    values, is_gap = sheet.numbers(name).values, _is_gap(sheet, name, missing)
    for row in np.flatnonzero(~(is_gap | (np.abs(values) <= np.finfo(np.float32).max)))[:1]:
        cell = sheet.cells(name)[row]
        advice = "Write it with a decimal point and no comma." if "," in cell else "For a gap, see data.missing."
        raise sheet.error(row, f"{name} is {cell[:40]!r}, in a column of numbers. {advice}")
    return np.where(is_gap, np.nan, values).astype(np.float32)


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
