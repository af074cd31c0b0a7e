"""What a backbone costs in time and memory, and a cache that lets planning know it without importing torch."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from typing import Any, NamedTuple

from orbis_ray.graph.code import code_digest
from orbis_ray.lazy import nn, torch
from orbis_ray.store import files
from orbis_ray.store.hashing import value_digest

_FLOPS_PER_SECOND = 1.8e11
"""The rough speed of one core: a ResNet-18 at 224 px takes 0.02 s."""


class Cost(NamedTuple):
    """The size of a backbone, and its work on one input."""

    flops: float
    """The operations of the forward pass, with a multiply-add counted as two."""
    parameters: int
    activation_bytes: float
    """The memory that the forward pass keeps for the backward pass, in float32."""

    @property
    def seconds(self) -> float:
        """A rough time of the forward pass on one core."""
        return self.flops / _FLOPS_PER_SECOND

    def scaled(self, factor: float) -> Cost:
        """The cost on an input that has `factor` times the pixels or tokens."""
        return Cost(self.flops * factor, self.parameters, self.activation_bytes * factor)


def measured_cost(build: Callable[[], nn.Module], batch: torch.Tensor) -> Cost:
    """Count one forward pass, in training mode, of the module that `build` makes."""
    # The meta device takes no arithmetic and no memory, but cannot run a model that reads values, as DeBERTa does.
    with contextlib.suppress(RuntimeError), torch.device("meta"):
        return _counted(build(), batch.to("meta"))
    return _counted(build(), batch)


def _counted(module: nn.Module, batch: torch.Tensor) -> Cost:
    from torch.utils.flop_counter import FlopCounterMode

    weights = {id(parameter.untyped_storage()) for parameter in module.parameters()}
    saved: dict[int, torch.UntypedStorage] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()  # views share one
        saved[id(storage)] = storage
        return tensor

    with FlopCounterMode(display=False) as counter, torch.autograd.graph.saved_tensors_hooks(note, lambda kept: kept):
        module.train()(batch)
    activations = sum(storage.nbytes() for key, storage in saved.items() if key not in weights)
    parameters = sum(parameter.numel() for parameter in module.parameters())
    return Cost(counter.get_total_flops() / len(batch), parameters, activations / len(batch))


def remembered(question: list[Any], answer: Callable[[], Any]) -> Any:
    """The JSON value `answer()`, computed once on this machine. `question` holds the library versions that fix it."""
    path = f"{files.node_cache()}/models/{value_digest([question, code_digest((answer.__module__,))])}.json"
    with contextlib.suppress(OSError, ValueError):
        return json.loads(files.read(path))
    content = json.dumps(answer()).encode()
    with contextlib.suppress(OSError):
        files.write(path, content)
    return json.loads(content)
