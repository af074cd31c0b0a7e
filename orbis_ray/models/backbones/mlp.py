"""A multi-layer perceptron on vectors or flattened pixels, with a ReLU after each layer."""

from __future__ import annotations

import math
from functools import cache
from itertools import pairwise
from typing import Annotated

from pydantic import Field

from orbis_ray.lazy import nn
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.cost import Cost
from orbis_ray.models.shape import InputShape
from orbis_ray.settings import Count, Settings


class MlpSettings(Settings):
    """The `mlp.*` settings."""

    widths: Annotated[tuple[Count, ...], Field(min_length=1)] = (100, 100)
    """The hidden layers. Papers on Colored MNIST use [100, 100, 16], whose narrow end holds back a refitted head."""


class Mlp(Backbone):
    """Linear layers of the widths `mlp.widths`."""

    name = "mlp"
    Settings = MlpSettings
    takes = ("image", "vector")

    def build(self, size: int) -> nn.Module:
        return self.build_for(InputShape.of(size))

    def build_for(self, shape: InputShape) -> nn.Module:
        from orbis_ray.models.wide_linear import WideLinear

        layers: list[nn.Module] = [nn.Flatten()]
        for inputs, outputs in pairwise((math.prod(shape.dimensions), *self.settings.widths)):
            layers += [WideLinear(inputs, outputs), nn.ReLU(inplace=True)]
        return nn.Sequential(*layers)

    def cost(self, shape: InputShape) -> Cost:
        return _cost(math.prod(shape.dimensions), self.settings.widths)


@cache  # planning asks several times for every cell
def _cost(inputs: int, widths: tuple[int, ...]) -> Cost:
    weights, outputs = sum(a * b for a, b in pairwise((inputs, *widths))), sum(widths)
    return Cost(2 * weights, weights + outputs, 4 * (inputs + outputs))
