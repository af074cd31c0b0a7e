"""The structure of a sweep file, with the files that it extends and the command line's `--set` merged in."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orbis_ray.errors import InputError, suggestion, without_secrets
from orbis_ray.evaluation.looks import DEFAULT_CAP, FIRST_LOOK, LAST_LOOK
from orbis_ray.evaluation.verdicts import DEFAULT_MARGIN
from orbis_ray.settings import percentage_as_fraction
from orbis_ray.spec import limits
from orbis_ray.spec.ablation import Ablation, written_ablation
from orbis_ray.spec.grids import Grid
from orbis_ray.spec.layers import (
    OVERRIDE,
    Given,
    Layer,
    Origin,
    as_layer,
    as_list,
    as_mapping,
    dotted,
    shown,
    stacked,
    with_rivals,
    without,
)
from orbis_ray.spec.names import is_one_line
from orbis_ray.spec.search import WrittenSearch
from orbis_ray.spec.yaml_file import parse_value, parse_yaml, read_yaml
from orbis_ray.store import files

_SINGLE = ("name", "seeds", "baseline", "metric", "tuned", "margin", "subject_to", "tradeoff")
_SETTABLE = (*_SINGLE, "search", "ablate", "plugins")
TOP_LEVEL = (*_SETTABLE, "extends", "base", "variants", "grid", "exclude")
_TAKEN_NAMES = re.compile(r"store|mlflow.*\.db.*|mlflow-artifacts|artifacts", re.IGNORECASE)


@dataclass(frozen=True)
class Variant:
    """A named row of the table: its own settings, grid and search."""

    settings: Layer = field(default_factory=dict)
    grid: Grid = field(default_factory=Grid)
    search: WrittenSearch = field(default_factory=WrittenSearch)
    origin: Origin = field(default_factory=lambda: Origin("the sweep"))
    is_overridden: bool = False
    """Whether a later file or `--set` has fixed something that it sets."""

    @property
    def own_keys(self) -> set[str]:
        """The dotted names of the settings that it fixes or sweeps."""
        return self.settings.keys() | self.grid.swept

    def without(self, keys: set[str]) -> "Variant":
        """What is left of it once a later file or `--set` has fixed these settings."""
        left = replace(
            self, settings=without(self.settings, keys), grid=self.grid.without(keys), search=self.search.without(keys)
        )
        return replace(left, is_overridden=self.is_overridden or left != self)


@dataclass(frozen=True)
class SweepFile:
    """What a sweep file says, once its `extends` and the command's `--set` are merged in."""

    source: str = ""
    location: str = ""
    """The file's absolute path or URI; empty for a mapping or standard input."""
    overrides: tuple[str, ...] = ()
    single: Layer = field(default_factory=dict)
    """The top-level keys with one value, such as `name` and `seeds`, and the `variants` that `--set` chooses."""
    plugins: tuple[Given, ...] = ()
    base: Layer = field(default_factory=dict)
    variants: dict[str, Variant] = field(default_factory=dict)
    grid: Grid = field(default_factory=Grid)
    exclude: tuple[Layer, ...] = ()
    search: WrittenSearch = field(default_factory=WrittenSearch)
    ablate: Layer = field(default_factory=dict)
    """The `ablate.*` settings."""

    @property
    def name(self) -> str:
        given = self.single.get("name") or self.single["stem"]
        name = str(given.value)
        is_plain = re.fullmatch(r"[^./\\][^/\\]*", name) and is_one_line(name) and len(name.encode()) <= 200
        if not isinstance(given.value, str | int | float) or not is_plain or _TAKEN_NAMES.fullmatch(name):
            raise given.refused(
                "a name becomes a folder in --out, so it is one line of at most 200 bytes, has no slash, starts with "
                "no dot, and is not that of the store or of MLflow's files"
            )
        return name

    @property
    def metric(self) -> str | None:
        """The headline that the file asks for, without `test_`. Only the data can tell whether it exists."""
        if not (given := self.single.get("metric")) or given.value is None:
            return None
        if not isinstance(given.value, str):
            raise given.refused("accepted: the name of one metric, such as worst_group")
        return given.value.lower().removeprefix("test_")

    @property
    def chosen_variants(self) -> list[str]:
        """The names of the variants to run: all, unless `--set variants=...` names some."""
        if not (given := self.single.get("variants")):
            return list(self.variants)
        wanted = [str(name) for name in as_list(given.written)] or [""]
        for name in wanted:
            if name not in self.variants:
                raise given.refused(f"there is no variant {shown(name)}. {suggestion(name, self.variants)}")
        return [name for name in self.variants if name in wanted]

    @property
    def chosen_ablation(self) -> Ablation | None:
        """The file's ablation, unless `--set variants=...` leaves out its full method."""
        if (ablation := Ablation.read(self.ablate)) is None:
            return None
        if ablation.of and ablation.of not in self.variants:
            raise self.ablate["ablate.of"].refused(
                f"there is no such variant. {suggestion(ablation.of, self.variants)}"
            )
        return None if "variants" in self.single and ablation.of not in self.chosen_variants else ablation

    @property
    def margin(self) -> float:
        """How far from 0 a difference may lie and be `same`, as a fraction."""
        if not (given := self.single.get("margin")) or given.value is None:
            return DEFAULT_MARGIN
        try:
            margin = percentage_as_fraction(given.value)
        except ValueError as error:
            raise given.refused(str(error)) from None
        is_percentage = isinstance(given.value, str)
        if type(margin) not in (int, float) or not 0 <= margin < (1 if is_percentage else 0.5):
            raise given.refused("accepted: a percentage such as 1% for one point, or a fraction below 0.5 such as 0.01")
        return float(margin)

    @property
    def seed_cap(self) -> int | None:
        """The most seeds that `seeds: auto` gives a row. None if the number of seeds is fixed."""
        given = self.single.get("seeds")
        if given and isinstance(given.value, str) and given.value.lower() == "auto":
            return DEFAULT_CAP
        if not given or not isinstance(given.value, dict):
            return None
        cap = str(given.value.get("up_to"))
        if len(given.value) != 1 or not re.fullmatch("[0-9]{1,3}", cap) or not FIRST_LOOK <= int(cap) <= LAST_LOOK:
            raise given.refused(f"accepted: a cap from {FIRST_LOOK} to {LAST_LOOK}, such as {{up_to: 12}}")
        return int(cap)

    @property
    def seeds(self) -> list[int]:
        """The seeds of every row. Under `seeds: auto`, those of the first look."""
        if self.seed_cap:
            return list(range(FIRST_LOOK))
        if not (given := self.single.get("seeds")):
            return [0]
        seeds = int(given.value) if re.fullmatch(r"[0-9]{1,18}", str(given.value)) else given.value
        if type(seeds) is int:
            seeds = list(range(min(seeds, limits.SEEDS + 1)))
        if not (isinstance(seeds, list) and seeds and all(type(seed) is int and 0 <= seed < 2**63 for seed in seeds)):
            raise given.refused(
                "accepted: a count of at least 1, a list of whole numbers such as [0, 1, 2], auto, or {up_to: 12}"
            )
        if len(seeds) > limits.SEEDS:
            raise given.refused(f"the limit is {limits.SEEDS:,} seeds. For one particular seed, write a list: [42]")
        if len(set(seeds)) < len(seeds):
            raise given.refused("a seed is listed twice")
        return seeds


