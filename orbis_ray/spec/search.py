"""The `search.*` settings, and the ranges of a search space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, field_validator

from orbis_ray.errors import suggestion
from orbis_ray.settings import Count, PositiveShare, Settings
from orbis_ray.spec import limits
from orbis_ray.spec.layers import COMMAND_VALUES, Given, Layer, Origin, as_layer, as_list, as_mapping, dotted, without
from orbis_ray.spec.sections import validated
from orbis_ray.spec.yaml_file import read_yaml
from orbis_ray.store import files

KINDS = ("uniform", "loguniform", "int", "choice")
_SHIPPED = Path(__file__).parent / "search_spaces"
_NEVER_SEARCHED = ("method", "dataset", "data", "rho", "select", "device", "precision", "resources")


class SearchSettings(Settings):
    """The `search.*` settings, of a sweep or of one variant."""

    space: Any = None
    """A range for each setting, the name of a shipped space, a file that holds one, or a list of these. A shipped
    space applies only to the cells that have its method, and `auto` stands for all of them."""
    trials: Annotated[int, Field(ge=1, le=limits.SEARCH_TRIALS)] = 32
    """Points tried for each cell. Raising it later keeps the earlier points."""
    sampler: Literal["tpe", "random", "qmc", "grid"] = "tpe"
    """Optuna's TPE, random points, quasi-random (Sobol) points, or every combination whatever `search.trials` is."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the sampler, and picks the seeds that points train with. No row of the sweep has one of those."""
    seeds: Annotated[int, Field(ge=1, le=limits.SEEDS)] | Literal["auto"] | None = None
    """How many seeds each point trains with, or `auto` to race the points and the cells of tuned grids. A point's score
    is the mean. By default `auto` under `seeds: auto`, and otherwise 1."""
    widen: bool | None = None
    """Whether a range grows while the winner lies on its edge, at most three times. By default the shipped ones do."""
    batch: Count = 4
    """Points asked for, and trained side by side, before the sampler hears their scores."""
    objective: str | None = None
    """The `val_<metric>` that ranks points and tuned cells. By default the one that chooses checkpoints."""
    halving: bool = False
    """Successive halving: at each of `search.rungs`, only the best points go on."""
    rungs: list[PositiveShare] = Field(default=[0.2, 0.4], min_length=1)
    """The shares of the run at which halving compares points. Before a fifth, a strong regulariser still lags."""
    keep: PositiveShare = 0.25
    """The share of the points that go on at each rung."""

    @field_validator("rungs", mode="before")
    @classmethod
    def _one_or_more(cls, value: Any) -> Any:
        return as_list(value)

    @field_validator("rungs")
    @classmethod
    def _rising(cls, rungs: list[float]) -> list[float]:
        if rungs != sorted(set(rungs)):
            raise ValueError("each rung must be later than the one before")
        return rungs


class Space(NamedTuple):
    """Searched settings, each with its `{kind: values}`."""

    ranges: Layer
    owner: str | None = None
    """The method, add-on or finder whose cells it applies to; None for every cell."""


@dataclass(frozen=True)
class WrittenSearch:
    """The `search` of a sweep file or of a variant, with the spaces that it names."""

    settings: Layer = field(default_factory=dict)
    spaces: tuple[Space, ...] = ()
    is_off: bool = False
    """Whether it was written empty, which ends an inherited search."""

    @classmethod
    def read(cls, document: dict[str, Any], origin: Origin) -> "WrittenSearch":
        """The search that is written in the mapping of a whole sweep file, or of one variant."""
        if "search" in document and not as_mapping(document["search"], "search", origin.at(document, "search")):
            return cls(is_off=True)
        layer = as_layer(given for given in dotted(document, origin) if given.key.startswith("search."))
        return cls(layer, tuple(read_spaces(layer["search.space"])) if "search.space" in layer else ())

    def under(self, upper: "WrittenSearch") -> "WrittenSearch":
        """This search with `upper` laid over it, which replaces its settings and adds to its spaces."""
        if upper.is_off or (self.is_off and not upper.settings):
            return WrittenSearch(is_off=True)
        return WrittenSearch(self.settings | upper.settings, self.spaces + upper.spaces)

    def without(self, keys: set[str]) -> "WrittenSearch":
        spaces = tuple(Space(without(ranges, keys), owner) for ranges, owner in self.spaces)
        return replace(self, settings=without(self.settings, keys), spaces=spaces)

    def checked(self) -> SearchSettings | None:
        return validated("search", SearchSettings, list(self.settings.values())) if self.settings else None

    def refuse_shipped_spaces(self) -> None:
        """Refuse a sweep in which no shipped space applies to any cell, since every row would be left untuned in
        silence.
        """
        if owners := [space.owner for space in self.spaces if space.owner]:
            raise self.settings["search.space"].refused(
                f"a shipped space applies to its own method, and no cell has {' or '.join(owners[:5])}"
            )


