"""A copy of the plug-ins' global variables for each stage, so that a result does not depend on what ran before it.

The variables are those of the user's modules, the attributes of their classes, the defaults of their functions, and
`functools` caches. A stage starts with the values that they had after the import, and has them only while it runs.
"""

import abc
import contextlib
import copy
import functools
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

_MOST_ITEMS = 100_000
_MOST_BYTES = 16 << 20
"""A value that is larger on import, such as a vocabulary or a network, is taken for a constant and is not copied."""
_CACHED_FUNCTION = type(functools.cache(len))
_ABSENT = object()

Owner = ModuleType | type | FunctionType
Variables = dict[str, Any]

_on_import: dict[str, dict[Owner, Variables] | None] = {}
"""The variables of each owner in each plug-in module, or None until the module has been imported."""


def remember_imported(new: Iterable[str] = ()) -> None:
    """Keep the variables of the plug-ins' modules as they stand, if one has been imported since that was last done.

    `new` are further modules, which may be imported only later. All are taken together, since one module's import may
    change or share another's variables.
    """
    _on_import.update(dict.fromkeys(new))
    imported = [name for name in _on_import if name in sys.modules]
    if any(_on_import[name] is None for name in imported):
        copier = _Copier()
        for name in imported:
            _on_import[name] = {owner: copier.variables(_variables(owner)) for owner in _owners(sys.modules[name])}


class PluginGlobals:
    """One stage's values of the variables in these modules."""

    def __init__(self, modules: Iterable[str]) -> None:
        remember_imported()
        self._first = {owner: values for name in modules for owner, values in (_on_import.get(name) or {}).items()}
        copier = _Copier()
        self._values = {owner: copier.variables(values) for owner, values in self._first.items()}
        self._is_in_place = False

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        """Put this stage's values in place for the block, so that the plug-ins' code sees and changes them."""
        if self._is_in_place:
            yield
            return
        others = {owner: _swap(owner, values) for owner, values in self._values.items()}
        self._is_in_place = True
        try:
            yield
        finally:
            self._is_in_place = False
            self._values = {owner: _swap(owner, values) for owner, values in others.items()}

    def changeable(self) -> Variables:
        """The variables that this stage has set or has a copy of, by full name. Call it with them in place."""
        return {
            f"{_full_name(owner)}:{name}": value
            for owner, first in self._first.items()
            for name, value in _variables(owner).items()
            if value is not first.get(name, _ABSENT)
        }

    def on_import(self) -> Variables:
        """The values that the variables had after the import, by full name."""
        return {
            f"{_full_name(owner)}:{name}": value
            for owner, first in self._first.items()
            for name, value in first.items()
        }

    def assign(self, variables: Variables) -> None:
        """Set variables by the names that `changeable` gives. Call it with them in place."""
        owners = {_full_name(owner): owner for owner in self._first}
        for place, value in variables.items():
            owner, _, name = place.rpartition(":")
            setattr(owners[owner], name, value)


def _owners(holder: ModuleType | type, module: str = "") -> Iterator[Owner]:
    """A module or class, and the classes and functions that are defined in it."""
    yield holder
    module = module or holder.__name__
    prefix = f"{holder.__qualname__}." if isinstance(holder, type) else ""
    for name, member in list(vars(holder).items()):
        if isinstance(member, classmethod | staticmethod):
            member = member.__func__
        # A class with a metaclass of its own, such as an enum or `Settings`, manages its attributes itself.
        if type(member) not in (type, abc.ABCMeta, FunctionType):
            continue
        if (member.__module__, member.__qualname__) != (module, prefix + name):
            continue
        if isinstance(member, type):
            yield from _owners(member, module)
        elif not prefix or member.__defaults__ or member.__kwdefaults__:
            yield member


def _full_name(owner: Owner) -> str:
    return owner.__name__ if isinstance(owner, ModuleType) else f"{owner.__module__}.{owner.__qualname__}"


def _variables(owner: Owner) -> Variables:
    found = {
        name: value
        for name, value in vars(owner).items()
        if not name.startswith("__") and not isinstance(value, ModuleType)
    }
    if isinstance(owner, FunctionType):
        found |= {"__defaults__": owner.__defaults__, "__kwdefaults__": owner.__kwdefaults__}
    return found


def _swap(owner: Owner, values: Variables) -> Variables:
    """Give `owner` exactly these variables, and return those that it had."""
    before = _variables(owner)
    for name in before.keys() - values.keys():
        delattr(owner, name)
    for name, value in values.items():
        if before.get(name, _ABSENT) is not value:
            setattr(owner, name, value)
    return before


