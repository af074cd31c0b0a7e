"""Saving an object and all that it holds as plain values, and restoring them into a freshly made twin.

Saved are numbers, text, tensors with their gradients, arrays, Python's containers, random generators, modules with
their modes and attributes, anything with a `state_dict`, and any object that keeps its state in attributes. An object
held in two places is one object again afterwards.

Nothing is pickled, so code is never saved. Functions, and objects that cannot be rebuilt from plain values, are
*fixed*: the twin has its own, and they must stay where `__init__` put them. What is neither, such as an iterator, is
refused.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import io
import logging
import random
import sys
import sysconfig
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from orbis_ray.errors import StageError
from orbis_ray.lazy import nn, torch

_SCALARS = (bool, int, float, str, type(None))
_CONTAINERS = (list, set, deque, dict)
_STANDARD = (*_CONTAINERS, bytearray, Counter, OrderedDict, defaultdict, SimpleNamespace)
_FACTORIES = {kind.__name__: kind for kind in (bool, int, float, str, *_STANDARD)}
_NEVER_STATE = (type, functools.partial, ModuleType, io.IOBase, logging.Logger)
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})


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
        if kind in _SCALARS:
            return value
        if id(value) in self._seen:
            return ["same", self._seen[id(value)][0]]
        if isinstance(value, np.generic | bytes):
            return ["bytes", np.frombuffer(value, np.uint8)] if kind is bytes else ["number", np.asarray(value)]
        if isinstance(value, enum.Enum) and _class_named(_name(kind)):
            return ["enum", _name(kind), value.name]
        if isinstance(value, set | frozenset) and any(map(_is_fixed_member, value)):
            self.fixed[place] = frozenset(value)  # a set has no positions by which to find the twin's members
            return ["fixed"]
        if isinstance(value, tuple | frozenset):
            items = [self._save(item, f"{place}[{at}]", in_library) for at, item in enumerate(value)]
            return ["tuple" if isinstance(value, tuple) else "frozenset", self._class(value, place), items]
        if _is_constant(value) or (in_library and not _can_save(value)):
            self.fixed[place] = kind if in_library else value
            return ["fixed"]
        if not _can_save(value):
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
        if generator := _generator_kind(value):
            return ["generator", generator, self._save(_generators()[generator].get(value), place, in_library)]
        if isinstance(value, dict):
            pairs = [
                [
                    self._save(key, f"key {at} of {place}", in_library),
                    self._save(item, f"{place}[{repr(key) if isinstance(key, _SCALARS) else f'key {at}'}]", in_library),
                ]
                for at, (key, item) in enumerate(value.items())
            ]
            factory = getattr(value, "default_factory", None)
            if factory and _FACTORIES.get(getattr(factory, "__name__", "")) is not factory:
                self.fixed[f"{place}.default_factory"], factory = factory, None
            return ["dict", self._class(value, place), factory and factory.__name__, pairs]
        if isinstance(value, list | set | deque | bytearray):
            items = [self._save(item, f"{place}[{at}]", in_library) for at, item in enumerate(value)]
            return ["items", self._class(value, place), getattr(value, "maxlen", None), items]
        if value is not self._root and _saves_itself(value):
            self.fixed[place] = type(value)
            return ["state_dict", self._save(value.state_dict(), f"{place}.state_dict()", in_library=False)]
        kind: type = type(value)
        is_library = _is_library(kind) and not isinstance(value, SimpleNamespace)
        prefix = f"{place}." if place else ""
        saved = {name: self._save(item, prefix + name, is_library) for name, item in attributes(value).items()}
        return ["object", self._class(value, place), saved]

    def _class(self, value: Any, place: str) -> str:
        name = _name(type(value))
        if not isinstance(value, tuple | frozenset) and _class_named(name) is not type(value):
            self.fixed[place] = type(value)
        return name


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
        return _class_named(name)[member]

    def _each(self, current: Any, nodes: list[Any]) -> list[Any]:
        held = list(current) if isinstance(current, list | tuple | deque) else []
        return [self.load(held[at] if at < len(held) else None, node) for at, node in enumerate(nodes)]

    def _tuple(self, current: Any, name: str, nodes: list[Any]) -> tuple[Any, ...]:
        kind = type(current) if _name(type(current)) == name else _class_named(name)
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
        kind = _generators()[name]
        generator = self._keep(current if _generator_kind(current) == name else kind.make())
        kind.set(generator, self.load(None, node))
        return generator

    def _instance(self, current: Any, name: str) -> Any:
        if _name(type(current)) == name:
            return current
        if not (kind := _class_named(name)):
            raise StageError(f"the checkpoint holds a {name}, which cannot be rebuilt")
        made = kind.__new__(kind)
        if isinstance(made, nn.Module):
            nn.Module.__init__(made)
        return made

    def _dict(self, current: Any, name: str, factory: str | None, pairs: list[Any]) -> Any:
        mapping = self._keep(self._instance(current, name))
        if factory:
            mapping.default_factory = _FACTORIES[factory]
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


def attributes(value: Any) -> dict[str, Any]:
    """An object's attributes, without those that its classes list in `not_state` and without a module's hooks."""
    kind: type = type(value)
    slots = {name: getattr(value, name) for name in _slots(kind) if hasattr(value, name)}
    excluded = _excluded(kind)
    return {name: item for name, item in (getattr(value, "__dict__", {}) | slots).items() if name not in excluded}


def is_users(kind: type) -> bool:
    """Whether a class comes from a user's own code: not from this package, Python or an installed library."""
    return not kind.__module__.startswith("orbis_ray.") and not _is_library(kind)


