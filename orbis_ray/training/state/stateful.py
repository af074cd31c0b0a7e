"""Objects whose whole state can be saved and restored without listing it."""

from __future__ import annotations

import contextlib
import copy
from collections import deque
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from orbis_ray.lazy import nn, torch
from orbis_ray.training.state.restoring import restore
from orbis_ray.training.state.snapshot import Snapshot
from orbis_ray.training.state.value_kinds import attributes, is_users


class Stateful:
    """An object whose attributes, and all that they hold, are its state. `snapshot.py` says what can be saved."""

    not_state: ClassVar[tuple[str, ...]] = ()
    """Attributes that never change, or belong to someone else. A subclass's names add to those of its bases."""

    def state_dict(self) -> dict[str, Any]:
        """The state as nested lists and dicts of tensors, arrays and JSON scalars."""
        return {"state": Snapshot(self).content}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take on a saved state. The object must have been made as the saved one was."""
        restore(self, state["state"])

    state_dict.is_automatic = True  # type: ignore[attr-defined]

    def adopt_class_attributes(self) -> None:
        """Copy the lists, tensors and the like in a plug-in's class body, which all its trials would share."""
        for name in {name for base in type(self).__mro__ if is_users(base) for name in vars(base) if name[:2] != "__"}:
            value = getattr(type(self), name)
            if isinstance(value, list | dict | set | deque | np.ndarray | np.random.Generator | torch.Tensor):
                vars(self).setdefault(name, copy.deepcopy(value))

    def train(self, mode: bool = True) -> None:
        """Put every module that this object holds in training or evaluation mode."""
        for module in self.held_modules():
            module.train(mode)

    @contextlib.contextmanager
    def evaluation_mode(self) -> Iterator[None]:
        """Within it, every module is in evaluation mode. Afterwards each submodule is in the mode that it had."""
        held = self.held_modules()
        modes = {module: module.training for each in held for module in each.modules()}
        try:
            self.train(False)
            yield
        finally:  # after an error too, since other trials may share a network
            for module in held:
                module.train(modes[module])  # for a class that does more in `train` than set the flag
            for module, mode in modes.items():
                module.training = mode

    def held_modules(self) -> list[nn.Module]:
        """The outermost modules among its attributes, and in the containers and objects that it holds."""
        found, waiting, seen = [], [self], set()
        while waiting:
            value: Any = waiting.pop()
            if isinstance(value, int | float | str) or id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, nn.Module):
                found.append(value)
            elif isinstance(value, list | tuple | deque | dict):
                waiting += value.values() if isinstance(value, dict) else value
            elif isinstance(value, Stateful) or is_users(type(value)):
                waiting += attributes(value).values()
        return found
