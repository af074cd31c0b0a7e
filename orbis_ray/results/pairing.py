"""Pairing each cell with the baseline's cell that its difference is taken from."""

from collections.abc import Sequence
from typing import Any

from orbis_ray.errors import InputError, suggestion
from orbis_ray.results.cells import CellResult, empty_cells, grouped
from orbis_ray.store.plans import Plan


def paired(plan: Plan, name: str, keeps_pairs: bool = False) -> Plan:
    """The plan with the variant or method `name` as its baseline. With `keeps_pairs`, only unpaired cells change."""
    names = {each for cell in plan.cells for each in (cell.variant, cell.method) if each}
    if name not in names:
        raise InputError(f"--baseline: no variant or method of {plan.name} is '{name}'. {suggestion(name, names)}")
    cells = empty_cells(plan)
    found = {cell.position: match.position for cell, match in baselines(cells, name, plan.axes).items()}
    tables = [table for ablation in plan.ablations for table in ablation.tables]
    for table in tables:  # its rows have other methods than their full one
        if (baseline := next((at for at in table if plan.cells[at].variant == name), None)) is not None:
            found |= {at: baseline for at in table if at != baseline}
    if keeps_pairs:
        found |= {cell.position: cell.baseline.position for cell in cells if cell.baseline}
    revised = [cell.model_copy(update={"baseline": found.get(place)}) for place, cell in enumerate(plan.cells)]
    return plan.model_copy(update={"baseline": name, "cells": revised})


def baselines(cells: Sequence[CellResult], name: str, axes: Sequence[str]) -> dict[CellResult, CellResult]:
    """For each cell that has one, the cell of `name` with the same test examples that matches it on ρ and `axes`."""
    found: dict[CellResult, CellResult] = {}
    is_variant = any(cell.planned.variant == name for cell in cells)
    for same_test in grouped(cells, lambda cell: cell.test_set).values():
        candidates, rivals = [], []
        for (variant, method), members in grouped(same_test, lambda cell: cell.series).items():
            series = _Series(members, axes)
            if name == (variant if is_variant else method):
                candidates.append(series)
            else:
                rivals.append(series)
        for series in rivals:
            for cell in series.cells:
                matches = [match for each in candidates if (match := each.match(cell, "rho" in series.varied))]
                if is_variant:  # a variant that sweeps the method is matched on that too
                    matches = [m for m in matches if "method" not in m.planned.axes or m.series[1] == cell.series[1]]
                if closest := _closest(cell, matches):
                    found[cell] = closest
    return found


class _Series:
    """The cells of one variant and method on one test set, indexed by their values on the axes."""

    def __init__(self, cells: list[CellResult], axes: Sequence[str]) -> None:
        self.cells = cells
        self.varied = [axis for axis in ("rho", *axes) if len({repr(_value(cell, axis)) for cell in cells}) > 1]
        swept = {axis for cell in cells for axis in cell.planned.axes}
        self._single = [axis for axis in ("rho", *axes) if axis in swept and axis not in self.varied]
        """The axes of its grids on which it has run at one value only, as after an exclusion."""
        self._by_values = grouped(cells, self._values)

    def match(self, cell: CellResult, needs_rho: bool) -> CellResult | None:
        """The series' cell that agrees with `cell` on each axis that the series sweeps and uses.

        ρ must also agree if `cell` sweeps it, or with `needs_rho`.
        """
        if not (same := self._by_values.get(self._values(cell))):
            return None
        match = same[0]
        needs_rho = needs_rho or "rho" in cell.planned.axes
        if needs_rho and match.planned.rho != cell.planned.rho:
            return None
        for axis in self._single:
            values = (_value(match, axis), _value(cell, axis))
            if None not in values and values[0] != values[1]:
                return None
        return match

    def _values(self, cell: CellResult) -> str:
        return repr([_value(cell, axis) for axis in self.varied])


def _value(cell: CellResult, axis: str) -> Any:
    """The cell's value on an axis. None if it does not use that setting, or leaves it to a search."""
    is_used = axis == "rho" or axis in cell.planned.settings
    return cell.setting(axis) if is_used and axis not in cell.planned.searched else None


def _closest(cell: CellResult, matches: list[CellResult]) -> CellResult | None:
    """The one match that is meant, where several variants run the baseline's method.

    That is the one in the cell's own variant, or else the one whose variant has the fewest settings.
    """
    own = [match for match in matches if match.planned.variant == cell.planned.variant]
    matches = own or matches
    fewest = min((match.planned.variant_size for match in matches), default=0)
    plainest = [match for match in matches if match.planned.variant_size == fewest]
    return plainest[0] if len(plainest) == 1 else None
