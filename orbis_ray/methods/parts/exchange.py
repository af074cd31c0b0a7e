"""The files through which a command gets its data and gives its predictions."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from orbis_ray.data.manifest import UNKNOWN
from orbis_ray.data.tables.grid import Wanted
from orbis_ray.data.tables.sheet_files import read_sheet
from orbis_ray.errors import InputError
from orbis_ray.evaluation.prediction_files import prediction_columns, read_predictions
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.training.estimator import Examples

_OUR_COLUMNS = ("id", "label", "bias", "weight")
Columns = dict[str, Sequence[Any]]


def write_data(
    folder: Path,
    train: Examples,
    val: Examples | None,
    tests: Sequence[Any],
    classes: list[str],
    columns: list[str],
) -> list[range]:
    """Write `train.csv`, `val.csv` and `test.csv`. Returns the ids of validation, if any, and of each test split.

    An id is a running number, so it says nothing of the input. All test splits share one file.
    """
    folder.mkdir()
    all_inputs = [train.inputs, *([val.inputs] if val else []), *tests]
    starts = np.cumsum([0, *map(len, all_inputs)]).tolist()
    ids = [range(start, start + len(inputs)) for start, inputs in zip(starts, all_inputs, strict=False)]
    tables = [_input_columns(folder, *pair, columns) for pair in zip(all_inputs, ids, strict=True)]
    training = tables.pop(0) | _label_columns(train, classes)
    validation = tables.pop(0) | _label_columns(val, classes) if val else dict.fromkeys(training, ())
    for name, parts in (("train", [training]), ("val", [validation]), ("test", tables)):
        with open(folder / f"{name}.csv", "w", newline="", encoding="utf-8", errors="replace") as file:
            writer = csv.writer(file)
            writer.writerow(parts[0])
            for part in parts:
                writer.writerows(zip(*part.values(), strict=True))
    return ids[1:]


def _input_columns(folder: Path, inputs: Any, ids: range, names: list[str]) -> Columns:
    if isinstance(inputs, np.ndarray):
        # As short as reads back to the same float32. A missing value is an empty cell.
        cells = [np.where(np.isnan(column), "", column.astype(str)) for column in inputs.T]
        return {"id": ids, **dict(zip(_headers(names), map(np.ndarray.tolist, cells), strict=True))}
    if isinstance(inputs, list):
        if isinstance(inputs[0], str):
            return {"id": ids, "text": inputs}
        return {"id": ids, "text": [pair[0] for pair in inputs], "second_text": [pair[1] for pair in inputs]}
    (folder / "images").mkdir(exist_ok=True)
    paths = [folder / "images" / f"{number}.png" for number in ids]
    for row, path in enumerate(paths):
        pixels = inputs[row].mul(255).round().byte().permute(1, 2, 0).numpy()
        Image.fromarray(pixels).save(path, compress_level=0)
    return {"id": ids, "path": paths}


def _headers(names: list[str]) -> list[str]:
    """A header for each input column. One whose name is ours, or is taken, gets `input_` before it."""
    headers: dict[str, None] = {}
    taken = {*_OUR_COLUMNS, *names}
    for name in names:
        if name in _OUR_COLUMNS or name in headers:
            while name in taken:
                name = f"input_{name}"
            taken.add(name)
        headers[name] = None
    return list(headers)


def _label_columns(examples: Examples, classes: list[str]) -> Columns:
    columns: Columns = {"label": [classes[label] for label in examples.labels.tolist()]}
    if examples.bias is not None:
        columns["bias"] = ["" if value == UNKNOWN else value for value in examples.bias.tolist()]
        columns["weight"] = examples.weights.tolist()
    return columns


def read_answers(path: Path, asked: Sequence[range], classes: list[str]) -> list[Predictions]:
    """The predictions for each range of ids. The file may have them in any order, and the training rows too."""
    if not path.is_file():
        raise InputError(f"it exited without writing {path}.")
    sheet = read_sheet(str(path), Wanted(["id"], prediction_columns(classes)))
    row_of: dict[int, int] = {}
    for row, text in enumerate(sheet.cells("id")):
        if not (digits := text.removesuffix(".0")).isdecimal() or int(digits) >= asked[-1].stop:
            raise sheet.error(row, f"no input has the id '{text[:40]}'.")
        if row_of.setdefault(int(digits), row) != row:
            raise sheet.error(row, f"the id {digits} occurs twice.")
    wanted = [number for ids in asked for number in ids]
    if missing := [number for number in wanted if number not in row_of]:
        raise InputError(
            f"{path} lacks {len(missing):,} of the {len(wanted):,} ids in val.csv and test.csv, such as {missing[0]}."
        )
    return [read_predictions(sheet, [row_of[number] for number in ids], classes) for ids in asked]