def load_sweep_file(source: str | dict[str, Any], overrides: Sequence[str] = ()) -> SweepFile:
    """Read a sweep from a file's location, or from its content. Each of `overrides` is `KEY=VALUE`."""
    if isinstance(source, dict) or source == "-":
        label, stem, location = "the sweep", "sweep", ""
        document = parse_yaml(sys.stdin.buffer.read(limits.FILE_BYTES + 1), label) if source == "-" else source
        sweep = _extended(SweepFile(), document, Origin(label), [])
    else:
        label = without_secrets(source)
        location = Origin(label).absolute(source)
        stem = os.path.splitext(os.path.basename(location))[0]
        sweep = _extended_by_file(SweepFile(), location, label, [])
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not (key := key.strip()):
            raise OVERRIDE.error(f"{shown(override)} is not of the form KEY=VALUE")
        setting = {key: parse_value(text, f"--set {key}")}
        if key == "seeds.up_to":
            key, setting = "seeds", {"seeds": {"up_to": setting[key]}}
        if key == "variants":
            sweep = replace(sweep, single=sweep.single | {key: Given(key, setting[key], OVERRIDE)})
        else:
            sweep = _merged(sweep, setting if key.partition(".")[0] in _SETTABLE else {"base": setting}, OVERRIDE)
    single = {"stem": Given("name", stem, Origin(label))} | sweep.single
    return replace(
        sweep, single=single, source=label, location=location, overrides=tuple(map(without_secrets, overrides))
    )


