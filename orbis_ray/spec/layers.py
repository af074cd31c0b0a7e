"""Layers of dotted settings, each value with the place where it was written."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from orbis_ray.errors import InputError, without_secrets
from orbis_ray.store import files

T = TypeVar("T")

REPLACES_DEFAULT = {"train.epochs": "train.steps", "orbis.tau": "orbis.top_k", "encoder.epochs": "encoder.steps"}
"""Settings without a default, each with the rival whose default it switches off."""
COMMAND_VALUES = "command.values"
"""The prefix of the settings whose names the user chooses."""
RIVALS = REPLACES_DEFAULT | {rival: key for key, rival in REPLACES_DEFAULT.items()}
"""Settings of which a later layer's replaces the other."""

_VARIABLE = re.compile(r"\$\{([^}]*)\}")
_SECRET_NAME = re.compile(r"SECRET|TOKEN|PASSW|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY", re.IGNORECASE)
_LONGEST_SHOWN = 120


@dataclass(frozen=True)
class Origin:
    """The place where something was written: a line of a file, or an option of the command."""

    label: str
    """The name of the place in messages."""
    folder: str = ""
    """Where relative paths start; empty for the working directory."""
    line: int | None = None

    def at(self, mapping: Any, key: str) -> "Origin":
        """The line of `key`, if `mapping` was read from a file."""
        return replace(self, line=getattr(mapping, "lines", {}).get(key, self.line))

    def absolute(self, path: str) -> str:
        return files.absolute(os.path.expanduser(path), self.folder)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.label}{f', line {self.line}' if self.line else ''}: {message}")


OVERRIDE = Origin("--set")


@dataclass(frozen=True, eq=False)
class Given:
    """One setting as a user wrote it, not yet checked."""

    key: str
    written: Any
    origin: Origin

    @cached_property
    def value(self) -> Any:
        """The value with its variables expanded.

        That waits until here, so one that is overridden needs none to be set.
        """
        return self._expanded(self.written)

    @property
    def is_override(self) -> bool:
        """Whether it comes from `--set`."""
        return self.origin.label == OVERRIDE.label

    def refused(self, reason: str) -> InputError:
        return self.origin.error(f"{self.key}: {shown(self.written)}: {reason}")

    def _expanded(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._expanded(item) for item in value]
        if isinstance(value, dict):
            return {name: self._expanded(item) for name, item in value.items()}
        if not isinstance(value, str):
            return os.fspath(value) if isinstance(value, os.PathLike) else value
        text = _VARIABLE.sub(self._variable, value).strip()
        for name in filter(_SECRET_NAME.search, _VARIABLE.findall(value)):
            if os.environ[name] in without_secrets(text):
                raise self.refused(f"settings are recorded with the results, and ${{{name}}} looks like a secret")
        if "\0" in text:
            raise self.refused("it holds a null character")
        return text

    def _variable(self, match: re.Match[str]) -> str:
        if not (text := os.environ.get(match[1])):
            raise self.refused(f"the environment variable {match[1]} is not set")
        return text


Layer = dict[str, Given]
"""Settings of equal precedence, by dotted name."""


def shown(value: Any) -> str:
    text = without_secrets("nothing" if value is None else repr(value))
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"


def as_mapping(value: Any, what: str, origin: Origin) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise origin.error(f"{what} must be a mapping of `key: value` lines, not {shown(value)}")
    return value


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def dotted(mapping: dict[str, Any], origin: Origin, prefix: str = "") -> Iterator[Given]:
    """Nested keys as dotted ones. Anything below a name's second part is its value, but in `command.values`."""
    for key, value in mapping.items():
        name, here = prefix + str(key).strip(), origin.at(mapping, key)
        parts = name.split(".", 2)
        if isinstance(value, dict) and (len(parts) == 1 or name == COMMAND_VALUES):
            yield from dotted(value, here, f"{name}.")
        elif name.startswith(f"{COMMAND_VALUES}."):
            yield Given(name, value, here)
        else:
            yield Given(".".join(parts[:2]), {parts[2]: value} if len(parts) > 2 else value, here)


def as_layer(settings: Iterable[Given]) -> Layer:
    """Refuses a setting that is given twice, or together with its rival."""
    layer: Layer = {}
    for given in settings:
        if earlier := layer.get(given.key):
            both = (earlier.written, given.written)
            if not all(isinstance(each, dict) for each in both) or both[0].keys() & both[1].keys():
                raise given.origin.error(f"{given.key} is given twice")
            given = replace(given, written=both[0] | both[1])
        rival = layer.get(RIVALS.get(given.key, ""))
        if rival and rival.written is not None and given.written is not None:
            raise given.origin.error(f"{rival.key} and {given.key} replace each other. Give one of them.")
        layer[given.key] = given
    return layer


def with_rivals(keys: Iterable[str]) -> set[str]:
    return {name for key in keys for name in (key, RIVALS.get(key, key))}


def without(mapping: dict[str, T], keys: set[str]) -> dict[str, T]:
    return {key: value for key, value in mapping.items() if key not in keys}


def stacked(lower: Layer, upper: Layer) -> Layer:
    """Both layers in one. A setting of `upper` replaces the same setting of `lower`, and its rival."""
    merged = lower | upper
    for key in RIVALS.keys() & upper.keys():
        if RIVALS[key] not in upper and upper[key].written is not None:
            merged.pop(RIVALS[key], None)
    return merged
