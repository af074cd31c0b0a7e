"""Which class owns the settings under each prefix, and checking given values against it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ValidationError

from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.images.open_set import OpenSettings
from orbis_ray.data.images.views import ViewSettings
from orbis_ray.errors import InputError, suggestion
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.methods import METHODS
from orbis_ray.methods.command import CommandValues
from orbis_ray.models.backbone import BACKBONES
from orbis_ray.models.hf_backbone import HfSettings
from orbis_ray.openset.settings import EncoderSettings, PoolSettings, SimclrSettings
from orbis_ray.settings import Settings
from orbis_ray.spec.cell_settings import FinderRecipe, RootSettings
from orbis_ray.spec.layers import COMMAND_VALUES, Given, shown
from orbis_ray.training.settings import TrainSettings

FIXED_OWNERS: dict[str, tuple[type[Settings], ...]] = {
    "": (RootSettings,),
    "data": (),
    "train": (TrainSettings,),
    "finder": (FinderRecipe,),
    "views": (ViewSettings,),
    "hf": (HfSettings,),
    "open": (OpenSettings,),
    "encoder": (EncoderSettings, SimclrSettings),
    "orbis": (PoolSettings,),
    "resources": (ResourceSettings,),
}


def owners(prefix: str, datasets: Iterable[str]) -> tuple[type[Settings], ...]:
    """The classes that have settings under this prefix."""
    if prefix == "data":
        return tuple(DATASETS[name].Settings for name in datasets)
    named = [registry[prefix].Settings for registry in (METHODS, BACKBONES) if prefix in registry]
    return (*FIXED_OWNERS.get(prefix, ()), *named)


@cache
def field_names(owner: type[Settings]) -> dict[str, str]:
    """Each field's attribute, by the name that sweep files use."""
    return {field.alias or name: name for name, field in owner.model_fields.items()}


def dotted_name(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def all_settings(datasets: Sequence[str]) -> Iterator[tuple[str, type[Settings], str]]:
    """Every dotted name with its owner and attribute. This imports every method."""
    for prefix in dict.fromkeys([*FIXED_OWNERS, *METHODS.names(), *BACKBONES.names()]):
        for owner in owners(prefix, datasets):
            for name, attribute in field_names(owner).items():
                yield dotted_name(prefix, name), owner, attribute


def owner_of(given: Given, datasets: Sequence[str]) -> tuple[str, type[Settings]]:
    """The prefix and the class. For `data.*`, the first of `datasets` that has the setting."""
    prefix, _, name = given.key.rpartition(".")
    if prefix == COMMAND_VALUES:
        return prefix, CommandValues
    for owner in owners(prefix, datasets):
        if name in field_names(owner) and given.key == dotted_name(prefix, name):
            return prefix, owner
    known = {key for key, _, _ in all_settings(datasets)}
    if inside := sorted(key for key in known if key.startswith(f"{given.key}.")):
        raise given.refused(f"{given.key} is a group of settings. Accepted: {', '.join(inside)}.")
    siblings = {key for key in known if prefix and key.startswith(f"{prefix}.")}
    same_name = sorted((key for key in known if key.endswith(f".{name}")), key=lambda k: (k != f"train.{name}", k))
    hint = suggestion(given.key, siblings or known)
    if ":" in given.key:
        hint = "Put a space after the colon."
    elif given.key in ("seed", "seeds"):
        hint = "Seeds go at the top of the file, as `seeds: 3` or `seeds: [0, 1, 2]`."
    elif same_name and not siblings:
        hint = f"Did you mean {' or '.join(map(repr, same_name[:3]))}?"
    scope = f" for {', '.join(dict.fromkeys(datasets))}" if prefix == "data" else ""
    raise given.origin.error(f"unknown setting {shown(given.key)}{scope}. {hint or 'See `orbis-ray list`.'}")


@dataclass(frozen=True, eq=False)
class CheckedSection:
    """The checked settings of one class, such as all of `train.*`."""

    settings: Any
    values: dict[str, Any]
    """JSON values by dotted name."""


class Sections:
    """Checks each distinct group of values once. Groups that mean the same come back as one object."""

    def __init__(self) -> None:
        self._by_given: dict[tuple[Any, ...], CheckedSection] = {}
        self._by_meaning: dict[tuple[Any, ...], CheckedSection] = {}

    def check(self, prefix: str, owner: type[Settings], values: Sequence[Given]) -> CheckedSection:
        key = (prefix, owner, *values)
        if key not in self._by_given:
            settings = validated(prefix, owner, values)
            plain = {dotted_name(prefix, name): value for name, value in settings.model_dump(mode="json").items()}
            meaning = (prefix, owner, json.dumps(plain, sort_keys=True))
            self._by_given[key] = self._by_meaning.setdefault(meaning, CheckedSection(settings, plain))
        return self._by_given[key]


def validated(prefix: str, owner: type[Settings], values: Sequence[Given]) -> Any:
    """An `owner` with these values. An error names the line of the first bad one."""
    by_name = {given.key.rpartition(".")[2]: given for given in values}
    try:
        return owner.model_validate({n: owner.locate(n, g.value, g.origin.absolute) for n, g in by_name.items()})
    except ValidationError as error:
        problems = error.errors()
        name = str(problems[0]["loc"][0]) if problems[0]["loc"] else ""
        reasons = dict.fromkeys(_reason(problem) for problem in problems if problem["loc"][:1] in ((), (name,)))
        reason = "; or ".join(reasons)
        if problems[0]["type"] == "extra_forbidden":
            reason = f"unknown setting. {suggestion(name, field_names(owner))}"
        if name not in by_name:
            raise InputError(f"{dotted_name(prefix, name or '*')}: {reason}") from None
        if isinstance(by_name[name].written, list) and prefix != "search" and not problems[0]["loc"][1:]:
            reason += ". To sweep a list of values, put it under grid"
        elif problems[0]["type"].endswith("_parsing") and "," in str(by_name[name].written):
            reason += ". Decimals take a point, and several values go in a list under grid"
        raise by_name[name].refused(reason) from None


def _reason(problem: Any) -> str:
    if problem["type"] == "missing":
        return "it must be given"
    return problem["msg"].removeprefix("Value error, ").replace("Input should be", "it must be")
