"""How much memory a step takes, and recomputing activations so that it takes less."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from orbis_ray.lazy import nn, torch
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.shape import InputShape

_HALF_PRECISION_SHARE = 0.55
"""The activations in bfloat16, as a share of float32's. Inputs, pooling indices and statistics keep their size."""
_OVERHEAD = 1.5
"""Gradients in flight, work space and the allocator's gaps, fitted to the peak resident memory of ResNets on a CPU."""
_RECOMPUTED_SHARE = 0.6
"""What stays under `recomputing`: a ResNet's stem, the input of each block, and one block. Transformers keep less."""
_SAFE_SHARE_OF_ROOM = 0.85


class Memory(NamedTuple):
    """The estimated bytes that training takes on its device, beyond torch itself and the stored inputs."""

    weights: float
    """The weights, with their gradients and the optimiser's moments."""
    activations: float

    @classmethod
    def of(cls, backbone: Backbone, shape: InputShape, precision: str, inputs: float, networks: float = 1) -> Memory:
        """The estimate for that many networks with two moments each, and that many `inputs` in one backward pass."""
        cost, share = backbone.cost(shape), _HALF_PRECISION_SHARE if precision == "bf16" else 1
        return cls(16 * networks * cost.parameters, _OVERHEAD * share * inputs * cost.activation_bytes)

    @property
    def plain(self) -> float:
        """The peak if every activation is kept."""
        return self.weights + self.activations

    @property
    def least(self) -> float:
        """The peak under `recomputing`."""
        return self.weights + _RECOMPUTED_SHARE * self.activations

    def is_tight(self, device: torch.device) -> bool:
        """Whether a plain step may not fit in what is free on this device now."""
        if device.type == "cuda":
            room = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        else:
            import psutil

            room = psutil.virtual_memory().available
        return self.plain > _SAFE_SHARE_OF_ROOM * room


@contextlib.contextmanager
def recomputing(networks: Iterable[nn.Module]) -> Iterator[None]:
    """Within it, each block of these networks keeps only its input, and runs again in the backward pass.

    Gradients, dropout and BatchNorm's statistics are exactly what they would have been, for a third more arithmetic.
    """
    blocks = {block for network in networks for block in _blocks(network) if "forward" not in vars(block)}
    for block in blocks:
        block.forward = partial(_checkpointed, block)
    try:
        yield
    finally:
        for block in blocks:
            del block.forward


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    """The innermost members of sequences that have layers of their own: residual blocks and Transformer layers."""
    for child in module.children():
        inner = list(_blocks(child))
        is_member = isinstance(module, nn.Sequential | nn.ModuleList) and not isinstance(child, nn.ModuleList)
        is_block = is_member and not inner and not isinstance(child, nn.Sequential) and bool(list(child.children()))
        yield from [child] if is_block else inner


def _checkpointed(block: nn.Module, *arguments: Any, **options: Any) -> Any:
    from torch.utils.checkpoint import checkpoint

    forward = partial(type(block).forward, block, **options)
    if not torch.is_grad_enabled():
        return forward(*arguments)
    return checkpoint(
        forward, *arguments, use_reentrant=False, context_fn=lambda: (contextlib.nullcontext(), _SpareBuffers(block))
    )


class _SpareBuffers:
    """Within it, a block updates copies of its buffers, so that its second run leaves BatchNorm's statistics alone."""

    def __init__(self, block: nn.Module) -> None:
        self._block = block

    def __enter__(self) -> None:
        self._own = [(layer, *each) for layer in self._block.modules() for each in layer.named_buffers(recurse=False)]
        for layer, name, buffer in self._own:
            setattr(layer, name, buffer.clone())

    def __exit__(self, *error: object) -> None:
        for layer, name, buffer in self._own:
            setattr(layer, name, buffer)
