"""Saving an object and all that it holds as plain values, which `restoring.py` gives to a freshly made twin.

Saved are numbers, text, tensors with their gradients, arrays, Python's containers, random generators, modules with
their modes and attributes, anything with a `state_dict`, and any object that keeps its state in attributes. An object
held in two places is one object again afterwards.

Nothing is pickled, so code is never saved. Functions, and objects that cannot be rebuilt from plain values, are
*fixed*: the twin has its own, and they must stay where `__init__` put them. What is neither, such as an iterator, is
refused.
"""

from __future__ import annotations

import enum
from collections import deque
from types import SimpleNamespace
from typing import Any

import numpy as np

from orbis_ray.errors import StageError
from orbis_ray.lazy import nn, torch
from orbis_ray.training.state.value_kinds import (
    FACTORIES,
    SCALARS,
    attributes,
    can_save,
    class_name,
    class_named,
    generator_kind,
    generators,
    is_constant,
    is_fixed_member,
    is_library,
    saves_itself,
)


class Snapshot:
    """The state of an object at one moment. It refers to the object's tensors, and does not copy them."""

    def __init__(self, root: Any, name: str = "self") -> None:
        self.fixed: dict[str, Any] = {}
        """What a twin must have of its own, by the place where it is held."""
        self._seen: dict[int, tuple[int, Any]] = {}
        self._root = root
        self.content = self._save(root, name, in_library=False)

    def check_against(self, first: dict[str, Any]) -> None:
        """Refuse a state that a twin could not take on, given what was `fixed` when the object was new."""
        for place, value in self.fixed.items():
            if place not in first or not (first[place] is value or first[place] == value):
                raise StageError(
                    f"{place} was set during training to something that a checkpoint cannot rebuild, so a resumed run "
                    "would differ. Set it once in __init__, or list it in not_state if training does not depend on it."
                )

    def _save(self, value: Any, place: str, in_library: bool) -> Any:
        kind = type(value)
        if kind in SCALARS:
            return value
        if id(value) in self._seen:
            return ["same", self._seen[id(value)][0]]
        if isinstance(value, np.generic | bytes):
            return ["bytes", np.frombuffer(value, np.uint8)] if kind is bytes else ["number", np.asarray(value)]
        if isinstance(value, enum.Enum) and class_named(class_name(kind)):
            return ["enum", class_name(kind), value.name]
        if isinstance(value, set | frozenset) and any(map(is_fixed_member, value)):
            self.fixed[place] = frozenset(value)  # a set has no positions by which to find the twin's members
            return ["fixed"]
        if isinstance(value, tuple | frozenset):
            items = [self._save(item, f"{place}[{at}]", in_library) for at, item in enumerate(value)]
            return ["tuple" if isinstance(value, tuple) else "frozenset", self._class(value, place), items]
        if is_constant(value) or (in_library and not can_save(value)):
            self.fixed[place] = kind if in_library else value
            return ["fixed"]
        if not can_save(value):
            raise StageError(
                f"{place} is a {kind.__name__} that a checkpoint cannot hold, so a resumed run would differ. Use "
                "tensors, arrays, containers or an object with state_dict, draw from context.rng or context.sampler "
                "by step, or list it in not_state if training does not depend on it."
            )
        self._seen[id(value)] = (len(self._seen), value)
        return self._save_changeable(value, place, in_library)

    def _save_changeable(self, value: Any, place: str, in_library: bool) -> list[Any]:
        if isinstance(value, torch.Tensor):
            gradient, learns = (value.grad, value.requires_grad) if value.is_leaf else (None, False)
            return ["tensor", value.detach(), gradient, learns, isinstance(value, nn.Parameter)]
        if isinstance(value, np.ndarray):
            return ["array", value]
        if generator := generator_kind(value):
            return ["generator", generator, self._save(generators()[generator].get(value), place, in_library)]
        if isinstance(value, dict):
            pairs = [
                [
                    self._save(key, f"key {at} of {place}", in_library),
                    self._save(item, f"{place}[{repr(key) if isinstance(key, SCALARS) else f'key {at}'}]", in_library),
                ]
                for at, (key, item) in enumerate(value.items())
            ]
            factory = getattr(value, "default_factory", None)
            if factory and FACTORIES.get(getattr(factory, "__name__", "")) is not factory:
                self.fixed[f"{place}.default_factory"], factory = factory, None
            return ["dict", self._class(value, place), factory and factory.__name__, pairs]
        if isinstance(value, list | set | deque | bytearray):
            items = [self._save(item, f"{place}[{at}]", in_library) for at, item in enumerate(value)]
            return ["items", self._class(value, place), getattr(value, "maxlen", None), items]
        if value is not self._root and saves_itself(value):
            self.fixed[place] = type(value)
            return ["state_dict", self._save(value.state_dict(), f"{place}.state_dict()", in_library=False)]
        kind: type = type(value)
        of_library = is_library(kind) and not isinstance(value, SimpleNamespace)
        prefix = f"{place}." if place else ""
        saved = {name: self._save(item, prefix + name, of_library) for name, item in attributes(value).items()}
        return ["object", self._class(value, place), saved]

    def _class(self, value: Any, place: str) -> str:
        name = class_name(type(value))
        if not isinstance(value, tuple | frozenset) and class_named(name) is not type(value):
            self.fixed[place] = type(value)
        return name
