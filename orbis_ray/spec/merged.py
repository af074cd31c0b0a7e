"""A cell's given settings, laid over their defaults and checked."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from orbis_ray.data.dataset import DATASETS
from orbis_ray.errors import InputError, OrbisError
from orbis_ray.settings import Settings
from orbis_ray.spec.layers import REPLACES_DEFAULT, RIVALS, Given, Layer, Origin, stacked
from orbis_ray.spec.names import dataset_name
from orbis_ray.spec.sections import CheckedSection, Sections, owner_of
from orbis_ray.training.method import Component

T = TypeVar("T")
_DEFAULTS = Origin("the defaults")


class Checker:
    """Checks the settings of a sweep's cells. What they have in common is checked once, and is one object."""

    def __init__(self, datasets: Sequence[str]) -> None:
        """A checker for a sweep with these data sets. A `data.*` setting is known if one of them has it."""
        self._datasets = tuple(datasets)
        self._sections = Sections()
        self._owners: dict[tuple[str, str], tuple[str, type[Settings]]] = {}
        self._interned: dict[Any, Any] = {}

    def owner(self, given: Given, dataset: str) -> tuple[str, type[Settings]]:
        key = (given.key, dataset)
        if key not in self._owners:
            self._owners[key] = owner_of(given, (dataset, *self._datasets))
        return self._owners[key]

    def default(self, key: str, value: Any) -> Given:
        return self.interned((key, repr(value)), lambda: Given(key, value, _DEFAULTS))

    def interned(self, key: Any, make: Callable[[], T]) -> T:
        """What `make` gave when this key was first asked for."""
        if key not in self._interned:
            self._interned[key] = make()
        return self._interned[key]

    def section(self, prefix: str, owner: type[Settings], values: Sequence[Given]) -> CheckedSection:
        return self._sections.check(prefix, owner, values)

    def alone(self, given: Given, dataset: str) -> Any:
        """One setting's checked value."""
        return self.section(*self.owner(given, dataset), (given,)).values[given.key]


class Merged:
    """One cell's settings over their defaults, grouped by owner, and which of them have been used so far."""

    def __init__(self, checker: Checker, given: Layer, kinds: Sequence[type[Component]]) -> None:
        self.given, self.dataset, self._checker = given, dataset_name(given), checker
        self.used: dict[str, Any] = {}
        self._groups: dict[tuple[str, type[Settings]], Layer] = {}
        self._checked: dict[tuple[str, type[Settings]], CheckedSection] = {}
        self.plain = {key: self._located(each) for key, each in given.items()}
        """The given values, not yet checked, as `defaults` takes them."""
        self.merged: Layer = {}
        for layer in self._defaults(kinds):
            self.merged = stacked(self.merged, {key: checker.default(key, value) for key, value in layer.items()})
        self.merged = stacked(self.merged, given)
        for key, rival in REPLACES_DEFAULT.items():
            if key in self.merged and self.merged[key].written is not None:
                self.merged.setdefault(rival, checker.default(rival, None))
        for each in self.merged.values():
            self.put(each)

    def _located(self, given: Given) -> Any:
        """A data set may open its files to choose a recipe, so their paths must not depend on the working directory."""
        prefix, owner = self._checker.owner(given, self.dataset)
        name = given.key.rpartition(".")[2]
        return owner.locate(name, given.value, given.origin.absolute) if prefix == "data" else given.value

    def _defaults(self, kinds: Sequence[type[Component]]) -> list[dict[str, Any]]:
        try:
            recipe = DATASETS[self.dataset].defaults(self.plain)
            return [recipe, *(kind.defaults(self.dataset, self.plain) for kind in kinds)]
        except (TypeError, ValueError, AttributeError, OrbisError):
            # They saw unchecked values. If one of those is wrong, that is the better message.
            for each in self.given.values():
                self._checker.alone(each, self.dataset)
            raise

    def put(self, given: Given) -> None:
        self._groups.setdefault(self._checker.owner(given, self.dataset), {})[given.key] = given

    def _section(self, prefix: str, owner: type[Settings]) -> CheckedSection:
        if (key := (prefix, owner)) not in self._checked:
            self._checked[key] = self._checker.section(prefix, owner, tuple(self._groups.get(key, {}).values()))
        return self._checked[key]

    def peek(self, prefix: str, owner: type[Settings]) -> Any:
        """The cell's checked settings of this class."""
        return self._section(prefix, owner).settings

    def use(self, prefix: str, owner: type[Settings]) -> Any:
        """The cell's checked settings of this class, which now count among the settings that act on the cell."""
        section = self._section(prefix, owner)
        self.used |= section.values
        return section.settings

    def given_values(self) -> dict[str, Any]:
        """The checked value of each given setting, also of those that the cell does not use."""
        return {key: self._section(*self._checker.owner(g, self.dataset)).values[key] for key, g in self.given.items()}

    def require_one_rival(self, key: str) -> None:
        if self.used[key] is None and self.used[RIVALS[key]] is None:
            raise self.error(key if key in self.given else RIVALS[key], f"one of {key} and {RIVALS[key]} needs a value")

    def error(self, key: str, reason: str) -> InputError:
        return self.given[key].refused(reason) if key in self.given else InputError(f"{key}: {reason}")
