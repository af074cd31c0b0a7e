"""The inputs that a table's rows stand for: image files, images inside it, texts or vectors."""

import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orbis_ray.data.images.collection import JoinedImages
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.data.tables.features import encoded, encoding_note, fit_encoding, read_array
from orbis_ray.data.tables.images import locate
from orbis_ray.data.tables.parquet import ParquetImages, is_parquet
from orbis_ray.data.tables.table import Table
from orbis_ray.errors import InputError
from orbis_ray.store import files
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest

Found = tuple[Inputs, np.ndarray, list[str]]
"""An input for each row, an order of the rows that sorting the table does not change, and notes for the plan."""


def table_inputs(table: Table, labels: Labels, start: str | None, features: str | None, finder: ImageLister) -> Found:
    """The inputs of the table's rows. `start` and `features` are the settings `data.images` and `data.features`."""
    sheet, columns, rows = table.sheet, table.roles.inputs, table.rows
    if table.roles.kind == "image":
        is_inside = all(map(is_parquet, table.sources)) and not sheet.holds_text(columns[0])
        return _images_inside(table, finder) if is_inside else _image_files(table, labels, start, finder)
    inputs: Inputs
    if table.roles.kind == "text":
        first, *second = (
            np.array([unicodedata.normalize("NFC", text) for text in sheet.cells(name)], object)[rows]
            for name in columns
        )
        inputs = Texts(first, second[0] if second else None, list(map(sheet.place, rows)))
    elif features:
        inputs = Vectors(_array_rows(table, features), list(map(sheet.place, rows)))
    else:
        inputs = _FeatureRows(rows, _feature_digests(table))
    return inputs, content_order(inputs, labels), []


def content_order(inputs: Inputs, labels: Labels) -> np.ndarray:
    """An order for inputs that have no names of their own to be sorted by."""
    ties = [array for array in (labels.unit, labels.bias, labels.label) if array is not None]
    return np.lexsort([*ties, inputs.digests])


def _image_files(table: Table, labels: Labels, start: str | None, finder: ImageLister) -> Found:
    sheet, rows, column = table.sheet, table.rows, table.roles.inputs[0]
    cells = sheet.cells(column)
    paths = [cells[row] for row in rows.tolist()]
    del cells
    if "" in paths:
        raise sheet.error(rows[paths.index("")], f"{column} is empty")
    locations: list[str] = []
    notes: list[str] = []
    for source, end in zip(table.sources, np.searchsorted(rows, np.cumsum(list(table.sources.values()))), strict=True):
        if end > (first := len(locations)):
            splits = [table.splits[split] for split in table.split_of[first:end].tolist()]
            found, note = locate(paths[first:end], source, start or files.parent(source), splits)
            locations += found
            notes = notes or note
    del paths
    images = finder.listed(sheet.source, locations)
    order = np.argsort(images.locations, kind="stable")
    again = np.flatnonzero(images.locations[order[1:]] == images.locations[order[:-1]])
    earlier, later = order[again], order[again + 1]
    for facts in (table.split_of, labels.label, labels.bias):
        for at in np.flatnonzero(facts[earlier] != facts[later])[:1] if facts is not None else ():
            other = sheet.place(rows[earlier[at]]).removeprefix(f"{sheet.source}, ")
            raise sheet.error(rows[later[at]], f"{locations[later[at]]} has another split, label or bias on {other}")
    if len(again):
        notes.append(f"{len(again):,} of the table's rows repeat an earlier one, and count again.")
    return images, order, notes


def _images_inside(table: Table, finder: ImageLister) -> Found:
    parts = [ParquetImages.of(source, table.roles.inputs[0], finder.file_digest(source)) for source in table.sources]
    names = np.array([name for _, names in parts for name in names], object)[table.rows]
    return JoinedImages([images for images, _ in parts]).take(table.rows), np.argsort(names, kind="stable"), []


def _array_rows(table: Table, source: str) -> np.ndarray:
    if len(table.sources) > 1:
        raise InputError("data.features: an array goes with one table, row by row, and data.root holds several")
    if len(values := read_array(source)) != len(table.sheet):
        counts = f"{source} has {len(values):,} rows, and {table.sheet.source} has {len(table.sheet):,}"
        raise InputError(f"data.features: {counts}. They go together row by row.")
    return values if len(table.rows) == len(values) else values[table.rows]


class _FeatureRows(Inputs):
    """Rows of feature columns, which can become vectors only once it is settled which of them train."""

    kind = "vector"

    def __init__(self, rows: np.ndarray, digests: np.ndarray) -> None:
        self.rows, self.digests = rows, digests

    def take(self, rows: np.ndarray) -> "_FeatureRows":
        return _FeatureRows(self.rows[rows], self.digests[rows])


def _feature_digests(table: Table) -> np.ndarray:
    """Digests that do not depend on how a number is spelt, nor on the categories of other rows."""

    def checksums(name: str) -> np.ndarray:
        column = table.sheet.numbers(name)
        distinct, codes = np.unique(column.values + 0.0, return_inverse=True)  # adding 0 turns −0 into 0
        of_numbers = np.array([zlib.crc32(b"%.6g" % number) for number in distinct.tolist()], "<u4")[codes]
        of_words = column.of_words(lambda word: zlib.crc32(word.lower().encode()), "<u4")
        return np.where(np.isnan(column.values), of_words, of_numbers)[table.rows]

    numbers = np.stack(list(map(checksums, table.roles.inputs)), 1)
    return np.array([content_digest(row.tobytes()) for row in numbers], DIGEST_DTYPE)


def with_feature_vectors(manifest: Manifest, table: Table, missing: Sequence[str] | None) -> Manifest:
    """Turn the rows of `data.feature_columns` into vectors, with the categories that the training rows have."""
    rows = {name: split.images.rows for name, split in manifest.splits.items()}
    encoding = fit_encoding(table.sheet, table.roles.inputs, rows["train"], missing)
    values = encoded(table.sheet, encoding)
    columns = [
        name if category is None else f"{name}={category}"
        for name, categories in encoding["columns"].items()
        for category in ([None] if categories is None else categories)
    ]
    splits = {
        name: Split(Vectors(values[rows[name]], list(map(table.sheet.place, rows[name])), columns), split.labels)
        for name, split in manifest.splits.items()
    }
    return replace(manifest, splits=splits, encoding=encoding, notes=[*manifest.notes, encoding_note(encoding, values)])
