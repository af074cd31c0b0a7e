"""A table's rows on their way into splits, and the inputs that they become once the training rows are settled."""

from dataclasses import replace

import numpy as np

from orbis_ray.data.inputs import Inputs
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.data.tables.arrays import read_array
from orbis_ray.data.tables.columns import TableSettings, usual_texts
from orbis_ray.data.tables.features import Encoding, centres_of, encoding_note, fit_encoding
from orbis_ray.data.tables.inputs import (
    TableRows,
    array_rows,
    array_vectors,
    content_order,
    feature_digests,
    feature_vectors,
    texts_of,
)
from orbis_ray.data.tables.profiles import Profile
from orbis_ray.data.tables.repeats import are_copies, as_digests, column_parts, matrix_parts
from orbis_ray.data.tables.table import LabelledTable


class RowInputs:
    """The texts or vectors of a table."""

    def __init__(self, table: LabelledTable, settings: TableSettings) -> None:
        self._table, self._settings = table, settings
        if table.roles.kind == "text":
            self._texts = texts_of(table.sheet, table.roles.inputs, table.rows)
        elif settings.features:
            self._array = array_rows(table, read_array(settings.features), settings.features)

    def rows(self, labels: Labels) -> tuple[TableRows, np.ndarray]:
        """What stands for the inputs until `finished`, and an order of them that sorting the table does not change."""
        table = self._table
        if table.roles.kind == "text":
            texts = self._placing_texts()
            places, copies, order_by = texts.place_digests, texts.copy_digests, texts.digests
        else:
            places = copies = order_by = as_digests(table.hashes.places)
            if table.has_own_test and self._settings.features:
                order_by = Vectors(self._array, ()).digests
            elif table.has_own_test:
                order_by = feature_digests(table.sheet, [*table.roles.offered], table.rows)
        return TableRows(table.roles.kind, np.arange(len(table.rows)), places, copies), content_order(order_by, labels)

    def _placing_texts(self) -> Texts:
        """A cell that reads only the hypotheses gets the test rows of one that reads the premises too."""
        sheet, rows, used = self._table.sheet, self._table.rows, self._table.roles.inputs
        if self._table.has_own_test:
            return self._texts
        columns = [sheet.header[sheet.position(name)] for name in usual_texts(sheet)]
        if not set(used) <= set(columns):
            columns = sorted(
                name for name in sheet.names if sheet.holds_text(name) and Profile(sheet, name, rows).is_prose
            )
        if len(columns) == 2 and set(used) < set(columns):
            return texts_of(sheet, columns, rows)
        return self._texts

    def finished(self, manifest: Manifest) -> Manifest:
        """The data set with its real inputs, and with the encoding that its training rows decide."""
        table, positions = self._table, {name: _positions(split.inputs) for name, split in manifest.splits.items()}
        inputs: Texts | Vectors
        if table.roles.kind == "text":
            inputs, encoding, notes = self._texts, {"text_columns": list(table.roles.inputs)}, self._empty_texts_note()
        else:
            inputs, encoding, notes = self._vectors(positions["train"])
        if self._settings.columns:
            encoding["header"] = list(self._settings.columns)
        inputs.examples = as_digests(table.hashes.examples)
        splits = {name: Split(inputs.take(positions[name]), split.labels) for name, split in manifest.splits.items()}
        return replace(manifest, splits=splits, encoding=encoding or None, notes=[*manifest.notes, *notes])

    def _empty_texts_note(self) -> list[str]:
        empty = [row for row, texts in enumerate(self._texts.rows()) if not any(texts)]
        if not empty:
            return []
        return [
            f"{len(empty):,} texts are empty, such as {self._texts.name(empty[0])}. They count as copies of each other."
        ]

    def _vectors(self, trained: np.ndarray) -> tuple[Vectors, Encoding, list[str]]:
        table, notes = self._table, []
        if self._settings.features:
            centres = centres_of(self._array[trained], list(map(str, range(self._array.shape[1]))))
            encoding = {"centres": centres} if centres else {}
            vectors = array_vectors(self._array, encoding, table.sheet, table.rows)
            has_equal_rows = len(np.unique(vectors.digests)) < len(vectors)
            parts = matrix_parts(self._array) if has_equal_rows else []
        else:
            encoding = fit_encoding(table.sheet, table.roles.inputs, table.rows[trained], self._settings.missing or ())
            vectors = feature_vectors(table.sheet, encoding, table.rows)
            parts = list(column_parts(table.sheet, table.roles.inputs, table.rows).values())
            notes.append(encoding_note(encoding, vectors.gaps()))
        # A few columns may be equal by chance in rows that, seen whole, are plainly copies.
        if are_copies(parts, table.label):
            vectors.copies = as_digests(sum(parts[1:], parts[0]))
        elif table.hashes.has_copies and not self._settings.features:
            vectors.copies = as_digests(table.hashes.places)
        if vectors.copies is not None:
            repeated = len(vectors) - len(np.unique(vectors.copies))
            notes.append(f"{repeated:,} rows repeat another. Chance cannot explain so many, so they count as copies.")
        return vectors, encoding, notes


def _positions(inputs: Inputs) -> np.ndarray:
    assert isinstance(inputs, TableRows)
    return inputs.positions
