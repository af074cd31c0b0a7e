"""Decoding images once into arrays that workers map into memory."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from orbis_ray.data.decode import Geometry
from orbis_ray.data.images import Images
from orbis_ray.graph.code import code_digest
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store.entries import Output, Store
from orbis_ray.store.hashing import value_digest

LARGEST_PACKED_OPEN_SET = 8 << 30
"""In bytes. More open images than this are decoded when a batch needs them."""
_SHARD_BYTES = 128 << 20
_SHARD_SECONDS = 1.5


class PackStage(Stage):
    kind = "packs"
    is_shard = True

    def __init__(self, images: Images, geometry: Geometry) -> None:
        self.images = images
        self.geometry = geometry
        self.label = f"{len(images):,} images at {geometry.size} px"
        self.seconds = images.decode_seconds()

    def inputs(self) -> dict[str, Any]:
        return {"images": self.images.digest, "geometry": asdict(self.geometry)}

    def run(self, store: Store, progress: Progress) -> Output:
        return Output(files={"pixels": self.images.pixels(self.geometry)})


class PixelSource:
    """Where a worker gets the pixels of some images: packed shards, or the files themselves if there are too many."""

    def __init__(self, images: Images, geometry: Geometry, largest_packed: float = math.inf) -> None:
        self.count = len(images)
        self.geometry = geometry
        self.identity = value_digest([images.digest, asdict(geometry), code_digest((Images.__module__,))])
        self.bytes = len(images) * 3 * geometry.size**2
        self.unpacked = images if self.bytes > largest_packed else None
        self.stages: list[PackStage] = []
        if self.unpacked is None:
            shards = min(
                len(images), math.ceil(max(self.bytes / _SHARD_BYTES, images.decode_seconds() / _SHARD_SECONDS))
            )
            parts = np.array_split(np.arange(len(images)), shards)
            self.stages = [PackStage(images.take(rows), geometry) for rows in parts]
        self.shards = [stage.ref for stage in self.stages]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "stages": []}
