"""Where a worker finds a split's inputs, once they are packed into the store."""

from typing import Any

import numpy as np

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.packed.one_hot import OneHotRows
from orbis_ray.graph.stage import Stage
from orbis_ray.models.shape import InputShape
from orbis_ray.store.entries import Ref, Store

PACKED_FILE = {"image": "pixels", "text": "tokens", "vector": "vectors"}
"""The name of the array in a shard, by kind."""


class Source:
    """Some inputs as stored shards, in the small form that travels to a worker. `tensors.open_source` opens it."""

    geometry: Geometry | None = None
    """How the images were made square, if these are images."""
    tokenizer: Ref | None = None
    """The entry that holds `tokenizer.json`, if these are texts."""

    def __init__(self, shape: InputShape, count: int, identity: str, shards: list[Stage]) -> None:
        self.shape = shape
        self.count = count
        self.identity = identity
        """A digest that is equal for sources that give the same tensors."""
        self.stages = list(shards)
        """What must be stored before it can be opened. They stay on the driver."""
        self.shards = [stage.ref for stage in shards]

    def arrays(self, store: Store) -> list[Any]:
        """The packed inputs, shard by shard: arrays, or `OneHotRows` for a large table of categories."""
        shards: list[Any] = []
        for ref in self.shards:
            entry = store[ref]
            array = entry.mapped(PACKED_FILE[self.shape.kind])
            shards.append(OneHotRows(array, entry.meta["widths"]) if "widths" in entry.meta else array)
        return shards

    def layout(self) -> dict[str, Any]:
        """JSON values from which `from_layout` finds the shards again without the original files."""
        layout = {"count": self.count, "shards": list(map(str, self.shards))}
        if self.shape.kind == "image":
            return layout
        return layout | {"shape": vars(self.shape), "tokenizer": self.tokenizer and str(self.tokenizer)}

    @staticmethod
    def from_layout(layout: dict[str, Any], geometry: Geometry | None) -> "Source":
        """The source that a stored trial read. Images need their `geometry`."""
        shape = InputShape.of(geometry.size) if geometry and "shape" not in layout else InputShape(**layout["shape"])
        source = Source(shape, layout["count"], "+".join(layout["shards"]), [])
        source.shards = [Ref(*shard.split("/", 1)) for shard in layout["shards"]]
        source.geometry = geometry if shape.kind == "image" else None
        source.tokenizer = Ref(*layout["tokenizer"].split("/")) if layout.get("tokenizer") else None
        return source

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "stages": []}


def shard_rows(count: int, shards: float) -> list[np.ndarray]:
    """The row numbers of about this many even shards."""
    return np.array_split(np.arange(count), max(1, min(count, int(np.ceil(shards)))))
