"""Vectors from a table's columns of numbers and categories, by an encoding that is decided once and stored."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from orbis_ray.data.packed.one_hot import OneHotRows
from orbis_ray.data.tables.cells import CURRENCIES, NO_VALUE, Categories
from orbis_ray.data.tables.judgement import MOST_CATEGORIES
from orbis_ray.data.tables.profiles import Profile, gaps_in
from orbis_ray.data.tables.sheet import Column, Sheet
from orbis_ray.data.text import some_of
from orbis_ray.errors import InputError

Encoding = dict[str, Any]
"""How a table's rows become inputs, as JSON. A table of features has the first two entries, and the others if needed.

- `columns`: the categories of each column, or None if it holds numbers.
- `missing`: the setting `data.missing`.
- `decimal_marks`: that of each column whose numbers show one.
- `dotted`: for each column that has a point between thousands, what its numbers are like.
- `lengths`: that of each column of vectors.
- `centres`: what is taken from a number, by its name in `vector_names`, before it is cast to float32.
- `blanks`: the category, such as `None`, that a data frame's NaN most likely stood for in a column.
- `header`: the setting `data.columns`.
- `text_columns`, for a table of texts.
"""

_LARGEST_OFFSET = 1e4
"""In standard deviations. Further from 0, float32 would keep fewer than three digits of a column's spread."""
_READ_AS_NAN = ("NA", "None")
"""The categories that pandas takes for gaps, and we do not."""


def fit_encoding(sheet: Sheet, columns: Sequence[str], trained: np.ndarray, missing: Sequence[str]) -> Encoding:
    """What each column holds, by the `trained` rows alone."""
    kinds: dict[str, list[str] | None] = dict.fromkeys(columns)
    extras: dict[str, dict[str, Any]] = defaultdict(dict)
    for name in columns:
        if sheet.holds_vectors(name):
            vectors = sheet.vectors(name)[trained]
            extras["lengths"][name] = vectors.shape[1]
            extras["centres"] |= centres_of(vectors, _parts_of(name, vectors.shape[1]))
        elif (profile := Profile(sheet, name, trained, missing)).is_numeric:
            _refuse_several_currencies(sheet, name)
            extras["centres"] |= centres_of(profile.numbers[:, None], [name])
            if mark := sheet.numbers(name).decimal_mark:
                extras["decimal_marks"][name] = mark
            if mark == "," and (sizes := _dotted_sizes(sheet.text(name).take(trained).to_pylist(), profile.numbers)):
                extras["dotted"][name] = sizes
        else:
            column = sheet.column(name)
            counts = dict(
                zip(column.values, np.bincount(column.codes[trained], minlength=len(column.values)), strict=True)
            )
            kinds[name] = _categories(name, [value for value, count in counts.items() if count])
            blank = max(
                (value for value in counts if value.lower() in NO_VALUE or value in _READ_AS_NAN),
                key=counts.__getitem__,
                default="",
            )
            if blank in _READ_AS_NAN and counts[blank]:
                extras["blanks"][name] = blank
    return {"columns": kinds, "missing": list(missing)} | {key: value for key, value in extras.items() if value}


def _dotted_sizes(cells: Sequence[str], numbers: np.ndarray) -> dict[str, Any]:
    """What tells an exported model whether the 400.0 of a data frame was `400.000`. Empty if no cell has a point."""
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    if not len(sizes) or not any("." in cell for cell in cells):
        return {}
    least, median, most = np.quantile(sizes, [0, 0.5, 1]).tolist()
    return {"least": least, "median": median, "most": most, "are_whole": not (sizes % 1).any()}


def _refuse_several_currencies(sheet: Sheet, name: str) -> None:
    import pyarrow.compute as pc

    amounts = sheet.text(name).filter(pc.match_substring_regex(sheet.text(name), f"[{CURRENCIES}]"))
    signs = [sign for sign in CURRENCIES if pc.any(pc.match_substring(amounts, sign)).as_py()]
    if len(signs) > 1:
        raise InputError(f"{sheet.source}: {name} has amounts in {' and '.join(signs)}. Convert them to one currency.")


