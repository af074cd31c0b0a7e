"""Parquet tables, with the class names and the images that Hugging Face keeps inside them."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from orbis_ray.data.images.collection import EncodedImages
from orbis_ray.data.images.decode import UnreadableImage
from orbis_ray.data.tables.cells import UNLABELLED
from orbis_ray.data.tables.sheet import Cells, Sheet, text_cells
from orbis_ray.data.text import read_bytes
from orbis_ray.errors import InputError, StageError
from orbis_ray.store import files, node_cache
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest

_IMAGES_AT_ONCE = 128


def is_parquet(location: str) -> bool:
    """Whether the file's extension says Parquet."""
    return location.lower().endswith(".parquet")


@contextlib.contextmanager
def _opened(source: str) -> Iterator[Any]:
    import pyarrow.parquet as pq

    try:
        with files.opened(source) as handle, pq.ParquetFile(handle) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        read_bytes(source)  # names a missing file or a failed download
        raise InputError(f"{source} is not a whole Parquet file ({error})") from None


def parquet_sheet(source: str, most_rows: int | None) -> Sheet:
    """The columns of text, numbers and vectors, in all rows or in the first `most_rows`."""
    with _opened(source) as file:
        schema, count = file.schema_arrow, min(file.metadata.num_rows, most_rows or file.metadata.num_rows)
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        columns: list[Cells | None] = [None] * len(schema)
        for place, field in enumerate(schema):
            is_vector = _is_list_of_numbers(field.type)
            if not count or _is_bytes(field.type) or (pa.types.is_nested(field.type) and not is_vector):
                continue
            read = next(file.iter_batches(count, columns=[field.name])) if most_rows else file.read([field.name])
            values = read.column(schema.names[:place].count(field.name))
            if is_vector:
                columns[place] = pa.chunked_array([values]).cast(pa.large_list(pa.float64()), safe=False)
            elif class_names := features.get(field.name, {}).get("names"):
                names = dict(enumerate(class_names)) | {-1: UNLABELLED, None: ""}
                columns[place] = text_cells([names.get(code, str(code)) for code in values.to_pylist()])
            else:
                with contextlib.suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):  # a type with no text form
                    columns[place] = text_cells(values)
    return Sheet(source, schema.names, columns, np.arange(1, count + 1), "row")


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type))


def image_columns(source: str) -> list[str]:
    """The columns that hold files: bytes, or Hugging Face's pair of `bytes` and `path`."""
    with _opened(source) as file:
        kinds = {field.name: field.type for field in file.schema_arrow}
    is_pair = {name: pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0 for name, kind in kinds.items()}
    return [name for name, kind in kinds.items() if is_pair[name] or _is_bytes(kind)]


def _is_bytes(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _contents(file: Any, column: str, group: int) -> Iterator[bytes]:
    for batch in file.iter_batches(_IMAGES_AT_ONCE, [group], [column]):
        for cell in batch.column(0).to_pylist():
            yield (cell["bytes"] if isinstance(cell, dict) else cell) or b""


def column_contents(source: str, column: str) -> Iterator[bytes]:
    """The files in a column, one for each row."""
    with _opened(source) as file:
        for group in range(file.num_row_groups):
            yield from _contents(file, column, group)


class ParquetImages(EncodedImages):
    """Encoded images in a column of a Parquet file.

    Parquet is read a row group at a time, so opening one image copies its whole group to this machine's cache.
    """

    def __init__(self, source: str, column: str, rows: np.ndarray, sizes: np.ndarray, digests: np.ndarray) -> None:
        self._source, self._column, self._rows = source, column, rows
        self.sizes, self.digests = sizes, digests

    @classmethod
    def of(cls, source: str, column: str, file_digest: str) -> tuple["ParquetImages", list[str]]:
        """All of the column's images, and the file name that each had. The digests are cached by `file_digest`."""
        record = np.dtype([("digest", DIGEST_DTYPE), ("size", "<i8")])
        cached = node_cache.path_of(content_digest(f"the images of {file_digest}, {column}".encode()))
        with _opened(source) as file:
            stored = files.read(cached) if files.stat(cached) else b""
            if len(stored) != file.metadata.num_rows * record.itemsize:
                contents = column_contents(source, column)
                stored = np.array([(content_digest(each), len(each)) for each in contents], record).tobytes()
                node_cache.offer(cached, stored)
            found = np.frombuffer(stored, record)
            names = [""] * len(found)
            if pa.types.is_struct(kind := file.schema_arrow.field(column).type) and kind.get_field_index("path") >= 0:
                names = [name or "" for name in file.read([f"{column}.path"]).flatten().column(0).to_pylist()]
        return cls(source, column, np.arange(len(found)), found["size"].copy(), found["digest"].copy()), names

    def take(self, rows: np.ndarray) -> "ParquetImages":
        return ParquetImages(self._source, self._column, self._rows[rows], self.sizes[rows], self.digests[rows])

    def name(self, row: int) -> str:
        return f"{self._source}, row {self._rows[row] + 1}"

    def content(self, row: int) -> bytes:
        if not self.sizes[row]:
            raise UnreadableImage("the cell is empty")
        digest = self._digest_of(row)
        return node_cache.read(digest) or self._from_its_group(row, digest)

    def _from_its_group(self, row: int, digest: bytes) -> bytes:
        found = None
        with _opened(self._source) as file:
            ends = np.cumsum([file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)])
            for content in _contents(file, self._column, int(np.searchsorted(ends[:-1], self._rows[row], "right"))):
                node_cache.offer(node_cache.path_of(each := content_digest(content)), content)
                found = content if each == digest else found
        if found is None:
            raise StageError(f"{self._source} changed during the sweep. Run the command again.")
        return found
