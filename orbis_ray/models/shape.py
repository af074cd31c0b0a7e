"""The kind and size of input that a network is built for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from orbis_ray.lazy import torch

Kind = Literal["image", "text", "vector"]


@dataclass(frozen=True)
class InputShape:
    """The kind of a data set's inputs, and how large one is."""

    kind: Kind
    size: int
    """An image's side or a vector's length. For texts it is the typical number of tokens, which only costs use."""

    @classmethod
    def of(cls, shape: InputShape | int) -> InputShape:
        """The shape itself or, for a bare number, that of images with this side."""
        return shape if isinstance(shape, InputShape) else cls("image", shape)

    @property
    def dimensions(self) -> tuple[int, ...]:
        """The dimensions of one input as a tensor."""
        return {"image": (3, self.size, self.size), "text": (2, self.size), "vector": (self.size,)}[self.kind]

    def zeros(self, count: int = 1) -> torch.Tensor:
        """A batch that a network built for this shape accepts."""
        return torch.zeros(count, *self.dimensions, dtype=torch.int32 if self.kind == "text" else torch.float32)
