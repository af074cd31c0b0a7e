"""Finding methods, data sets, models and tasks by name, importing only the one asked for."""

import importlib
import pkgutil
from functools import cached_property
from typing import Generic, TypeVar

from orbis_ray.errors import InputError, suggestion

T = TypeVar("T")


class Registry(Generic[T]):
    """The file `<package>/<name>.py` provides `name`, through its class with that `name` attribute."""

    def __init__(self, noun: str, package: str) -> None:
        self.noun = noun
        self._package = package
        self._loaded: dict[str, type[T]] = {}
        self._added: dict[str, type[T]] = {}

    @cached_property
    def _built_in(self) -> frozenset[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        return frozenset(module.name for module in modules if not (module.name.startswith("_") or module.ispkg))

    def names(self) -> list[str]:
        return sorted(self._built_in | self._added.keys())

    def add(self, name: str, kind: type[T]) -> None:
        """A plug-in's class. It wins over a built-in one, so a new built-in name never changes what a sweep runs."""
        if self._added.setdefault(name, kind) is not kind:
            raise InputError(f"there is already a {self.noun} named '{name}'")

    def forget_added(self) -> None:
        self._added.clear()

    def __contains__(self, name: str) -> bool:
        return name in self._added or name in self._built_in

    def __getitem__(self, name: str) -> type[T]:
        if name not in self:
            raise InputError(f"there is no {self.noun} '{name}'. {suggestion(name, self.names())}")
        if name in self._added:
            return self._added[name]
        if name not in self._loaded:
            members = vars(importlib.import_module(f"{self._package}.{name}")).values()
            self._loaded[name] = next(m for m in members if isinstance(m, type) and vars(m).get("name") == name)
        return self._loaded[name]
