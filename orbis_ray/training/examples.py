"""A trial's stored data in the plain forms that an estimator takes."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from orbis_ray.data.images.augment import as_floats
from orbis_ray.data.manifest import Labels
from orbis_ray.data.packed.raw_texts import stored_texts
from orbis_ray.data.packed.sources import Source
from orbis_ray.data.packed.tensors import InputTensors, open_source
from orbis_ray.store.entries import Store
from orbis_ray.training.estimator import Examples


class ImageDataset(torch.utils.data.Dataset):
    """Some rows of a split's images, each as float32 [3, size, size] in [0, 1]. It has no labels and no file names."""

    def __init__(self, pixels: InputTensors, rows: np.ndarray) -> None:
        self._pixels, self._rows = pixels, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> torch.Tensor:
        return as_floats(self._pixels.gather(self._rows[[index]]))[0]


def plain_inputs(source: Source, store: Store, rows: np.ndarray) -> Any:
    """These rows of a source as a matrix, a list of texts or a `Dataset` of images. The caller may edit them."""
    if source.shape.kind == "text":
        texts = stored_texts(source, store)
        return [texts[row] for row in rows]
    if source.shape.kind == "vector":
        return np.concatenate([np.asarray(shard) for shard in source.arrays(store)])[rows]
    return ImageDataset(open_source(source, store, torch.device("cpu")), rows)


def examples(source: Source, store: Store, labels: Labels, rows: np.ndarray) -> Examples:
    """These rows of a split, with the labels that the estimator may see."""
    labels = labels.take(rows)
    weights = np.ones(len(rows))
    if labels.bias is not None:
        pairs = np.stack([labels.label, labels.bias])
        _, group, sizes = np.unique(pairs, axis=1, return_inverse=True, return_counts=True)
        weights = len(rows) / len(sizes) / sizes[group.ravel()]
    bias = None if labels.bias is None else labels.bias.astype(np.int64)
    return Examples(plain_inputs(source, store, rows), labels.label.astype(np.int64), bias, weights)