@functools.cache
def _is_library(kind: type) -> bool:
    if kind.__module__.startswith("orbis_ray.") or hasattr(kind, "not_state"):
        return False
    path = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return kind.__module__.partition(".")[0] in sys.stdlib_module_names or path.startswith(_LIBRARY_FOLDERS)


@functools.cache
def _excluded(kind: type) -> frozenset[str]:
    hooks = [name for name in vars(nn.Module()) if "hook" in name] if issubclass(kind, nn.Module) else []
    return frozenset([*hooks, *(name for base in kind.__mro__ for name in vars(base).get("not_state", ()))])


@functools.cache
def _slots(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return [name for name, member in members if inspect.ismemberdescriptor(member)]


def _saves_itself(value: Any) -> bool:
    own = getattr(type(value), "state_dict", None)
    has_own = own is not None and hasattr(value, "load_state_dict") and not hasattr(own, "is_automatic")
    return has_own and not isinstance(value, nn.Module)


def _is_constant(value: Any) -> bool:
    """Code, values that are hashed by their content, and this package's objects that hold no state."""
    kind = type(value)
    if isinstance(value, _NEVER_STATE) or inspect.isroutine(value):
        return True
    if isinstance(value, torch.Tensor | nn.Module) or dataclasses.is_dataclass(kind) or hasattr(kind, "state_dict"):
        return False
    is_value = kind.__hash__ not in (None, object.__hash__) and (not is_users(kind) or hasattr(kind, "model_fields"))
    return is_value or kind.__module__.startswith("orbis_ray.") or isinstance(value, enum.Enum)


def _can_save(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return value.layout == torch.strided and not value.is_complex()
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    if isinstance(value, (*_CONTAINERS, bytearray)) or _generator_kind(value) or _saves_itself(value):
        return True
    kind: type = type(value)
    is_opaque = isinstance(value, Iterator) and not is_users(kind)
    return not is_opaque and (hasattr(value, "__dict__") or bool(_slots(kind)))


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _class_named(name: str) -> Any:
    """A class that a checkpoint may make an empty instance of, or None. Nothing is imported, and nothing called."""
    module, _, path = name.partition(":")
    kind = functools.reduce(lambda owner, part: getattr(owner, part, None), path.split("."), sys.modules.get(module))
    if not isinstance(kind, type):
        return None
    is_plain = kind in _STANDARD or issubclass(kind, nn.Module | enum.Enum | tuple)
    return kind if is_plain or not _is_library(kind) else None


def _is_fixed_member(member: Any) -> bool:
    if isinstance(member, tuple | frozenset):
        return any(map(_is_fixed_member, member))
    is_named = isinstance(member, enum.Enum) and _class_named(_name(type(member)))
    return not (is_named or isinstance(member, (*_SCALARS, bytes, np.generic))) and _is_constant(member)


@dataclasses.dataclass(frozen=True)
class _Generator:
    """How one kind of random generator is made, read and set."""

    make: Callable[[], Any]
    get: Callable[[Any], Any]
    set: Callable[[Any, Any], Any]


def _set_bits(generator: np.random.Generator, state: Any) -> None:
    generator.bit_generator.state = state


@functools.cache
def _generators() -> dict[str, _Generator]:
    legacy = np.random.RandomState
    return {
        "numpy": _Generator(np.random.default_rng, lambda generator: generator.bit_generator.state, _set_bits),
        "numpy legacy": _Generator(legacy, legacy.get_state, legacy.set_state),
        "python": _Generator(random.Random, random.Random.getstate, random.Random.setstate),
        "torch": _Generator(torch.Generator, torch.Generator.get_state, torch.Generator.set_state),
    }


def _generator_kind(value: Any) -> str | None:
    kinds = {np.random.Generator: "numpy", np.random.RandomState: "numpy legacy", random.Random: "python"}
    return "torch" if type(value) is torch.Generator else kinds.get(type(value))
