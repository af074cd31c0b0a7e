"""A sweep file's variants and grids, multiplied out into cells."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from orbis_ray.errors import InputError, suggestion
from orbis_ray.graph.plugin_code import PluginCode
from orbis_ray.spec import limits
from orbis_ray.spec.ablation_cells import AblationCells
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.layers import Given, Layer, as_layer, as_list, stacked, with_rivals
from orbis_ray.spec.names import dataset_name, looked_up, method_name
from orbis_ray.spec.plugins import load_plugins
from orbis_ray.spec.resolve import ChooseHardware, Resolver
from orbis_ray.spec.search import Range, SearchSettings, Space, combinations
from orbis_ray.spec.setup import Setup
from orbis_ray.spec.sweep_file import SweepFile, Variant
from orbis_ray.spec.tuned import by_condition, tuned_axes, tuned_first
from orbis_ray.spec.variants import with_named_method

_RANKING = {"search.objective", "search.seeds", "search.seed"}
"""What a sweep may give without a space, to rank the cells of its tuned axes."""
_TUNING_FIRST = {"search.halving", "search.rungs", "search.keep", "search.widen"}
"""What it may also give if those cells are tuned before its rows train."""
OWN_COLUMNS = ("method", "dataset", "rho")


class Sweep:
    """A checked sweep file: its cells, seeds and plug-ins."""

    def __init__(self, file: SweepFile, hardware: ChooseHardware) -> None:
        self.file = file
        self.name, self.seeds, self.seed_cap, self.margin = file.name, file.seeds, file.seed_cap, file.margin
        self.plugins: PluginCode = load_plugins(file.plugins)
        self.search = file.search.checked()
        variants = {name: with_named_method(file, name) for name in file.chosen_variants}
        self.ablation = file.chosen_ablation
        if not variants or (self.ablation and not self.ablation.of):
            variants = {"": Variant()} | variants
        self._check_size(variants)
        written = [(name, *cell) for name, variant in variants.items() for cell in self._written(name, variant)]
        self._resolver = Resolver(hardware, list(dict.fromkeys(dataset_name(given) for _, given, _ in written)))
        self._exclusions = [self._exclusion(layer, dataset_name(written[0][1])) for layer in file.exclude]
        self.axes = list(dict.fromkeys(key for _, _, axes in written for key in axes if key not in OWN_COLUMNS))
        varied = dict.fromkeys(key for variant in variants.values() for key in variant.settings)
        self.variant_settings = [key for key in varied if key not in (*OWN_COLUMNS, *self.axes)]
        self.tuned: list[str] = []
        cells = self._distinct(filter(None, itertools.starmap(self._cell, written)))
        cells = self._with_searches(cells, variants)
        _refuse_idle_variants(variants, cells)
        if not cells:
            raise InputError(f"{file.source}: exclude drops every cell")
        self.tuned = tuned_axes(file, self.axes, cells)
        self.ablation_tables = self._ablation_tables(cells, variants)
        """For each condition, a cell for each of the ablation's combinations."""
        self.cells = self._as_planned(cells)
        ablated = [cell for table in self.ablation_tables for cell in table]
        self.variant_settings += self._removal_settings(ablated)

    def swept(self, cell: Cell) -> dict[str, Any]:
        """The cell's value of each setting that a grid or a variant sets, apart from those that tuning decides."""
        values, undecided = cell.setup.values, with_rivals(cell.undecided)
        keys = (key for key in (*self.axes, *self.variant_settings) if key in values and key not in undecided)
        # Such a cell stands for all values of a tuned axis that it ignores.
        if self._tunes_first(cell) or cell.components is not None:
            keys = (key for key in keys if key in cell.setup.used or key not in self.tuned)
        return {key: values[key] for key in keys}

    def resolved(self, given: Layer) -> Setup:
        """What a cell of this sweep trains with under these settings."""
        return self._resolver.resolve(given, self.file.base)

    def races(self, cell: Cell) -> bool:
        """Whether the points of the cell's tuning get further seeds only while they can still win."""
        seeds = cell.search.seeds if cell.search else None
        return seeds == "auto" or (seeds is None and self.seed_cap is not None)

    def admits(self, variant: str, given: Layer) -> bool:
        """Whether a cell could have these settings: they are valid together, and `exclude` does not drop them."""
        try:
            return self._cell(variant, given, ()) is not None
        except InputError:
            return False

    def _tunes_first(self, cell: Cell) -> bool:
        """Whether a grid's tuned axes are decided before the rows of this cell train."""
        return self.seed_cap is not None or self.races(cell)

    def _ablation_tables(self, cells: list[Cell], variants: dict[str, Variant]) -> list[list[Cell]]:
        ablation = self.ablation
        if not ablation or not (full_cells := [cell for cell in cells if cell.variant == ablation.of]):
            return []
        for name in map(ablation.variant, ablation.combinations):
            if name in variants and name != ablation.of:
                raise variants[name].origin.error(f"the ablation has a row named '{name}'. Rename this variant.")
        variant = variants[ablation.of]
        spaces = self.file.search.under(variant.search).spaces

        def with_space(cell: Cell, fixed: Collection[str]) -> Cell:
            return self._with_space(cell, [*variant.settings, *fixed], spaces, cell.search)

        return AblationCells(ablation, self.tuned, self.resolved, with_space).tables(full_cells)

    def _as_planned(self, cells: list[Cell]) -> list[Cell]:
        """The cells with the ablation's for the full method's. A grid that is tuned first is one cell."""
        ablated = [cell for combination in zip(*self.ablation_tables, strict=True) for cell in combination]
        planned = []
        for variant, of_variant in itertools.groupby(cells, lambda cell: cell.variant):
            same = list(of_variant)
            if self.ablation and variant == self.ablation.of:
                planned += ablated
            elif self._tunes_first(same[0]):
                planned += [tuned_first(group, self.tuned) for group in by_condition(same, self.tuned)]
            else:
                planned += same
        return planned

    def _removal_settings(self, ablated: list[Cell]) -> list[str]:
        """The further settings in which the rows of the ablation differ from the full method."""
        known = {*OWN_COLUMNS, *self.axes, *self.variant_settings}
        keys = (key for cell in ablated for key, given in cell.given.items() if given is not self.file.base.get(key))
        return [key for key in dict.fromkeys(keys) if key not in known]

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
        if self.search and not any(search.spaces for search in searches.values()):
            self._refuse_idle_search_settings(self.search)
        cells = [
            self._with_space(
                cell, variants[cell.variant].settings, searches[cell.variant].spaces, settings[cell.variant]
            )
            for cell in cells
        ]
        if not file.overrides and not any(cell.searched for cell in cells):
            for search in searches.values():
                search.refuse_shipped_spaces()
        return cells

    def _refuse_idle_search_settings(self, search: SearchSettings) -> None:
        """In a sweep with no space, `search.*` acts only on the tuning of its grids."""
        written = self.file.search.settings
        if written.keys() - _RANKING - _TUNING_FIRST:
            raise InputError(f"{self.file.source}: search.space: a search needs at least one setting with a range")
        if self.seed_cap or self.ablation or search.seeds == "auto":
            return
        for key, is_on in (("search.halving", search.halving), ("search.widen", search.widen)):
            if is_on:
                raise written[key].refused(
                    "this needs a search.space, or a grid that is tuned before its rows train. "
                    "For the latter, set seeds: auto or search.seeds: auto"
                )

    def _check_size(self, variants: dict[str, Variant]) -> None:
        sizes = {name: variant.grid.size for name, variant in variants.items()}
        if self.ablation:
            sizes[self.ablation.of] *= len(self.ablation.combinations)
        cells, seeds = self.file.grid.size * sum(sizes.values()), self.seed_cap or len(self.seeds)
        for count, limit, what in ((cells, limits.CELLS, "cells"), (cells * seeds, limits.ROWS, "rows")):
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
                if key := min(taken & outer.keys(), default=None):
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
        setup = self.resolved(given)
        if self._exclusions and self._is_excluded(setup.values | {"variant": variant}):
            return None
        return Cell(variant, given, axes, setup)

    @property
    def _matched(self) -> set[str]:
        return {key for exclusion in self._exclusions for key in exclusion}

    def _is_excluded(self, values: dict[str, Any]) -> bool:
        return any(all(values.get(key) in listed for key, listed in each.items()) for each in self._exclusions)

    def _exclusion(self, layer: Layer, dataset: str) -> dict[str, list[Any]]:
        """One exclusion: each key with the values that match, where a list means any of them."""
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

    def _with_space(
        self, cell: Cell, given: Collection[str], spaces: Sequence[Space], search: SearchSettings | None
    ) -> Cell:
        """The cell with the ranges that act on it. Its axes and the `given` settings are not searched."""
        if not search:
            return cell
        written: Layer = {}
        for ranges, owner in spaces:
            if owner in (None, *cell.setup.method.split("+")):
                written = stacked(written, ranges)
        fixed = with_rivals([*cell.axes, *given])
        if (method := cell.setup.spec.method.kind).fits_on_validation:  # so validation cannot rank its own settings
            fixed |= {key for key in written if key.startswith(f"{method.name}.")}
        shipped = {key for ranges, owner in spaces if owner for key in ranges if ranges[key] is written.get(key)}
        cell = replace(cell, searched=written, shipped=frozenset(shipped), search=search)
        space = {key: Range.of(each) for key, each in written.items() if key not in fixed}
        acting = {key for layer in replace(cell, space=space).probes() for key in self.resolved(layer).used}
        space = {key: span for key, span in space.items() if key in acting}
        listed_ranges = space if search.sampler == "grid" else {}
        for key, span in listed_ranges.items():
            if span.listed is None:
                raise written[key].refused("search.sampler: grid tries every value, so it needs a choice or int range")
            if combinations(space) > limits.SEARCH_TRIALS:
                raise written[key].refused(f"the grid has over {limits.SEARCH_TRIALS:,} points, which is the limit")
        return replace(cell, space=space, undecided=tuple(space))


def _refuse_idle_variants(variants: dict[str, Variant], cells: list[Cell]) -> None:
    """A variant that names no method and changes nothing would repeat another row under its own name."""
    own_keys = {name: variant.own_keys for name, variant in variants.items()}
    idle = set(filter(None, variants))
    for cell in cells:
        acts = any(key in cell.setup.used or key.startswith("resources.") for key in own_keys[cell.variant])
        if "method" in cell.given or acts or (cell.space and variants[cell.variant].search.settings):
            idle.discard(cell.variant)
    if not idle:
        return
    first: dict[str, str] = {}
    as_written = [cell for cell in cells if not variants[cell.variant].is_overridden]
    for cell in sorted(as_written, key=lambda cell: cell.variant in idle):
        other = first.setdefault(repr((sorted(cell.setup.used.items()), cell.space)), cell.variant)
        if cell.variant in idle and other != cell.variant:
            raise variants[cell.variant].origin.error(
                f"the variant '{cell.variant}' names no method, so it would train {cell.setup.method} exactly as "
                f"'{other}' does. Give it a method."
            )
