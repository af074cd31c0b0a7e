"""Several sweeps as one plan, so that one table shows them all."""

from collections.abc import Sequence
from typing import Any

from orbis_ray.results.pairing import paired
from orbis_ray.shortcuts.previews import split_subject
from orbis_ray.store.plans import DataSummary, Plan, PlannedCell

_LONGEST_NAME = 200
_VIEW_SETTINGS = ("select", "metric")


def joined(plans: Sequence[Plan]) -> Plan:
    """One plan with the cells of all. A cell that several sweeps have stands once, with the seeds of all.

    Where two sweeps give one name to different things, a row or a data set, the later one has its sweep's name added.
    """
    if len(plans) == 1:
        return plans[0]

    def union(field: str) -> list[Any]:
        return list(dict.fromkeys(item for plan in plans for item in getattr(plan, field)))

    axes = union("axes")
    whole = Plan(
        name="+".join(plan.name for plan in plans)[:_LONGEST_NAME],
        invocation=" + ".join(plan.invocation for plan in plans),
        source=" + ".join(plan.source for plan in plans),
        overrides=union("overrides"),
        axes=axes,
        variant_settings=[name for name in union("variant_settings") if name not in axes],
        tuned=[axis for axis in axes if all(axis in plan.tuned for plan in plans if axis in plan.axes)],
        baseline=next((plan.baseline for plan in plans if plan.baseline), None),
        metric=next((plan.metric for plan in plans if plan.metric), None),
        plugins=union("plugins"),
        data=[],
        cells=[],
        rows=[],
        finished=all(plan.finished for plan in plans),
        wall_seconds=sum(plan.wall_seconds for plan in plans),
    )
    for plan in plans:
        _add(whole, plan.model_copy(deep=True))
    return paired(whole, whole.baseline, keeps_pairs=True) if whole.baseline else whole


def _add(whole: Plan, plan: Plan) -> None:
    """Move the data, cells, rows and searches of `plan` into `whole`, under their new positions."""
    _rename_other_data(whole, plan)
    for cell in plan.cells:
        cell.swept |= {axis: cell.settings[axis] for axis in whole.axes if axis in cell.settings}
    _rename_other_rows(whole, plan)
    data = range(len(whole.data), len(whole.data) + len(plan.data))
    whole.data += plan.data
    for subject, key in plan.previews.items():
        place, is_split, split = subject.partition("/")
        whole.previews[split_subject(data[int(place)], split) if is_split else subject] = key

    known = {_identity(cell, whole.axes): place for place, cell in enumerate(whole.cells)}
    first_new, places = len(whole.cells), []
    for cell in plan.cells:
        # Repeats within one sweep, such as `vanilla` under each τ, merge too: else only one would gain further seeds.
        places.append(known.setdefault(_identity(cell, whole.axes), len(whole.cells)))
        if places[-1] == len(whole.cells):
            whole.cells.append(cell)
    for cell in whole.cells[first_new:]:
        cell.data = data[cell.data]
        cell.baseline = places[cell.baseline] if cell.baseline is not None and plan.baseline == whole.baseline else None

    rows = {(row.cell, row.seed): row for row in whole.rows}
    for row in plan.rows:
        row.cell = places[row.cell]
        if (earlier := rows.get((row.cell, row.seed))) is None or earlier.error or not earlier.key:
            rows[row.cell, row.seed] = row
    whole.rows = sorted(rows.values(), key=lambda row: row.cell)
    for search in plan.searches:
        search.cell = places[search.cell]
        whole.searches += [search] * (search.cell >= first_new)


def _identity(cell: PlannedCell, axes: Sequence[str]) -> str:
    """A text that is equal for cells of one name that use the same values of the axes."""
    return repr([_name(cell), [cell.settings.get(axis) for axis in axes]])


def _name(cell: PlannedCell) -> tuple[str, str, str, float | None]:
    return cell.variant or cell.method, cell.method, cell.dataset, cell.rho


def _test_set(data: DataSummary) -> tuple[Any, ...]:
    return data.classes, data.counts.get("test"), data.test_task


def _rename_other_data(whole: Plan, plan: Plan) -> None:
    """Rename a data set whose name an earlier sweep has for other data: two people's tables are both `table`."""
    for name in {data.dataset for data in plan.data}:
        earlier, own = ([_test_set(data) for data in each.data if data.dataset == name] for each in (whole, plan))
        if earlier and not any(test_set in earlier for test_set in own):
            for cell in (cell for cell in plan.cells if cell.dataset == name):
                cell.dataset = plan.data[cell.data].dataset = f"{name} ({plan.name})"


def _rename_other_rows(whole: Plan, plan: Plan) -> None:
    """Rename the rows whose name an earlier sweep has for something else.

    That is so if a setting that is no axis differs, or if one seed has two trials.
    """

    def fixed(cell: PlannedCell) -> dict[str, Any]:
        left_out = {*whole.axes, *cell.searched, *_VIEW_SETTINGS}
        return {name: value for name, value in cell.settings.items() if name not in left_out} | {"select": cell.select}

    def keys(each: Plan) -> dict[tuple[str, int], tuple[str, PlannedCell]]:
        identities = [_identity(cell, whole.axes) for cell in each.cells]
        return {(identities[row.cell], row.seed): (row.key, each.cells[row.cell]) for row in each.rows if row.key}

    settings, trials = {_name(cell): fixed(cell) for cell in whole.cells}, keys(whole)
    own = {_name(cell): fixed(cell) for cell in plan.cells}
    other = {name[:3] for name, values in own.items() if settings.get(name, values) != values}
    other |= {_name(cell)[:3] for row, (key, cell) in keys(plan).items() if trials.get(row, (key,))[0] != key}
    renamed = {place for place, cell in enumerate(plan.cells) if _name(cell)[:3] in other}
    for place, cell in enumerate(plan.cells):
        if place in renamed:
            cell.variant = f"{cell.variant or cell.method} ({plan.name})"
        if cell.baseline in renamed:  # a table has one baseline, and this is no longer it
            cell.baseline = None
    if any(cell.variant for cell in (*whole.cells, *plan.cells)):
        for cell in (*whole.cells, *plan.cells):
            cell.variant = cell.variant or cell.method
