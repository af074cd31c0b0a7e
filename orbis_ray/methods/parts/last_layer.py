"""Methods that take a finished network and fit only its last layer again, on features that are computed once."""

from __future__ import annotations

from typing import Any

from orbis_ray.lazy import nn, torch
from orbis_ray.training.method import Method


def split_last_layer(network: Any) -> tuple[nn.Module, nn.Linear]:
    """All of a classifier but its last layer, and that layer."""
    layers: list[Any] = list(network.head) if isinstance(network.head, nn.Sequential) else [network.head]
    return nn.Sequential(network.backbone, *layers[:-1]), layers[-1]


class Refitting(Method):
    """Starts from the earlier trial `first`, which has the recipe and the add-ons, and then calls `refit`."""

    trains = False

    def refit(self, last: nn.Linear, features: torch.Tensor, labels: torch.Tensor) -> None:
        """Train `last` in place, given the [N, width] features and the [N] labels of the training set."""
        raise NotImplementedError

    def finish(self) -> None:
        context = self.context
        body, last = split_last_layer(context.earlier_network("first", self.network))
        self.refit(last, context.predict(body, context.data.inputs), context.tensor(context.data.labels.label))
