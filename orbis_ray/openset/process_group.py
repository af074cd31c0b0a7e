"""The workers that train one network together, each on its part of every batch. A team of one needs no network.

Every worker computes the whole batch's loss, but differentiates it only through its own part, so the sum of their
gradients is the gradient that one device would find.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orbis_ray.errors import InputError
from orbis_ray.lazy import torch
from orbis_ray.store.entries import Store
from orbis_ray.training.checkpoints import Checkpoints


class ProcessGroupBroken(BaseException):
    """Another worker has gone. Not an Exception, as it is no fault of the stage, which goes on with a new team."""


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @classmethod
    def of(cls, size: int) -> ProcessGroup:
        """The team that this process has joined."""
        if size == 1:
            return cls()
        if not torch.distributed.is_initialized():
            raise InputError(f"encoder.workers: {size} workers need Ray, and this runs in one process. Set it to 1.")
        return cls(torch.distributed.get_rank(), size)

    def part(self, rows: np.ndarray) -> np.ndarray:
        """This worker's share. All shares are equal, so up to `size` − 1 rows go to nobody."""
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

    def sum(self, tensors: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        if self.size == 1:
            return tensors
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        _together(torch.distributed.all_reduce, flat)
        pieces = flat.split([tensor.numel() for tensor in tensors])
        return [piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]

    def from_leader(self, array: np.ndarray, device: str) -> np.ndarray:
        """The first worker's array, given one of its shape by each."""
        tensor = torch.tensor(array, device=device)
        _together(torch.distributed.broadcast, tensor, 0)
        return tensor.cpu().numpy()


class TeamCheckpoints(Checkpoints):
    """The first worker keeps them. It hands the latest to the others, who might find another one a moment later."""

    def __init__(self, store: Store, key: str, team: ProcessGroup, device: str) -> None:
        super().__init__(store, key)
        self._team, self._device = team, device

    def save(self, step: int, state: Any) -> None:
        if self._team.rank == 0:
            super().save(step, state)

    def latest(self) -> tuple[int, bytes] | None:
        leads = self._team.rank == 0
        step, content = (super().latest() if leads else None) or (0, b"")
        step, length = self._team.from_leader(np.array([step, len(content)]), self._device).tolist()
        if not length:
            return None
        own = np.frombuffer(content, np.uint8) if leads else np.zeros(length, np.uint8)
        return step, self._team.from_leader(own, self._device).tobytes()

    def clear(self) -> None:
        if self._team.rank == 0:
            super().clear()


def _together(collective: Callable[..., Any], *arguments: Any) -> None:
    try:
        collective(*arguments)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise ProcessGroupBroken(str(error)) from None
