"""How near each open image lies to the training classes (eqs. 1 and 2 of ORBIS).

A centroid is the mean of a class's backbone features, which are not normalised first; a score is a cosine with one.
Sums are in float64 and rounded to float32 at the end, so that how images fell into segments leaves no trace.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orbis_ray.data.images.collection import Images
from orbis_ray.data.inputs import Inputs
from orbis_ray.embedding.scan import EmbeddingTable
from orbis_ray.embedding.segments import distinct, find
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.hashing import array_digest

NAME_IN_KEYS = "openset.scores"

_HISTOGRAM_BINS = 50
_SHOWN_TAUS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)


def cosines(vectors: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """float32 [N, C] from [N, D] and [C, D]. A zero vector scores 0."""

    def unit(rows: np.ndarray) -> np.ndarray:
        rows = rows.astype(np.float64)
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)

    return (unit(vectors) @ unit(centroids).T).astype(np.float32)


class ScoreStage(Stage):
    """The stage that stores each usable open image's `best` score, `nearest` class and, if asked, scores `by_class`."""

    kind = "scores"
    open_segments: Sequence[Ref] = ()
    train_segments: Sequence[Ref] = ()

    def __init__(
        self, table: EmbeddingTable, usable: Images, train: Inputs, memberships: np.ndarray, by_class: bool
    ) -> None:
        """A scoring of `usable`, which is sorted by digest. `memberships` is boolean [len(train), classes]."""
        self.table, self.usable, self.train = table, usable, train
        self.memberships, self.by_class = memberships, by_class
        self.label = f"{len(usable):,} open images against {memberships.shape[1]} classes"

    def inputs(self) -> dict[str, Any]:
        train = [self.train.digest, array_digest(self.memberships)]
        return {"embeddings": self.table.key, "open": self.usable.digest, "train": train, "by_class": self.by_class}

    def run(self, store: Store, progress: Progress) -> Output:
        centroids, count = self._centroids(store), len(self.usable)
        best, nearest = np.zeros(count, np.float32), np.zeros(count, np.int32)
        by_class = {"by_class": np.zeros((count, len(centroids)), np.float32)} if self.by_class else {}
        for found in find(store, self.open_segments, self.usable.digests):
            scores = cosines(found.array("vectors"), centroids)
            best[found.rows], nearest[found.rows] = scores.max(1), scores.argmax(1)
            if by_class:
                by_class["by_class"][found.rows] = scores
        counts, edges = np.histogram(best.astype(np.float64), _HISTOGRAM_BINS)
        meta = {
            "edges": edges.tolist(),
            "counts": counts.tolist(),
            "kept": [(tau, int((best >= tau).sum())) for tau in _SHOWN_TAUS],
            "best": float(best.max()),
        }
        return Output(meta, {"best": best, "nearest": nearest, **by_class})

    def _centroids(self, store: Store) -> np.ndarray:
        images = distinct(self.train)
        weights = np.zeros((len(images), self.memberships.shape[1]))  # an image may be in the training set twice
        np.add.at(weights, np.searchsorted(images.digests, self.train.digests), self.memberships)
        sums: Any = 0
        for found in find(store, self.train_segments, images.digests):
            found.require_readable(images)
            sums = sums + weights[found.rows].T @ found.array("vectors").astype(np.float64)
        return sums / np.maximum(weights.sum(0), 1)[:, None]
