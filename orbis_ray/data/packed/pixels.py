"""Decoding images once into arrays that workers map into memory, and choosing the source for each kind of input."""

import math
from dataclasses import asdict
from typing import Any

from orbis_ray.data.images.collection import Images
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.packed.raw_texts import RawTextSource
from orbis_ray.data.packed.sources import Source, shard_rows
from orbis_ray.data.packed.texts import Texts, TokenSource
from orbis_ray.data.packed.vectors import Vectors, VectorSource
from orbis_ray.graph.code import code_digest
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.shape import InputShape
from orbis_ray.store.entries import Output, Store
from orbis_ray.store.hashing import value_digest

NAME_IN_KEYS = "data.pack"

LARGEST_PACKED_OPEN_SET = 8 << 30
"""The most bytes of open images that are packed. A larger set is decoded when a batch needs it."""
_SHARD_BYTES = 128 << 20
_SHARD_SECONDS = 1.5


class PackStage(Stage):
    """The stage that decodes one shard of images into uint8 squares."""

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


class PixelSource(Source):
    """Images as packed shards or, if they would take more than `largest_packed` bytes, as the files themselves."""

    geometry: Geometry

    def __init__(self, images: Images, geometry: Geometry, largest_packed: float = math.inf) -> None:
        self.geometry = geometry
        self.bytes = len(images) * 3 * geometry.size**2
        self.unpacked = images if self.bytes > largest_packed else None
        shards: list[Stage] = []
        if self.unpacked is None:
            parts = shard_rows(len(images), max(self.bytes / _SHARD_BYTES, images.decode_seconds() / _SHARD_SECONDS))
            shards = [PackStage(images.take(rows), geometry) for rows in parts]
        identity = value_digest([images.digest, asdict(geometry), code_digest((Images.__module__,))])
        super().__init__(InputShape.of(geometry.size), len(images), identity, shards)


def source_for(inputs: Inputs, geometry: Geometry, backbone: Backbone | None = None) -> Source:
    """The source of inputs of any kind. Only images use `geometry`, and only texts the tokenizer of any `backbone`."""
    if isinstance(inputs, Images):
        return PixelSource(inputs, geometry)
    if isinstance(inputs, Vectors):
        return VectorSource(inputs)
    assert isinstance(inputs, Texts)
    return TokenSource(inputs, backbone) if backbone else RawTextSource(inputs)
