"""The layout of a trial's stored predictions: one file for each split, inference rule and array, over evaluations."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.store.entries import Entry


def file_name(split: str, inference: str, array: str) -> str:
    """As in `predictions.test.predicted`, or `predictions.test.rba.log_p` under a further inference rule."""
    return ".".join(filter(None, ("predictions", split, inference, array)))


def stored_predictions(entry: Entry, split: str, inference: str, classes: int) -> list[Predictions]:
    """A split's predictions at each evaluation; none if they were not stored. A file is read when it is first used."""

    @cache
    def whole(array: str) -> np.ndarray | None:
        name = file_name(split, inference, array)
        return entry.array(name) if name in entry.sizes else None

    def at(point: int, array: str) -> np.ndarray | None:
        return None if (found := whole(array)) is None else found[point]

    if not any(file_name(split, inference, array) in entry.sizes for array in ("predicted", "scores")):
        return []
    return [Predictions(classes, partial(at, point)) for point in range(len(entry.meta["curve"]))]
