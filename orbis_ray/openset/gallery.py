"""Thumbnails of selected open images beside training images, stored so that a report needs no data set."""

from typing import Any

import numpy as np

from orbis_ray.data.images.collection import Images
from orbis_ray.data.images.decode import Geometry
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store.entries import Output, Store

NAME_IN_KEYS = "openset.gallery"

_MOST_CLASSES = 12
_OPEN_PER_CLASS = 8
_OPEN_WITHOUT_CLASS = 24
_TRAIN_PER_CLASS = 3
_SIDE = 72


class GalleryStage(Stage):
    """The stage that stores a pool's gallery."""

    kind = "galleries"
    is_for_reports = True

    def __init__(
        self, selected: Images, scored: tuple[np.ndarray, np.ndarray] | None, train: Images, memberships: np.ndarray
    ) -> None:
        """A gallery of the selected images. `scored` has each one's score and nearest class, if the open set was
        scored.

        Each class's selection is then shown from its best image to its worst, since the best alone would flatter it.
        """
        classes = range(min(memberships.shape[1], _MOST_CLASSES))
        if scored:
            scores, nearest = scored
            ranked = np.argsort(-scores, kind="stable")
            open_rows = np.concatenate([_spread(ranked[nearest[ranked] == c], _OPEN_PER_CLASS) for c in classes])
        else:
            open_rows = _spread(np.arange(len(selected)), _OPEN_WITHOUT_CLASS)
        train_rows = [_spread(np.flatnonzero(memberships[:, c]), _TRAIN_PER_CLASS) for c in classes]
        self.images = {"open": selected.take(open_rows), "train": train.take(np.concatenate(train_rows))}
        self.meta = {
            "open_labels": scored[1][open_rows].tolist() if scored else [-1] * len(open_rows),
            "open_scores": scored[0][open_rows].tolist() if scored else [],
            "train_labels": [c for c in classes for _ in train_rows[c]],
        }
        self.label = f"{len(selected):,} selected images"

    def inputs(self) -> dict[str, Any]:
        return {name: images.digest for name, images in self.images.items()} | self.meta

    def run(self, store: Store, progress: Progress) -> Output:
        geometry = Geometry(_SIDE, "crop")
        return Output(self.meta, {name: images.pixels(geometry) for name, images in self.images.items()})


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]
