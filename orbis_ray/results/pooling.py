"""Pooling the seeds of cells from different invocations, which is right only if they differ in nothing but the seed."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from orbis_ray.results.comparability import Trainings, number_test_sets
from orbis_ray.store.plans import Plan, PlannedCell, PlannedRow

_VIEW_SETTINGS = ("select", "metric")


class CellName(NamedTuple):
    """What a table calls a cell, apart from its values on the axes."""

    variant: str
    method: str
    dataset: str
    rho: float | None


def cell_name(cell: PlannedCell) -> CellName:
    """The cell's name. Without variants, the method stands for the variant."""
    return CellName(cell.variant or cell.method, cell.method, cell.dataset, cell.rho)


def cell_identity(cell: PlannedCell, axes: Sequence[str]) -> str:
    """A text that is equal for cells of one name that use the same values of the axes."""
    return repr([tuple(cell_name(cell)), [cell.settings.get(axis) for axis in axes]])


def _label(cell: PlannedCell, axes: Sequence[str]) -> str:
    """A text that is equal for cells that a table cannot tell apart, since it shows no value that tuning decided."""
    values = ["searched" if axis in cell.searched else cell.settings.get(axis) for axis in axes]
    return repr([tuple(cell_name(cell)), values])


class _Evidence(NamedTuple):
    """What is known of how one cell was trained and scored."""

    cell: PlannedCell
    test_set: int
    digests: dict[str, str]
    keys: dict[int, str]
    """The key of each seed's trial."""
    rows: list[PlannedRow]


def trained_differently(first: Plan, second: Plan, trainings: Trainings) -> set[CellName]:
    """The names that the two plans give to cells whose seeds may not share a mean. The axes are those of `first`."""
    test_sets = number_test_sets([*first.data, *second.data])
    earlier = _evidence(first, test_sets[: len(first.data)], first.axes)
    later = _evidence(second, test_sets[len(first.data) :], first.axes)
    data_axes = [axis for axis in first.axes if axis.startswith(("data.", "model"))]
    on_same_data = {cell_identity(each.cell, data_axes): each for each in earlier.values()}
    of_same_name = {cell_name(each.cell): each for each in earlier.values()}

    with_same_label = {_label(each.cell, first.axes) for each in earlier.values()}
    different, proven = set(), set()
    for identity, own in later.items():
        if other := earlier.get(identity):
            is_alike = _are_alike(other, own, trainings)
            if is_alike:
                proven.add(cell_name(own.cell))
            elif is_alike is not None:
                different.add(cell_name(own.cell))
        elif _label(own.cell, first.axes) in with_same_label:  # their tuning chose other values of an axis
            different.add(cell_name(own.cell))
    # Where no stored trials decide, as for cells at other points of a grid, the settings and the data must agree.
    for own in later.values():
        name = cell_name(own.cell)
        if name in proven or name not in of_same_name:
            continue
        if _fixed_settings(of_same_name[name].cell, first.axes) != _fixed_settings(own.cell, first.axes):
            different.add(name)
        if (other := on_same_data.get(cell_identity(own.cell, data_axes))) and not _have_same_data(other, own):
            different.add(name)
    return different


def merge_rows(plan: Plan, rows: Iterable[PlannedRow]) -> None:
    """Add rows to the plan. One that it has for the same cell and seed is replaced only if it has no trial."""
    merged = {(row.cell, row.seed): row for row in plan.rows}
    for row in rows:
        earlier = merged.get((row.cell, row.seed))
        if earlier is None or earlier.error or not earlier.key:
            merged[row.cell, row.seed] = row
    plan.rows = sorted(merged.values(), key=lambda row: row.cell)


def _evidence(plan: Plan, test_sets: Sequence[int], axes: Sequence[str]) -> dict[str, _Evidence]:
    """The evidence on each of the plan's cells, by its identity."""
    cells = [_Evidence(cell, test_sets[cell.data], plan.data[cell.data].digests, {}, []) for cell in plan.cells]
    for row in plan.rows:
        cells[row.cell].rows.append(row)
        if row.key:
            cells[row.cell].keys[row.seed] = row.key
    return {cell_identity(each.cell, axes): each for each in cells}


def _are_alike(first: _Evidence, second: _Evidence, trainings: Trainings) -> bool | None:
    """Whether two cells of one identity differ in their seeds alone. None if their trials do not tell."""
    if first.cell.select != second.cell.select or not _have_same_data(first, second):
        return False
    if any(row.has_thresholds for row in first.rows) and first.cell.objective != second.cell.objective:
        return False
    digests = [
        next(filter(None, (trainings.of_row(each.cell, row) for row in each.rows)), None) for each in (first, second)
    ]
    if None not in digests:
        return digests[0] == digests[1]
    if shared_seeds := first.keys.keys() & second.keys.keys():
        return all(first.keys[seed] == second.keys[seed] for seed in shared_seeds)
    return None


def _have_same_data(first: _Evidence, second: _Evidence) -> bool:
    """Whether the test examples agree, and so does each split that both cells have a digest of."""
    splits = first.digests.keys() & second.digests.keys()
    return first.test_set == second.test_set and all(first.digests[split] == second.digests[split] for split in splits)


def _fixed_settings(cell: PlannedCell, axes: Sequence[str]) -> dict[str, Any]:
    """The cell's checkpoint rule, and its settings that are neither axes nor searched."""
    left_out = {*axes, *cell.searched, *_VIEW_SETTINGS}
    fixed = {name: value for name, value in cell.settings.items() if name not in left_out}
    return fixed if "select" in axes else fixed | {"select": cell.select}
