"""A small convolutional network: 3 × 3 convolutions of stride 2, each with BatchNorm and ReLU, then average pooling."""

from __future__ import annotations

from itertools import pairwise
from typing import Annotated

from pydantic import Field

from orbis_ray.lazy import nn
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.cost import Cost
from orbis_ray.models.shape import InputShape
from orbis_ray.settings import Count, Settings


class CnnSettings(Settings):
    """The `cnn.*` settings."""

    widths: Annotated[tuple[Count, ...], Field(min_length=1)] = (32, 64, 128)
    """The channels of each convolution."""


class Cnn(Backbone):
    """Convolutions of the widths `cnn.widths`."""

    name = "cnn"
    Settings = CnnSettings

    def build(self, size: int) -> nn.Module:
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise((3, *self.settings.widths)):
            convolution = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())

    def cost(self, shape: InputShape) -> Cost:
        side, flops, parameters, activations = shape.size, 0, 0, 3 * shape.size**2
        for inputs, outputs in pairwise((3, *self.settings.widths)):
            side = (side + 1) // 2
            flops += 2 * 9 * inputs * outputs * side**2
            parameters += 9 * inputs * outputs + 2 * outputs
            activations += 2 * outputs * side**2  # before and after BatchNorm
        return Cost(flops, parameters, 4 * activations)

    def seconds(self, shape: InputShape | int) -> float:
        return 4 * super().seconds(shape)  # such thin convolutions are bound by memory