def _extended_by_file(sweep: SweepFile, location: str, label: str, read: list[str]) -> SweepFile:
    document = read_yaml(location, label)
    if not document:
        raise InputError(f"{label} is empty")
    read.append(location)
    return _extended(sweep, document, Origin(label, files.parent(location)), read)


def _extended(sweep: SweepFile, document: Any, origin: Origin, read: list[str]) -> SweepFile:
    """`sweep` under the files that `document` extends, and under `document`. `read` lists the files so far."""
    document = as_mapping(document, "a sweep file", origin)
    for written in as_list(document.get("extends")):
        given = Given("extends", written, origin.at(document, "extends"))
        location = origin.absolute(str(given.value))
        if len(read) > limits.EXTENDED_FILES:
            raise given.refused(f"the files extend each other in a circle, or number over {limits.EXTENDED_FILES}")
        if not files.stat(location):
            raise given.refused(f"there is no file {location}{files.near_miss(location)}")
        sweep = _extended_by_file(sweep, location, location, read)
    return _merged(replace(sweep, single=without(sweep.single, {"name"})), document, origin)


def _merged(lower: SweepFile, document: dict[str, Any], origin: Origin) -> SweepFile:
    """`lower` with `document` laid over it. What that one's base fixes is no longer swept, varied or searched."""
    for key in document:
        if key not in TOP_LEVEL and not str(key).startswith(("search.", "ablate.")):
            hint = suggestion(str(key), TOP_LEVEL)
            raise origin.at(document, key).error(
                f"unknown key {shown(key)}. {hint} Settings are indented under base, and variants under variants."
            )

    def part(key: str) -> tuple[dict[str, Any], Origin]:
        return as_mapping(document.get(key), key, origin.at(document, key)), origin.at(document, key)

    def listed(key: str) -> list[Given]:
        return [Given(key, item, origin.at(document, key)) for item in as_list(document.get(key))]

    base = as_layer(dotted(*part("base")))
    fixed = with_rivals(key for key, given in base.items() if given.written is not None) | base.keys()
    search = WrittenSearch.read(document, origin)
    replaced = fixed | (search.settings.keys() if origin is OVERRIDE else set())
    variants = {name: variant.without(replaced) for name, variant in lower.variants.items()}
    if search.is_off:
        variants = {name: replace(variant, search=WrittenSearch()) for name, variant in variants.items()}
    written_variants, at_variants = part("variants")
    for name, written in written_variants.items():
        variants[str(name)] = _variant(str(name), written, at_variants.at(written_variants, name))
    grid = lower.grid.without(fixed)
    if "grid" in document:
        own = Grid.read(document["grid"], origin.at(document, "grid"))
        grid = grid.with_axes(own.products[0]) if isinstance(document["grid"], dict) and own.products[0] else own
    single = [key for key in _SINGLE if key in document]
    exclude = [as_layer(dotted(as_mapping(g.written, "an exclusion", g.origin), g.origin)) for g in listed("exclude")]
    return SweepFile(
        single=lower.single | {key: Given(key, document[key], origin.at(document, key)) for key in single},
        plugins=(*lower.plugins, *listed("plugins")),
        base=stacked(lower.base, base),
        variants=variants,
        grid=grid,
        exclude=tuple(filter(None, exclude)) if "exclude" in document else lower.exclude,
        search=lower.search.without(fixed).under(search),
        ablate=written_ablation(lower.ablate, document, origin),
    )


def _variant(name: str, written: Any, origin: Origin) -> Variant:
    settings = as_mapping(written, f"the variant {shown(name)}", origin)
    if not name.strip() or not is_one_line(name):
        raise origin.error(f"a variant's name must be one line of text, not {shown(name)}")
    layer = as_layer(
        given for given in dotted(settings, origin) if given.key.partition(".")[0] not in ("grid", "search")
    )
    grid = Grid.read(settings.get("grid"), origin.at(settings, "grid"))
    return Variant(layer, grid, WrittenSearch.read(settings, origin), origin)
