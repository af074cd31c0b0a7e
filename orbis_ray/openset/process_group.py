"""The workers that train one network together, each on its part of every batch.

Every worker computes the whole batch's loss, but differentiates it only through its own part, so the sum of their
gradients is the gradient that one device would find.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from orbis_ray.errors import InputError
from orbis_ray.lazy import torch
from orbis_ray.store.entries import Store
from orbis_ray.training.state.checkpoints import Checkpoints


class ProcessGroupBroken(BaseException):
    """Another worker has gone. Not an Exception, as it is no fault of the stage, which starts again."""


@dataclass(frozen=True)
class ProcessGroup:
    """This worker's place among those that train one network. A group of one exchanges nothing."""

    rank: int = 0
    size: int = 1

    @classmethod
    def of(cls, size: int) -> ProcessGroup:
        """The group that this process has joined."""
        if size == 1:
            return cls()
        if not torch.distributed.is_initialized():
            raise InputError(f"encoder.workers: {size} workers need Ray, and this runs in one process. Set it to 1.")
        return cls(torch.distributed.get_rank(), size)

    def part(self, rows: np.ndarray) -> np.ndarray:
        """This worker's share of the rows. All shares are equal, so up to `size` − 1 rows go to nobody."""
        count = len(rows) // self.size
        return rows[self.rank * count : (self.rank + 1) * count]

    def gather_views(self, own: torch.Tensor) -> torch.Tensor:
        """Each worker's [2b, D] first and then second views, as the whole batch's [2B, D] in that same order."""
        if self.size == 1:
            return own
        parts = [torch.empty_like(own) for _ in range(self.size)]
        _together(torch.distributed.all_gather, parts, own.detach().contiguous())
        parts[self.rank] = own
        return torch.stack([part.unflatten(0, (2, -1)) for part in parts], dim=1).flatten(0, 2)

    def replicate(self, network: torch.nn.Module) -> torch.nn.Module:
        """The network to call, so that `gradients` covers all the workers."""
        if self.size == 1:
            return network
        # Looking for unused parameters also keeps the order of summation the same after a restart.
        replica = partial(torch.nn.parallel.DistributedDataParallel, broadcast_buffers=False)
        return _together(partial(replica, find_unused_parameters=True), network)

    def gradients(self, loss: torch.Tensor, parameters: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        """The gradients of the whole batch's loss, which came from the network that `replicate` gave."""
        if self.size == 1:
            return torch.autograd.grad(loss, parameters, materialize_grads=True)
        _together((loss * self.size).backward)  # DistributedDataParallel takes the workers' mean
        return [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]

    def from_leader(self, array: np.ndarray, device: str) -> np.ndarray:
        """The first worker's array, given one of its shape by each."""
        tensor = torch.tensor(array, device=device)
        _together(torch.distributed.broadcast, tensor, 0)
        return tensor.cpu().numpy()


class GroupCheckpoints(Checkpoints):
    """Checkpoints that the first worker writes and hands to the others, so that all resume from the same one."""

    def __init__(self, store: Store, key: str, group: ProcessGroup, device: str) -> None:
        super().__init__(store, key)
        self._group, self._device = group, device

    def save(self, step: int, state: Any) -> None:
        if self._group.rank == 0:
            super().save(step, state)

    def latest_step(self) -> int:
        own = super().latest_step() if self._group.rank == 0 else 0
        return int(self._group.from_leader(np.array([own]), self._device)[0])

    def _content(self, step: int) -> bytes | None:
        leads = self._group.rank == 0
        content = (super()._content(step) if leads else None) or b""
        if not (length := int(self._group.from_leader(np.array([len(content)]), self._device)[0])):
            return None
        own = np.frombuffer(content, np.uint8) if leads else np.zeros(length, np.uint8)
        return self._group.from_leader(own, self._device).tobytes()

    def clear(self) -> None:
        if self._group.rank == 0:
            super().clear()


def _together(collective: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return collective(*arguments)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise ProcessGroupBroken(str(error)) from None
