"""A sweep file's variants and grids, multiplied out into cells."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orbis_ray.errors import InputError, suggestion
from orbis_ray.graph.plugin_code import PluginCode
from orbis_ray.spec import limits
from orbis_ray.spec.layers import Given, Layer, as_layer, as_list, stacked, with_rivals
from orbis_ray.spec.names import dataset_name, looked_up, method_name
from orbis_ray.spec.plugins import load_plugins
from orbis_ray.spec.resolve import ChooseHardware, Resolver
from orbis_ray.spec.search import Range, SearchSettings, Space, combinations
from orbis_ray.spec.setup import Setup
from orbis_ray.spec.sweep_file import SweepFile, Variant
from orbis_ray.spec.variants import with_named_method

_RANKING = {"search.objective"}
"""What a sweep may give without a space, to rank the cells of its tuned axes."""
OWN_COLUMNS = ("method", "dataset", "rho")


@dataclass(frozen=True, eq=False)
class Cell:
    """One combination of settings, which becomes a row for each seed."""

    variant: str
    given: Layer
    axes: tuple[str, ...]
    """The settings that this cell has from a grid."""
    setup: Setup
    space: dict[str, Range] = field(default_factory=dict)
    """The searched settings that act on this cell and that neither its variant nor a grid fixes."""
    searched: Layer = field(default_factory=dict)
    """Those ranges as they were written."""
    search: SearchSettings | None = None

    @property
    def label(self) -> str:
        """What tells it from the other cells, for messages."""
        values = self.setup.values
        shown = (
            f"rho={values[key] * 100:g}%" if key == "rho" and values[key] else f"{key}={values[key]}"
            for key in self.axes
        )
        is_fixed = "method" in self.given and self.given["method"].is_override
        method = self.setup.method if is_fixed or not (self.variant or "method" in self.axes) else ""
        return ", ".join(filter(None, (self.variant, method, *shown)))


class Sweep:
    """A checked sweep file: its cells, seeds and plug-ins."""

    def __init__(self, file: SweepFile, hardware: ChooseHardware) -> None:
        self.file = file
        self.name, self.seeds = file.name, file.seeds
        self.plugins: PluginCode = load_plugins(file.plugins)
        self.search = file.search.checked()
        variants = {name: with_named_method(file, name) for name in file.chosen_variants}
        variants = variants or {"": Variant()}
        self._check_size(variants)
        written = [(name, *cell) for name, variant in variants.items() for cell in self._written(name, variant)]
        self._resolver = Resolver(hardware, list(dict.fromkeys(dataset_name(given) for _, given, _ in written)))
        self._exclusions = [self._exclusion(layer, dataset_name(written[0][1])) for layer in file.exclude]
        self.axes = list(dict.fromkeys(key for _, _, axes in written for key in axes if key not in OWN_COLUMNS))
        varied = dict.fromkeys(key for variant in variants.values() for key in variant.settings)
        self.variant_settings = [key for key in varied if key not in (*OWN_COLUMNS, *self.axes)]
        cells = self._distinct(filter(None, itertools.starmap(self._cell, written)))
        self.cells = self._with_searches(cells, variants)
        _refuse_idle_variants(variants, self.cells)
        if not self.cells:
            raise InputError(f"{file.source}: exclude drops every cell")

    def swept(self, cell: Cell) -> dict[str, Any]:
        """The cell's value of each setting that a grid or a variant sets, apart from those that its search decides."""
        values, undecided = cell.setup.values, with_rivals(cell.space)
        keys = (*self.axes, *self.variant_settings)
        return {key: values[key] for key in keys if key in values and key not in undecided}

    def searched(self, cell: Cell, values: dict[str, Any]) -> Setup:
        """The cell at one point of its search."""
        point = {key: replace(cell.searched[key], written=value) for key, value in values.items()}
        return self._resolver.resolve(stacked(cell.given, point), self.file.base)

    def _distinct(self, cells: Iterable[Cell]) -> list[Cell]:
        """Grids may overlap, or spell one value in two ways."""
        first: dict[str, Cell] = {}
        for cell in cells:
            data = cell.setup.data
            first.setdefault(repr((cell.variant, cell.setup.method, data.dataset, data.rho, self.swept(cell))), cell)
        return list(first.values())

    def _with_searches(self, cells: list[Cell], variants: dict[str, Variant]) -> list[Cell]:
        file = self.file
        searches = {name: file.search.under(variant.search) for name, variant in variants.items()}
        settings = {name: search.checked() for name, search in searches.items()}
        if self.search and not any(s.spaces for s in searches.values()) and file.search.settings.keys() != _RANKING:
            raise InputError(f"{file.source}: search.space: a search needs at least one setting with a range")
        cells = [
            self._with_space(cell, variants[cell.variant], searches[cell.variant].spaces, settings[cell.variant])
            for cell in cells
        ]
        if not file.overrides and not any(cell.searched for cell in cells):
            for search in searches.values():
                search.refuse_shipped_spaces()
        return cells

    def _check_size(self, variants: dict[str, Variant]) -> None:
        cells = self.file.grid.size * sum(variant.grid.size for variant in variants.values())
        for count, limit, what in ((cells, limits.CELLS, "cells"), (cells * len(self.seeds), limits.ROWS, "rows")):
            if count > limit:
                raise InputError(
                    f"{self.file.source}: it makes {min(count, 10**18):,} {what}, and the limit is {limit:,}"
                )

    def _written(self, name: str, variant: Variant) -> Iterator[tuple[Layer, tuple[str, ...]]]:
        """The settings of each of a variant's cells, with the names of those that come from a grid."""
        outer_points = list(self.file.grid.points())
        for inner in variant.grid.points():
            own = as_layer([*variant.settings.values(), *inner.values()])
            taken, below = with_rivals(own), stacked(self.file.base, own)
            for outer in outer_points:
                for key in taken & outer.keys():
                    raise outer[key].origin.error(
                        f"the grid sweeps {key}, and the variant '{name}' sets it too. "
                        "Give the other variants a grid of their own instead."
                    )
                yield stacked(below, outer), (*inner, *outer)

    def _cell(self, variant: str, given: Layer, axes: tuple[str, ...]) -> Cell | None:
        # What is written is matched first, so that an excluded cell need not be one that could run.
        if self._exclusions:
            written = {
                key: self._meaning(each, dataset_name(given)) for key, each in given.items() if key in self._matched
            }
            if self._is_excluded(written | {"variant": variant}):
                return None
        setup = self._resolver.resolve(given, self.file.base)
        if self._exclusions and self._is_excluded(setup.values | {"variant": variant}):
            return None
        return Cell(variant, given, axes, setup)

    @property
    def _matched(self) -> set[str]:
        return {key for exclusion in self._exclusions for key in exclusion}

    def _is_excluded(self, values: dict[str, Any]) -> bool:
        return any(all(values.get(key) in listed for key, listed in each.items()) for each in self._exclusions)

    def _exclusion(self, layer: Layer, dataset: str) -> dict[str, list[Any]]:
        """Each key with the values that match; a list means any of them."""
        return {
            key: [self._meaning(replace(given, written=value), dataset) for value in as_list(given.written) or [None]]
            for key, given in layer.items()
        }

    def _meaning(self, given: Given, dataset: str) -> Any:
        """The checked value, so that `1%` matches `0.01`, and `be+lff` matches `lff+be`."""
        if given.key == "variant":
            if str(given.written) not in self.file.variants:
                raise given.refused(f"there is no such variant. {suggestion(str(given.written), self.file.variants)}")
            return str(given.written)
        if given.key in ("method", "dataset"):
            return looked_up(given, method_name) if given.key == "method" else dataset_name({"dataset": given})
        return self._resolver.checker.alone(given, dataset)

    def _with_space(self, cell: Cell, variant: Variant, spaces: Sequence[Space], search: SearchSettings | None) -> Cell:
        if not search:
            return cell
        written: Layer = {}
        for ranges, owner in spaces:
            if owner in (None, *cell.setup.method.split("+")):
                written = stacked(written, ranges)
        fixed = with_rivals([*cell.axes, *variant.settings])
        if (method := cell.setup.spec.method.kind).fits_on_validation:  # so validation cannot rank its own settings
            fixed |= {key for key in written if key.startswith(f"{method.name}.")}
        cell = replace(cell, searched=written, search=search)
        space = {key: Range.of(given) for key, given in written.items() if key not in fixed}
        # Trying each end and each choice finds bad ranges now, and shows which settings ever act.
        middle = {key: span.values[-1] for key, span in space.items()}
        trials = (self.searched(cell, middle | {key: value}) for key, span in space.items() for value in span.values)
        acting = {key for setup in trials for key in setup.used}
        space = {key: span for key, span in space.items() if key in acting}
        for key, span in space.items() if search.sampler == "grid" else ():
            if span.listed is None:
                raise written[key].refused("search.sampler: grid tries every value, so it needs a choice or int range")
            if combinations(space) > limits.SEARCH_TRIALS:
                raise written[key].refused(f"the grid has over {limits.SEARCH_TRIALS:,} points, which is the limit")
        return replace(cell, space=space)


def _refuse_idle_variants(variants: dict[str, Variant], cells: list[Cell]) -> None:
    """A variant that names no method and changes nothing would repeat another row under its own name."""
    own_keys = {name: variant.own_keys for name, variant in variants.items()}
    idle = set(filter(None, variants))
    for cell in cells:
        acts = any(key in cell.setup.used or key.startswith("resources.") for key in own_keys[cell.variant])
        if "method" in cell.given or acts or (cell.space and variants[cell.variant].search.settings):
            idle.discard(cell.variant)
    first: dict[str, str] = {}
    as_written = [cell for cell in cells if not variants[cell.variant].is_overridden]
    for cell in sorted(as_written, key=lambda cell: cell.variant in idle) if idle else ():
        other = first.setdefault(repr((sorted(cell.setup.used.items()), cell.space)), cell.variant)
        if cell.variant in idle and other != cell.variant:
            raise variants[cell.variant].origin.error(
                f"the variant '{cell.variant}' names no method, so it would train {cell.setup.method} exactly as "
                f"'{other}' does. Give it a method."
            )
