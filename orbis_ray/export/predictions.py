"""An exported model's predictions for image files, or for the rows of tables, text files and arrays."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import torch

from orbis_ray.data.images.listing import holds_image, is_litter
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.data.tables.arrays import read_array
from orbis_ray.data.tables.new_rows import read_inputs
from orbis_ray.data.text import read_lines
from orbis_ray.errors import InputError
from orbis_ray.export.folder import opened
from orbis_ray.store import files

_PIXELS_PER_BATCH = 1 << 20
_LARGEST_BATCH = 256

_Batch = tuple[list[dict[str, Any]], torch.Tensor, Sequence[str | None]]
"""The columns that name each input, the inputs as the model takes them, and why any of them could not be read."""


def predictions(folder: str, given: Sequence[str], device: str = "cpu") -> Iterator[dict[str, Any]]:
    """One row per input in the `given` files, all with the same columns. An unreadable image's `error` says why."""
    with opened(folder) as code:
        batches = _image_batches if code.CONFIG.get("inputs", "image") == "image" else _row_batches
        model = code.load().to(device)
        for names, batch, errors in batches(code, given):
            columns = code.predict(model, batch.to(device))
            for at, (name, error) in enumerate(zip(names, errors, strict=True)):
                last = {"id": name.pop("id")} if "id" in name else {}
                predicted = {column: None if error else values[at] for column, values in columns.items()}
                yield {**name, **predicted, "error": error, **last}


def image_locations(given: Sequence[str]) -> list[tuple[str, str]]:
    """Each image as it should be shown, starting as the user typed it, and its location."""
    found = []
    for text in given:
        location = files.absolute(text)
        if files.is_folder(location):
            inside = [file.location for file in files.walk(location, is_litter) if holds_image(file)]
            if not inside:
                raise InputError(f"there is no image in {text}")
            found += [(text.rstrip("/") + each.removeprefix(location), each) for each in inside]
        elif files.stat(location):
            found.append((text, location))
        else:
            raise InputError(f"there is no file or folder {text}")
    return found


def _image_batches(code: SimpleNamespace, given: Sequence[str]) -> Iterator[_Batch]:
    images, side = image_locations(given), code.CONFIG["preprocessing"]["size"]
    size, blank = max(1, min(_LARGEST_BATCH, _PIXELS_PER_BATCH // side**2)), torch.zeros(1, 3, side, side)

    def prepared(location: str) -> tuple[torch.Tensor, str | None]:
        try:
            return code.preprocess([files.read(location)]), None
        except (OSError, UnicodeError, code.UnreadableImage) as error:
            return blank, str(error)

    with ThreadPoolExecutor(torch.get_num_threads()) as decoders:
        for start in range(0, len(images), size):
            names, locations = zip(*images[start : start + size], strict=True)
            batch, errors = zip(*decoders.map(prepared, locations), strict=True)
            yield [{"path": name} for name in names], torch.cat(batch), errors


def _row_batches(code: SimpleNamespace, given: Sequence[str]) -> Iterator[_Batch]:
    read = {path: _rows(code.CONFIG, path) for path in given}  # so that a bad file is refused before any long work
    for path, (rows, ids) in read.items():
        for start in range(0, len(rows), _LARGEST_BATCH):
            batch = code.preprocess(rows[start : start + _LARGEST_BATCH])
            names = [{"path": path, "row": row + 1, "id": ids[row]} for row in range(start, start + len(batch))]
            yield names, batch, [None] * len(batch)


def _rows(config: dict[str, Any], path: str) -> tuple[Any, list[str]]:
    """The texts or vectors in one file, and the id of each, as a sweep on that file would name it."""
    location, form = files.absolute(path), config["preprocessing"]
    if not files.stat(location):
        raise InputError(f"there is no file {path}. This model reads {config['inputs']}s, one to a row of a file.")
    name = location.rpartition("/")[2]
    if config["inputs"] == "vector" and "columns" not in form:
        if (vectors := read_array(location)).shape[1] != form["length"]:
            raise InputError(f"{path} has vectors of length {vectors.shape[1]}, and this model takes {form['length']}")
        return vectors, [f"{name}, row {row + 1}" for row in range(len(vectors))]
    if len(form.get("text_columns", ())) == 1 and location.lower().endswith(".txt"):
        lines = [line.strip() for line in read_lines(location)]
        while lines and not lines[-1]:
            lines.pop()
        if not lines:
            raise InputError(f"there is no text in {path}")
        return lines, [f"{name}, line {row + 1}" for row in range(len(lines))]
    inputs = read_inputs(location, form)
    ids = [name + inputs.name(row).removeprefix(location) for row in range(len(inputs))]
    return inputs.matrix if isinstance(inputs, Vectors) else inputs.rows(), ids
