"""A grid of a sweep file or of a variant: its axes, and the points that they multiply out to."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from orbis_ray.spec.layers import Given, Layer, Origin, as_layer, as_list, as_mapping, dotted, with_rivals, without

Product = dict[str, list[Layer]]
"""The values of each axis. One may hold several settings, as in `train: [{lr: 1, steps: 5}, {lr: 2, steps: 3}]`."""


@dataclass(frozen=True)
class Grid:
    """A union of products. No grid at all is one product without axes, which has one point."""

    products: list[Product] = field(default_factory=lambda: [{}])

    @classmethod
    def read(cls, written: Any, origin: Origin) -> "Grid":
        """The grid that is written as a mapping of axes, or as a list of such mappings."""
        products = (as_layer(dotted(as_mapping(each, "a grid", origin), origin)) for each in as_list(written) or [{}])
        return cls([{name: _values(axis) for name, axis in axes.items()} for axes in products])

    @property
    def size(self) -> int:
        return sum(math.prod(map(len, product.values())) for product in self.products)

    @property
    def swept(self) -> set[str]:
        """The dotted names of the settings that it sets."""
        return {key for product in self.products for axis in product.values() for value in axis for key in value}

    def points(self) -> Iterator[Layer]:
        for product in self.products:
            for values in itertools.product(*product.values()):
                yield as_layer(given for value in values for given in value.values())

    def without(self, keys: set[str]) -> "Grid":
        """The grid that is left once these settings are fixed."""
        return Grid(
            [
                {name: [without(value, keys) for value in axis] for name, axis in without(product, keys).items()}
                for product in self.products
            ]
        )

    def with_axes(self, axes: Product) -> "Grid":
        """This grid with these axes in each product, in place of any of the same name."""
        return Grid([product | axes for product in self.without(with_rivals(axes)).products])


def _values(axis: Given) -> list[Layer]:
    values = as_list(axis.written)
    if not values:
        raise axis.refused("an axis needs a list of at least one value")
    if sum(type(value) is int and value == 0 for value in values) > 1:
        raise axis.refused("0 is listed twice. If those are decimal commas, write points: 0.1, not 0,1")
    return [as_layer(dotted({axis.key: value}, axis.origin)) for value in values]
