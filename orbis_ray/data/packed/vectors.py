"""Vectors of numbers, such as a table's columns or features that a user computed."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orbis_ray.data.inputs import Inputs
from orbis_ray.data.packed.one_hot import OneHotRows
from orbis_ray.data.packed.sources import Source, shard_rows
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.models.shape import InputShape
from orbis_ray.store.entries import Output, Store
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest, value_digest

NAME_IN_KEYS = "data.vectors"

_SHARD_BYTES = 128 << 20
_LARGEST_WRITTEN_OUT = 512 << 20
_PREVIEWED = 12


class Vectors(Inputs):
    """Inputs that are the rows of a matrix, unscaled and with NaN for a missing value.

    The network standardises them by the training rows (`train.normalize: train`), so an exported model does too.
    """

    kind = "vector"
    centres: Mapping[str, float] = {}
    """What was taken from some columns, by name, so that float32 can hold their spread."""
    copies: np.ndarray | None = None
    """The `copy_digests`, if equal rows are copies. Otherwise they are different people with the same answers."""
    examples: np.ndarray | None = None
    """The `example_digests`, if the vectors are a part of a table's rows."""

    def __init__(
        self,
        values: np.ndarray | OneHotRows,
        names: Sequence[str] | np.ndarray,
        columns: Sequence[str] = (),
        digests: np.ndarray | None = None,
    ) -> None:
        self.matrix: np.ndarray | OneHotRows
        """[N, length]. A large one that is mostly zeros stays compact."""
        if isinstance(values, OneHotRows) and values.nbytes > max(_LARGEST_WRITTEN_OUT, 4 * values.compact.nbytes):
            self.matrix = values
        else:
            self.matrix = np.ascontiguousarray(values, np.float32)
        self.columns = list(columns) or [str(place) for place in range(self.matrix.shape[1])]
        """The name of each. One that marks a category with 1 is named `column=category`."""
        self._is_category = np.array(["=" in name for name in self.columns])
        self._names = np.asarray(names, object)
        self.digests = self._row_digests() if digests is None else digests

    def _row_digests(self) -> np.ndarray:
        salt = str(self.matrix.widths).encode() if isinstance(self.matrix, OneHotRows) else b""
        return np.array([content_digest(salt + row.tobytes()) for row in self.stored], DIGEST_DTYPE)

    @property
    def values(self) -> np.ndarray:
        """float32 [N, length], written out."""
        return np.asarray(self.matrix)

    @property
    def stored(self) -> np.ndarray:
        """The array that holds the matrix, written out or compact."""
        return self.matrix.compact if isinstance(self.matrix, OneHotRows) else self.matrix

    @property
    def copy_digests(self) -> np.ndarray:
        return self.digests if self.copies is None else self.copies

    @property
    def example_digests(self) -> np.ndarray:
        return self.digests if self.examples is None else self.examples

    def gaps(self) -> int:
        """How many values are missing."""
        return int(np.isnan(self.stored).sum())

    def take(self, rows: np.ndarray) -> "Vectors":
        taken = copy.copy(self)
        vars(taken).pop("digest", None)
        taken.matrix = self.matrix.take(rows) if isinstance(self.matrix, OneHotRows) else self.matrix[rows]
        taken._names, taken.digests = self._names[rows], self.digests[rows]
        taken.copies = None if self.copies is None else self.copies[rows]
        taken.examples = None if self.examples is None else self.examples[rows]
        return taken

    def with_stored(self, stored: np.ndarray) -> "Vectors":
        """Vectors with other values in the same form: compact if these are, however few their rows."""
        changed = copy.copy(self)
        vars(changed).pop("digest", None)
        changed.matrix = OneHotRows(stored, self.matrix.widths) if isinstance(self.matrix, OneHotRows) else stored
        changed.digests, changed.copies, changed.examples = changed._row_digests(), None, None
        return changed

    def name(self, row: int) -> str:
        return str(self._names[row])

    def preview(self, row: int) -> str:
        values, shown = self.matrix[row], []
        is_shown = (values != 0) | ~self._is_category
        for place in np.flatnonzero(is_shown)[: _PREVIEWED + 1].tolist():
            name = self.columns[place]
            if self._is_category[place]:
                shown.append(name)
            elif name in self.centres:
                shown.append(f"{name}={float(values[place]) + self.centres[name]:.13g}")
            else:
                shown.append(f"{name}={values[place]:.6g}")
        if len(shown) > _PREVIEWED:
            shown[-1] = "…"
        return ", ".join(shown)


class VectorsStage(Stage):
    """The stage that stores one shard of vectors."""

    kind = "packs"

    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors
        self.label = f"{len(vectors):,} vectors"

    def inputs(self) -> dict[str, Any]:
        return {"vectors": self.vectors.digest}

    def run(self, store: Store, progress: Progress) -> Output:
        matrix = self.vectors.matrix
        meta = {"widths": matrix.widths} if isinstance(matrix, OneHotRows) else {}
        return Output(meta, {"vectors": self.vectors.stored})


class VectorSource(Source):
    """Vectors as stored arrays."""

    def __init__(self, vectors: Vectors) -> None:
        parts = shard_rows(len(vectors), vectors.stored.nbytes / _SHARD_BYTES)
        shards: list[Stage] = [VectorsStage(vectors.take(rows)) for rows in parts]
        shape = InputShape("vector", vectors.matrix.shape[1])
        super().__init__(shape, len(vectors), value_digest(["vectors", vectors.digest]), shards)
