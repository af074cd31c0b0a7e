"""Parting a finished network from its last layer, for the methods that read or refit that layer."""

from __future__ import annotations

from typing import Any

from orbis_ray.lazy import nn


def split_last_layer(network: Any) -> tuple[nn.Module, nn.Linear]:
    """A classifier in two parts: the layers before its last, and the last."""
    layers: list[Any] = list(network.head) if isinstance(network.head, nn.Sequential) else [network.head]
    return nn.Sequential(network.backbone, *layers[:-1]), layers[-1]