class _Copier:
    """Copies what a plug-in may change in place. Unlike `deepcopy`, it shares a library's objects, such as a client."""

    def __init__(self) -> None:
        self._copies: dict[int, Any] = {}

    def variables(self, values: Variables) -> Variables:
        return {name: self.copy(value) for name, value in values.items()}

    def copy(self, value: Any) -> Any:
        if id(value) not in self._copies:
            self._copies[id(value)] = self._new(value)
        return self._copies[id(value)]

    def _new(self, value: Any) -> Any:
        kind = type(value)
        if kind is _CACHED_FUNCTION:
            return functools.lru_cache(**value.cache_parameters())(value.__wrapped__)
        if kind in (classmethod, staticmethod):
            return value if (function := self.copy(value.__func__)) is value.__func__ else kind(function)
        if kind in (MethodType, BuiltinMethodType):
            return value if (bound := self.copy(value.__self__)) is value.__self__ else getattr(bound, value.__name__)
        if isinstance(value, tuple | list | deque | set | dict):
            return value if len(value) > _MOST_ITEMS else self._container(value)
        size, parts = _bytes_of(value), _parts_of(value)
        if size is None and not parts:
            is_users = kind.__module__ in _on_import or kind.__name__ == "SimpleNamespace"
            return self._object(value) if is_users else value
        if size is None or size > _MOST_BYTES:
            # It is copied only to follow its parts, or an optimiser would step the weights of another network.
            followed = [self._copies.setdefault(id(part), part) for part in parts]
            if all(new is old for new, old in zip(followed, parts, strict=True)):
                return value
        if size is None:
            made = self._object(value)
            if made is not value:
                vars(made).pop("step", None)  # a schedule has put it there, bound to the original optimiser
            return made
        with contextlib.suppress(RuntimeError, TypeError):  # a tensor in a graph, or a module with a lock
            return copy.deepcopy(value, self._copies)
        return value

    def _container(self, value: Any) -> Any:
        if isinstance(value, tuple):
            items = [self.copy(item) for item in value]
            is_same = all(new is old for new, old in zip(items, value, strict=True))
            return value if is_same else tuple.__new__(type(value), items)
        made = self._copies[id(value)] = copy.copy(value)  # first, since it may hold itself
        made.clear()
        if isinstance(value, dict):
            if getattr(value, "__dict__", None) is value:  # its items are its attributes
                object.__setattr__(made, "__dict__", made)
            for key, item in value.items():
                made[self.copy(key)] = self.copy(item)
        elif isinstance(value, set):
            made.update(map(self.copy, value))
        else:
            made.extend(map(self.copy, value))
        return made

    def _object(self, value: Any) -> Any:
        # An object with a hash of its own is a value, such as `Settings` or a member of an enum.
        kind: Any = type(value)
        if kind.__hash__ not in (None, object.__hash__) or isinstance(value, type):
            return value
        declared = (member for base in kind.__mro__ if "__slots__" in vars(base) for member in vars(base).values())
        slots = [member for member in declared if isinstance(member, MemberDescriptorType)]
        if not slots and not kind.__dictoffset__:
            return value
        try:
            made = self._copies[id(value)] = kind.__new__(kind)
        except TypeError:
            return value
        for slot in slots:
            with contextlib.suppress(AttributeError):  # it has no value yet
                slot.__set__(made, self.copy(slot.__get__(value)))
        if kind.__dictoffset__:
            vars(made).update(self.variables(vars(value)))
        return made


def _parts_of(value: Any) -> list[Any]:
    """What a network, an optimiser or a schedule holds, and other variables may hold too. Empty for any other value."""
    if torch := sys.modules.get("torch"):
        if isinstance(value, torch.nn.Module):
            layers = [layer for layer in value.modules() if layer is not value and not list(layer.children())]
            return [*value.parameters(), *value.buffers(), *layers]
        if isinstance(value, torch.optim.Optimizer):
            return [parameter for group in value.param_groups for parameter in group["params"]]
        if isinstance(value, torch.optim.lr_scheduler.LRScheduler):
            return [value.optimizer]
    return []


def _bytes_of(value: Any) -> int | None:
    """The size of an array, a tensor, a network or a random generator; None for any other value."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, random.Random | np.random.Generator | np.random.RandomState):
        return 0
    if torch := sys.modules.get("torch"):
        if isinstance(value, torch.Tensor):
            return value.numel() * value.element_size()
        if isinstance(value, torch.nn.Module):
            return sum(each.numel() * each.element_size() for each in (*value.parameters(), *value.buffers()))
        if isinstance(value, torch.Generator):
            return 0
    return None
