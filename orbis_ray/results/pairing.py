"""Finding each cell's baseline from a stored plan alone, for the views that its sweep file did not ask for."""

from collections.abc import Sequence
from functools import partial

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
    if keeps_pairs:
        found |= {cell.position: cell.baseline.position for cell in cells if cell.baseline}
    revised = [cell.model_copy(update={"baseline": found.get(place)}) for place, cell in enumerate(plan.cells)]
    return plan.model_copy(update={"baseline": name, "cells": revised})


def baselines(cells: Sequence[CellResult], name: str, axes: Sequence[str]) -> dict[CellResult, CellResult]:
    """For each cell that has one, the cell of `name` with the same test set and the same value on each of `axes`.

    An axis that the baseline does not vary asks for no match. ρ does if either of the two varies it.
    """
    found: dict[CellResult, CellResult] = {}
    is_variant = any(cell.planned.variant == name for cell in cells)
    for same_test in grouped(cells, lambda cell: cell.test_set).values():
        series = grouped(same_test, lambda cell: cell.series)
        varied = {key: [axis for axis in ("rho", *axes) if _varies(own, axis)] for key, own in series.items()}
        named = [(variant, method) for variant, method in series if name == (variant if is_variant else method)]
        for key in series.keys() - named:
            matches: dict[CellResult, list[CellResult]] = {cell: [] for cell in series[key]}
            for other in named:
                shared = varied[other] + ["rho"] * ("rho" in varied[key])
                by_values = grouped(series[other], partial(_values, axes=shared))
                for cell in series[key]:
                    matches[cell] += by_values.get(_values(cell, shared), [])[:1]
            found |= {cell: match for cell, each in matches.items() if (match := _closest(cell, each))}
    return found


def _varies(series: list[CellResult], axis: str) -> bool:
    return len({_values(cell, [axis]) for cell in series}) > 1


def _values(cell: CellResult, axes: list[str]) -> str:
    """The cell's values on these axes as a key, with None for one that it does not use, or leaves to a search."""
    given = {"rho", *cell.planned.settings} - set(cell.planned.searched)
    return repr([cell.setting(axis) if axis in given else None for axis in axes])


def _closest(cell: CellResult, matches: list[CellResult]) -> CellResult | None:
    """The one match that is meant. Where several variants run the baseline's method, it is the cell's own."""
    own = [match for match in matches if match.planned.variant == cell.planned.variant] or matches
    return own[0] if len(own) == 1 else None
