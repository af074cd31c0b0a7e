"""Restoring the plain values of a `Snapshot` into a freshly made twin of the object that they were saved from."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from orbis_ray.errors import StageError
from orbis_ray.lazy import nn, torch
from orbis_ray.training.state.value_kinds import (
    FACTORIES,
    attributes,
    class_name,
    class_named,
    generator_kind,
    generators,
)


def restore(root: Any, content: Any) -> None:
    """Give `root` the state that a `Snapshot` of its twin had."""
    _Restorer().load(root, content)


class _Restorer:
    """Restores in place where it can, since optimisers and other objects refer to what is there."""

    def __init__(self) -> None:
        self._loaded: list[Any] = []
        self._reused: set[int] = set()
        self._written: set[int] = set()

    def load(self, current: Any, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        tag, *content = node
        # Two places may have begun with one object, and have one each by now.
        return getattr(self, f"_{tag}")(None if tag != "fixed" and id(current) in self._reused else current, *content)

    def _keep(self, value: Any) -> Any:
        self._loaded.append(value)
        self._reused.add(id(value))
        return value

    def _same(self, current: Any, number: int) -> Any:
        return self._loaded[number]

    def _fixed(self, current: Any) -> Any:
        return current

    def _bytes(self, current: Any, array: np.ndarray) -> bytes:
        return array.tobytes()

    def _number(self, current: Any, array: np.ndarray) -> Any:
        return array[()]

    def _enum(self, current: Any, name: str, member: str) -> Any:
        return class_named(name)[member]

    def _each(self, current: Any, nodes: list[Any]) -> list[Any]:
        held = list(current) if isinstance(current, list | tuple | deque) else []
        return [self.load(held[at] if at < len(held) else None, node) for at, node in enumerate(nodes)]

    def _tuple(self, current: Any, name: str, nodes: list[Any]) -> tuple[Any, ...]:
        kind = type(current) if class_name(type(current)) == name else class_named(name)
        return tuple.__new__(kind if hasattr(kind, "_fields") else tuple, self._each(current, nodes))

    def _frozenset(self, current: Any, name: str, nodes: list[Any]) -> frozenset[Any]:
        return frozenset(self._each(None, nodes))

    def _tensor(self, current: Any, saved: torch.Tensor, gradient: Any, learns: bool, is_parameter: bool) -> Any:
        fits = isinstance(current, torch.Tensor) and current.is_leaf
        fits = fits and (current.shape, current.dtype, current.device) == (saved.shape, saved.dtype, saved.device)
        if fits and not current.equal(saved):
            # Its memory may belong to a tensor that has its values already, or be one value repeated.
            fits = current.data_ptr() not in self._written and 0 not in current.stride()
            if fits:
                current.detach().copy_(saved)
        if not fits:
            current = nn.Parameter(saved.clone(), learns) if is_parameter else saved.clone()
        current.requires_grad_(learns).grad = None if gradient is None else torch.empty_like(current).copy_(gradient)
        self._written.add(current.data_ptr())
        return self._keep(current)

    def _array(self, current: Any, saved: np.ndarray) -> np.ndarray:
        fits = isinstance(current, np.ndarray) and (current.shape, current.dtype) == (saved.shape, saved.dtype)
        if not (fits and current.flags.writeable):
            return self._keep(saved.copy())
        current[...] = saved
        return self._keep(current)

    def _generator(self, current: Any, name: str, node: Any) -> Any:
        kind = generators()[name]
        generator = self._keep(current if generator_kind(current) == name else kind.make())
        kind.set(generator, self.load(None, node))
        return generator

    def _instance(self, current: Any, name: str) -> Any:
        if class_name(type(current)) == name:
            return current
        if not (kind := class_named(name)):
            raise StageError(f"the checkpoint holds a {name}, which cannot be rebuilt")
        made = kind.__new__(kind)
        if isinstance(made, nn.Module):
            nn.Module.__init__(made)
        return made

    def _dict(self, current: Any, name: str, factory: str | None, pairs: list[Any]) -> Any:
        mapping = self._keep(self._instance(current, name))
        if factory:
            mapping.default_factory = FACTORIES[factory]
        before = dict(mapping)
        mapping.clear()
        keys = iter(before)
        for key_node, node in pairs:
            key = self.load(next(keys, None), key_node)
            mapping[key] = self.load(before.get(key), node)
        return mapping

    def _items(self, current: Any, name: str, longest: int | None, nodes: list[Any]) -> Any:
        items = self._instance(current, name)
        if isinstance(items, deque) and items.maxlen != longest:
            deque.__init__(items, list(items), longest)
        loaded = self._each(self._keep(items), nodes)
        items.clear()
        (items.update if isinstance(items, set) else items.extend)(loaded)
        return items

    def _state_dict(self, current: Any, node: Any) -> Any:
        self._keep(current).load_state_dict(self.load(None, node))
        return current

    def _object(self, current: Any, name: str, nodes: dict[str, Any]) -> Any:
        value = self._keep(self._instance(current, name))
        before = attributes(value)
        for attribute in before.keys() - nodes.keys():
            object.__delattr__(value, attribute)
        for attribute, node in nodes.items():
            object.__setattr__(value, attribute, self.load(before.get(attribute), node))
        return value
