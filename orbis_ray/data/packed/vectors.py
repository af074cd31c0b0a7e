"""Vectors of numbers, such as a table's columns or features that a user computed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orbis_ray.data.inputs import Inputs
from orbis_ray.data.packed.sources import Source, shard_rows
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.models.shape import InputShape
from orbis_ray.store.entries import Output, Store
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest, value_digest

NAME_IN_KEYS = "data.vectors"

_SHARD_BYTES = 128 << 20
_PREVIEWED = 12


class Vectors(Inputs):
    """Inputs that are the rows of a matrix, unscaled and with NaN for a missing value.

    The network standardises them by the training rows (`train.normalize: train`), so an exported model does too.
    """

    kind = "vector"

    def __init__(
        self,
        values: np.ndarray,
        names: Sequence[str] | np.ndarray,
        columns: Sequence[str] = (),
        digests: np.ndarray | None = None,
    ) -> None:
        self.values = np.ascontiguousarray(values, np.float32)
        """[N, length]."""
        self.columns = list(columns) or [str(place) for place in range(self.values.shape[1])]
        """The name of each. One that marks a category with 1 is named `column=category`."""
        self._names = np.asarray(names, object)
        if digests is None:
            digests = np.array([content_digest(row.tobytes()) for row in self.values], DIGEST_DTYPE)
        self.digests = digests

    def take(self, rows: np.ndarray) -> "Vectors":
        return Vectors(self.values[rows], self._names[rows], self.columns, self.digests[rows])

    def name(self, row: int) -> str:
        return str(self._names[row])

    def preview(self, row: int) -> str:
        cells = zip(self.columns, self.values[row].tolist(), strict=True)
        shown = [name if "=" in name else f"{name}={value:.6g}" for name, value in cells if value or "=" not in name]
        return ", ".join(shown[:_PREVIEWED] + ["…"] * (len(shown) > _PREVIEWED))


class VectorsStage(Stage):
    """The stage that stores one shard of vectors."""

    kind = "packs"

    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors
        self.label = f"{len(vectors):,} vectors"

    def inputs(self) -> dict[str, Any]:
        return {"vectors": self.vectors.digest}

    def run(self, store: Store, progress: Progress) -> Output:
        return Output(files={"vectors": self.vectors.values})


class VectorSource(Source):
    """Vectors as stored arrays."""

    def __init__(self, vectors: Vectors) -> None:
        parts = shard_rows(len(vectors), vectors.values.nbytes / _SHARD_BYTES)
        shards: list[Stage] = [VectorsStage(vectors.take(rows)) for rows in parts]
        shape = InputShape("vector", vectors.values.shape[1])
        super().__init__(shape, len(vectors), value_digest(["vectors", vectors.digest]), shards)
