"""The class of each row of a table."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from orbis_ray.data.names import ordered, positions
from orbis_ray.data.tables.cells import NO_VALUE, UNLABELLED, plain_value, tidy
from orbis_ray.data.tables.sheet import Column, Sheet
from orbis_ray.data.text import some_of
from orbis_ray.errors import InputError

Renames = Mapping[str, str | None]
"""The setting `data.labels`: the class of a label as it is written, or None to leave its rows out."""


def label_column(sheet: Sheet, columns: Sequence[str], renames: Renames) -> Column:
    """The label of each of the sheet's rows. It is UNLABELLED for a row that is to be left out."""

    def meant(cell: str) -> str:
        for spelling in (tidy(cell), plain_value(cell)):
            if spelling in renames:
                return renames[spelling] or UNLABELLED
        return plain_value(cell)

    if len(columns) == 1:
        return Column.of_arrow(sheet.text(columns[0])).mapped(meant)
    flags = np.stack([sheet.codes(name, {"": 0, "0": 0, "1": 1}) for name in columns], 1)
    names = [renames.get(name, name) or UNLABELLED for name in columns]
    return Column([*names, ""], np.where(flags.sum(1) == 1, flags.argmax(1), len(columns))).mapped(str)


def without_full_stops(labels: Column, trained: Sequence[str], kept: Renames) -> tuple[Column, list[str]]:
    """Match a held-out label such as `>50K.` to training's `>50K`, with a note if there are any."""
    known = {*trained, *kept.values()}
    matched = [value for value in labels.values if value not in known and value.removesuffix(".") in trained]
    if not matched:
        return labels, []
    note = f"Labels that training has without their full stop are taken for those: {some_of(list(map(repr, matched)))}."
    return labels.mapped(lambda value: value.removesuffix(".") if value in matched else value), [note]


def classes_of(
    sheet: Sheet, columns: Sequence[str], labels: Column, rows: np.ndarray, renames: Renames
) -> tuple[list[str], np.ndarray]:
    """The classes, and the position among them of each of `rows`."""
    present, firsts, label = np.unique(labels.codes[rows], return_index=True, return_inverse=True)
    names = [labels.values[code] for code in present]
    chosen = set(filter(None, renames.values()))
    for name, first in zip(names, firsts, strict=True):
        if name.lower() in NO_VALUE and name not in chosen:
            raise _no_class(sheet, columns, rows[first], name)
    classes = ordered(names, f"{sheet.source}: the {columns[0]} values", chosen)
    return classes, positions(names, classes)[label]


def _no_class(sheet: Sheet, columns: Sequence[str], row: int, name: str) -> InputError:
    if len(columns) == 1:
        advice = f"To leave such rows out: data.labels: {{{name!r}: null}}"
        return sheet.error(row, f"{columns[0]} is {repr(name) if name else 'empty'}. {advice}")
    count = sum(plain_value(sheet.text(column)[row].as_py()) == "1" for column in columns)
    return sheet.error(
        row,
        f"{count} of the columns {some_of(columns)} hold a 1, where classes would have exactly one. "
        "Name the column of classes with data.label_column.",
    )


def no_label_marks(classes: Sequence[str], label: np.ndarray) -> list[str]:
    """The classes that seem to mean "no label": a rare `-` or `?`, or a rare -1 beside the classes 0, 1, 2 and on."""
    counts = dict(zip(classes, np.bincount(label, minlength=len(classes)).tolist(), strict=True))
    marks = []
    for mark in counts.keys() & {"-", "?", "-1"}:
        others = [name for name in classes if name != mark]
        if mark == "-1":
            is_odd = len(others) > 2 and "0" in others and all(re.fullmatch(r"\d+", name) for name in others)
        else:
            is_odd = len(others) > 1 and "+" not in others
        if is_odd and counts[mark] < min(counts[name] for name in others) / 2:
            marks.append(mark)
    return sorted(marks)
