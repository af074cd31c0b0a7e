"""The texts or vectors that a table's rows stand for."""

import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np

from orbis_ray.data.inputs import Inputs
from orbis_ray.data.manifest import Labels
from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.data.tables.features import Encoding, encoded, vector_names
from orbis_ray.data.tables.sheet import Sheet
from orbis_ray.data.tables.table import LabelledTable
from orbis_ray.errors import InputError
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest


def texts_of(sheet: Sheet, columns: Sequence[str], rows: np.ndarray) -> Texts:
    """The texts, or pairs of texts, in these rows."""
    first, *second = (
        [unicodedata.normalize("NFC", text) for text in sheet.text(name).take(rows).to_pylist()] for name in columns
    )
    return Texts(first, second[0] if second else None, sheet.places(rows))


def feature_vectors(sheet: Sheet, encoding: Encoding, rows: np.ndarray) -> Vectors:
    """The vectors of these rows' feature columns."""
    vectors = Vectors(encoded(sheet, encoding, rows), sheet.places(rows), vector_names(encoding))
    vectors.centres = encoding.get("centres", {})
    return vectors


def array_rows(table: LabelledTable, values: np.ndarray, source: str) -> np.ndarray:
    """The rows of the matrix in the file `source` that go with the table's rows."""
    if len(table.sources) > 1:
        raise InputError("data.features: an array goes with one table, row by row, and data.root holds several")
    if len(values) != len(table.sheet):
        counts = f"{source} has {len(values):,} rows, and {table.sheet.source} has {len(table.sheet):,}"
        raise InputError(f"data.features: {counts}. They go together row by row.")
    return values if len(table.rows) == len(values) else values[table.rows]


def array_vectors(values: np.ndarray, encoding: Encoding, sheet: Sheet, rows: np.ndarray) -> Vectors:
    """The vectors of a matrix, which has a row for each of `rows`."""
    if centres := encoding.get("centres", {}):
        values = values - [centres.get(str(place), 0) for place in range(values.shape[1])]
    vectors = Vectors(values, sheet.places(rows))
    vectors.centres = centres
    return vectors


def content_order(digests: np.ndarray, labels: Labels) -> np.ndarray:
    """An order for inputs that have no names of their own to be sorted by."""
    ties = [array for array in (labels.unit, labels.bias, labels.label) if array is not None]
    return np.lexsort([*ties, digests])


def feature_digests(sheet: Sheet, columns: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """The digests by which the rows of a table with its own splits are ordered. Trials' keys rest on this order."""

    def checksums(name: str) -> np.ndarray:
        if sheet.holds_vectors(name):
            return np.array([zlib.crc32(row.tobytes()) for row in sheet.vectors(name)[rows]], "<u4")
        column = sheet.numbers(name)
        distinct, codes = np.unique(column.values + 0.0, return_inverse=True)  # adding 0 turns −0 into 0
        of_numbers = np.array([zlib.crc32(b"%.6g" % number) for number in distinct.tolist()], "<u4")[codes]
        of_words = column.of_words(lambda word: zlib.crc32(word.lower().encode()), "<u4")
        return np.where(np.isnan(column.values), of_words, of_numbers)[rows]

    numbers = np.stack(list(map(checksums, columns)), 1)
    return np.array([content_digest(row.tobytes()) for row in numbers], DIGEST_DTYPE)


class TableRows(Inputs):
    """Rows of a table while they are dealt to splits, which must not depend on the columns that are the input."""

    def __init__(self, kind: str, positions: np.ndarray, places: np.ndarray, copies: np.ndarray) -> None:
        self.kind = kind  # type: ignore[misc, assignment]
        self.positions = positions
        """In the table's `rows`."""
        self.digests, self._copies = places, copies

    @property
    def copy_digests(self) -> np.ndarray:
        return self._copies

    @property
    def place_digests(self) -> np.ndarray:
        return self.digests

    def take(self, rows: np.ndarray) -> "TableRows":
        return TableRows(self.kind, self.positions[rows], self.digests[rows], self._copies[rows])