@dataclass(frozen=True)
class Range:
    """The values that one setting may take in a search."""

    kind: str
    values: list[Any]
    """The choices, or the two ends."""

    @classmethod
    def of(cls, given: Given) -> "Range":
        ((kind, values),) = given.value.items()
        if not isinstance(values, list) or not values:
            raise given.refused(f"{kind} needs a list")
        if kind != "choice":
            numbers = (int,) if kind == "int" else (int, float)
            if len(values) != 2 or any(type(end) not in numbers for end in values) or not values[0] < values[1]:
                ends = "whole numbers" if kind == "int" else "numbers"
                raise given.refused(f"{kind} needs two {ends}, the lower one first")
            if kind == "loguniform" and values[0] <= 0:
                raise given.refused("loguniform needs numbers above 0")
        return cls(kind, values)

    @property
    def listed(self) -> Sequence[Any] | None:
        """Every value, unless the range is continuous."""
        if self.kind == "int":
            return range(self.values[0], self.values[1] + 1)
        return self.values if self.kind == "choice" else None


def combinations(space: dict[str, Range]) -> float:
    """How many points a space has; infinity if one of its ranges is continuous."""
    return math.prod(math.inf if span.listed is None else len(span.listed) for span in space.values())


def shipped_spaces() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


def read_spaces(given: Given) -> list[Space]:
    """The spaces that `search.space` names or spells out, of which later ones win."""
    spaces = []
    for written in as_list(given.written):
        for item in shipped_spaces() if written == "auto" else [written]:
            origin, owner = given.origin, None
            if isinstance(item, str):
                location = _space_file(replace(given, written=item))
                item, origin = read_yaml(location, location), Origin(location, files.parent(location))
                owner = Path(location).stem if Path(location).resolve().parent == _SHIPPED.resolve() else None
            spaces.append(Space(as_layer(_ranges(as_mapping(item, "a search space", origin), origin, "")), owner))
    if not any(space.ranges for space in spaces):
        raise given.refused("a search needs at least one setting with a range")
    return spaces


def read_space_named(name: str) -> Layer:
    return read_spaces(Given("search.space", name, Origin(name)))[0].ranges


def _space_file(given: Given) -> str:
    if given.value.endswith((".yaml", ".yml")):
        return given.origin.absolute(given.value)
    if given.value not in shipped_spaces():
        raise given.refused(f"there is no such search space. {suggestion(given.value, shipped_spaces())}")
    return str(_SHIPPED / f"{given.value}.yaml")


def _ranges(mapping: dict[str, Any], origin: Origin, prefix: str) -> list[Given]:
    ranges = []
    for key, value in mapping.items():
        given = Given(f"{prefix}{key}", value, origin.at(mapping, key))
        prefix_of_key = given.key.partition(".")[0]
        if prefix_of_key in _NEVER_SEARCHED and given.key not in ("data", "data.size"):
            raise given.origin.error(f"{given.key} cannot be searched. Make it an axis of the grid.")
        if isinstance(value, dict) and len(value) == 1 and next(iter(value)) in KINDS:
            ranges.append(given)
        elif isinstance(value, dict) and ("." not in given.key or given.key == COMMAND_VALUES):
            ranges += _ranges(value, given.origin, f"{given.key}.")
        else:
            raise given.refused(
                f"a range is one of {', '.join(KINDS)}, as in {{uniform: [0.5, 0.95]}} or {{choice: [1, 2, 4]}}"
            )
    return ranges
