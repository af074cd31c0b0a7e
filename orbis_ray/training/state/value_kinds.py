"""How a checkpoint sorts values: those that it saves, those that are code, and the classes that it may rebuild."""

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

from orbis_ray.lazy import nn, torch

SCALARS = (bool, int, float, str, type(None))
_CONTAINERS = (list, set, deque, dict)
_STANDARD = (*_CONTAINERS, bytearray, Counter, OrderedDict, defaultdict, SimpleNamespace)
FACTORIES = {kind.__name__: kind for kind in (bool, int, float, str, *_STANDARD)}
_NEVER_STATE = (type, functools.partial, ModuleType, io.IOBase, logging.Logger)
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})


def attributes(value: Any) -> dict[str, Any]:
    """An object's attributes, without those that its classes list in `not_state` and without a module's hooks."""
    kind: type = type(value)
    slots = {name: getattr(value, name) for name in _slots(kind) if hasattr(value, name)}
    excluded = _excluded(kind)
    return {name: item for name, item in (getattr(value, "__dict__", {}) | slots).items() if name not in excluded}


def is_users(kind: type) -> bool:
    """Whether a class comes from a user's own code: not from this package, Python or an installed library."""
    return not kind.__module__.startswith("orbis_ray.") and not is_library(kind)


@functools.cache
def is_library(kind: type) -> bool:
    """Whether a class comes from Python or an installed library. An installed plug-in's components do not count."""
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


def saves_itself(value: Any) -> bool:
    """Whether an object has a `state_dict` of its own writing, as an optimiser does. A module's is not used."""
    own = getattr(type(value), "state_dict", None)
    has_own = own is not None and hasattr(value, "load_state_dict") and not hasattr(own, "is_automatic")
    return has_own and not isinstance(value, nn.Module)


def is_constant(value: Any) -> bool:
    """Whether a value is code, is hashed by its content, or is an object of this package that holds no state."""
    kind = type(value)
    if isinstance(value, _NEVER_STATE) or inspect.isroutine(value):
        return True
    if isinstance(value, torch.Tensor | nn.Module) or dataclasses.is_dataclass(kind) or hasattr(kind, "state_dict"):
        return False
    is_value = kind.__hash__ not in (None, object.__hash__) and (not is_users(kind) or hasattr(kind, "model_fields"))
    return is_value or kind.__module__.startswith("orbis_ray.") or isinstance(value, enum.Enum)


def can_save(value: Any) -> bool:
    """Whether a changeable value's state can be read out, which an iterator's or a sparse tensor's cannot."""
    if isinstance(value, torch.Tensor):
        return value.layout == torch.strided and not value.is_complex()
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    if isinstance(value, (*_CONTAINERS, bytearray)) or generator_kind(value) or saves_itself(value):
        return True
    kind: type = type(value)
    is_opaque = isinstance(value, Iterator) and not is_users(kind)
    return not is_opaque and (hasattr(value, "__dict__") or bool(_slots(kind)))


def class_name(kind: type) -> str:
    """The name under which a checkpoint holds a class."""
    return f"{kind.__module__}:{kind.__qualname__}"


def class_named(name: str) -> Any:
    """A class that a checkpoint may make an empty instance of, or None. Nothing is imported, and nothing called."""
    module, _, path = name.partition(":")
    kind = functools.reduce(lambda owner, part: getattr(owner, part, None), path.split("."), sys.modules.get(module))
    if not isinstance(kind, type):
        return None
    is_plain = kind in _STANDARD or issubclass(kind, nn.Module | enum.Enum | tuple)
    return kind if is_plain or not is_library(kind) else None


def is_fixed_member(member: Any) -> bool:
    """Whether a member of a set is, or holds, something that cannot be rebuilt from plain values."""
    if isinstance(member, tuple | frozenset):
        return any(map(is_fixed_member, member))
    is_named = isinstance(member, enum.Enum) and class_named(class_name(type(member)))
    return not (is_named or isinstance(member, (*SCALARS, bytes, np.generic))) and is_constant(member)


@dataclasses.dataclass(frozen=True)
class _Generator:
    """How one kind of random generator is made, read and set."""

    make: Callable[[], Any]
    get: Callable[[Any], Any]
    set: Callable[[Any, Any], Any]


def _set_bits(generator: np.random.Generator, state: Any) -> None:
    generator.bit_generator.state = state


@functools.cache
def generators() -> dict[str, _Generator]:
    """The kinds of random generator that can be saved, by name."""
    legacy = np.random.RandomState
    return {
        "numpy": _Generator(np.random.default_rng, lambda generator: generator.bit_generator.state, _set_bits),
        "numpy legacy": _Generator(legacy, legacy.get_state, legacy.set_state),
        "python": _Generator(random.Random, random.Random.getstate, random.Random.setstate),
        "torch": _Generator(torch.Generator, torch.Generator.get_state, torch.Generator.set_state),
    }


def generator_kind(value: Any) -> str | None:
    """A value's name in `generators`, if it is a random generator."""
    kinds = {np.random.Generator: "numpy", np.random.RandomState: "numpy legacy", random.Random: "python"}
    return "torch" if type(value) is torch.Generator else kinds.get(type(value))
