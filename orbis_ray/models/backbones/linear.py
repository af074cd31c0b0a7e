"""No backbone: the head sees the vectors, or the flattened pixels, themselves."""

from __future__ import annotations

import math

from orbis_ray.lazy import nn
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.cost import Cost
from orbis_ray.models.shape import InputShape


class Linear(Backbone):
    """The identity, which makes the whole network a linear model."""

    name = "linear"
    takes = ("image", "vector")

    def build(self, size: int) -> nn.Module:
        return nn.Flatten()

    def cost(self, shape: InputShape) -> Cost:
        return Cost(0, 0, 4 * math.prod(shape.dimensions))