def centres_of(values: np.ndarray, names: Sequence[str]) -> dict[str, float]:
    """The medians of those columns of a matrix that lie too far from 0 for float32, as times and readings may."""
    if values.dtype == np.float32:
        return {}
    centres = {}
    for name, column in zip(names, values.T, strict=True):
        known = column[np.isfinite(column)].astype(np.float64)
        if len(known) and known.min() < known.max() and abs(known.mean()) > _LARGEST_OFFSET * known.std():
            centres[name] = float(np.median(known))
    return centres


def _categories(name: str, seen: Sequence[str]) -> list[str]:
    categories = sorted(value for value in seen if value.lower() not in NO_VALUE)
    if len(categories) > MOST_CATEGORIES:
        raise InputError(
            f"data.feature_columns: '{name}' has {len(seen):,} different values that are not numbers, such as "
            f"{categories[-1][:40]!r}, and the limit is {MOST_CATEGORIES:,} categories. Leave the column out."
        )
    return categories


def _parts_of(name: str, length: int) -> list[str]:
    return [f"{name}[{place}]" for place in range(length)]


def vector_names(encoding: Encoding) -> list[str]:
    """The name of each number of a vector: `age`, `job=cook` or `embedding[3]`."""
    names = []
    for name, categories in encoding["columns"].items():
        if categories is not None:
            names += [f"{name}={category}" for category in categories]
        elif name in encoding.get("lengths", {}):
            names += _parts_of(name, encoding["lengths"][name])
        else:
            names.append(name)
    return names


def encoded(sheet: Sheet, encoding: Encoding, rows: np.ndarray) -> OneHotRows:
    """The vectors of `rows`. A missing number is NaN; a category is one-hot, and all zeros if training lacks it."""
    parts, widths, centres = [], [], encoding.get("centres", {})
    for name, categories in encoding["columns"].items():
        if categories is not None:
            column, known = Column.of_arrow(sheet.text(name)), Categories(categories)
            parts.append(np.array(list(map(known.place, column.values)), np.float32)[column.codes[rows], None])
            widths.append(len(categories))
        elif length := encoding.get("lengths", {}).get(name):
            values = _vectors(sheet, name, length)[rows]
            parts.append((values - [centres.get(part, 0) for part in _parts_of(name, length)]).astype(np.float32))
            widths += [-1] * length
        else:
            numbers = numbers_of(sheet, name, encoding["missing"], encoding.get("decimal_marks", {}).get(name), rows)
            parts.append((numbers - centres.get(name, 0)).astype(np.float32)[:, None])
            widths.append(-1)
    return OneHotRows(np.concatenate(parts, 1), widths)


def _vectors(sheet: Sheet, name: str, length: int) -> np.ndarray:
    values = sheet.vectors(name)
    if values.shape[1] != length:
        raise InputError(
            f"{sheet.source}: {name} has vectors of length {values.shape[1]}, and the model takes {length}"
        )
    if (is_infinite := (np.abs(values) > np.finfo(np.float32).max).any(1)).any():
        raise sheet.error(int(is_infinite.argmax()), f"{name} holds an infinity")
    return values


def numbers_of(sheet: Sheet, name: str, missing: Sequence[str], usual_mark: str | None, rows: np.ndarray) -> np.ndarray:
    """float64 [rows], with NaN for a gap. Any other cell that is no number is refused."""
    values, is_gap = sheet.numbers(name, usual_mark).values[rows], gaps_in(sheet, name, missing, usual_mark)[rows]
    is_wrong = ~(is_gap | (np.abs(values) <= np.finfo(np.float32).max))
    if is_wrong.any():
        row = int(rows[is_wrong].min())
        cell = sheet.text(name)[row].as_py()[:40]
        advice = f"If it means 'not known', set data.missing: [{f'{name}={cell}'!r}]."
        if "," in cell:
            advice = "Write it with a decimal point and no comma."
        raise sheet.error(row, f"{name} is {cell!r}, in a column of numbers. {advice}")
    return np.where(is_gap, np.nan, values)


def encoding_note(encoding: Encoding, gaps: int) -> str:
    """The sentence of the plan that counts the numeric columns, their gaps and the categories."""
    categorical = [f"{name} ({len(values):,})" for name, values in encoding["columns"].items() if values is not None]
    numeric = len(encoding["columns"]) - len(categorical)
    return f"Features: {numeric:,} numeric columns, with {gaps:,} gaps; categorical: {some_of(categorical) or 'none'}."
