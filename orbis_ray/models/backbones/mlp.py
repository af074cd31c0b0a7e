"""A multi-layer perceptron on vectors or flattened pixels, with a ReLU after each layer."""

from __future__ import annotations

import math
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
        for inputs, outputs in self._layers(shape):
            layers += [WideLinear(inputs, outputs), nn.ReLU(inplace=True)]
        return nn.Sequential(*layers)

    def cost(self, shape: InputShape) -> Cost:
        layers = self._layers(shape)
        weights, outputs = sum(a * b for a, b in layers), sum(self.settings.widths)
        return Cost(2 * weights, weights + outputs, 4 * (layers[0][0] + outputs))

    def _layers(self, shape: InputShape) -> list[tuple[int, int]]:
        return list(pairwise((math.prod(shape.dimensions), *self.settings.widths)))
