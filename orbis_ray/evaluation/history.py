"""The layout of a trial's stored predictions: one file for each split, inference rule and array, over evaluations."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.store.entries import Entry
from orbis_ray.store.files import opened
from orbis_ray.store.hashing import array_digest

_SMALLEST_PART = 32_768
"""In bytes. Below this, one read of all evaluations costs little more than the read of one."""


def file_name(split: str, inference: str, array: str) -> str:
    """As in `predictions.test.predicted`, or `predictions.test.rba.log_p` under a further inference rule."""
    return ".".join(filter(None, ("predictions", split, inference, array)))


def parts_of(files: Mapping[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    """For a trial's `meta["parts"]`: what it takes to read and check one evaluation of each large file by itself."""
    return {
        name: {"dtype": whole.dtype.str, "shape": whole.shape[1:], "digests": [array_digest(each) for each in whole]}
        for name, whole in files.items()
        if whole[0].nbytes >= _SMALLEST_PART
    }


def _part(entry: Entry, name: str, point: int) -> np.ndarray | None:
    """One evaluation's array. None if the file has to be read whole, which is also how damage gets reported."""
    if (parts := entry.meta.get("parts", {}).get(name)) is None:
        return None
    found = np.empty(parts["shape"], parts["dtype"])
    with contextlib.suppress(OSError), opened(entry.location(name)) as file:
        file.seek(entry.sizes[name] - (len(parts["digests"]) - point) * found.nbytes)  # NumPy's header comes first
        file.readinto(found.reshape(-1).view(np.uint8))
    return found if array_digest(found) == parts["digests"][point] else None


def inference_rules(entry: Entry, split: str) -> list[str]:
    """The inference rules under which an entry has a split's predictions. The main one is the empty name."""
    prefix = f"predictions.{split}."
    return sorted({name.removeprefix(prefix).rpartition(".")[0] for name in entry.sizes if name.startswith(prefix)})


def stored_predictions(entry: Entry, split: str, inference: str, classes: int) -> list[Predictions]:
    """A split's predictions at each evaluation that the entry has, if any. A file is read when it is first used."""

    whole = cache(entry.array)

    @cache
    def at(point: int, array: str) -> np.ndarray | None:
        if (name := file_name(split, inference, array)) not in entry.sizes:
            return None
        return whole(name)[point] if (part := _part(entry, name, point)) is None else part

    if not any(file_name(split, inference, array) in entry.sizes for array in ("predicted", "scores")):
        return []
    evaluations = entry.meta.get("positions", entry.meta["curve"])  # a scoring has only the kept checkpoints
    return [Predictions(classes, partial(at, point)) for point in range(len(evaluations))]
