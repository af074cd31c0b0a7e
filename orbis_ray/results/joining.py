"""Several sweeps as one plan, so that one table shows them all."""

from collections.abc import Sequence
from typing import Any

from orbis_ray.results.comparability import Trainings, number_test_sets
from orbis_ray.results.pairing import paired
from orbis_ray.results.pooling import CellName, cell_identity, cell_name, merge_rows, trained_differently
from orbis_ray.shortcuts.previews import split_subject
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import Plan, PlannedAblation

_LONGEST_NAME = 200


def joined(store: Store, plans: Sequence[Plan]) -> Plan:
    """One plan with the cells of all. A cell that several sweeps trained alike stands once, with the seeds of all.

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
        margin=min(plan.margin for plan in plans),
        seed_cap=max((plan.seed_cap for plan in plans if plan.seed_cap), default=None),
        subject_to=next((plan.subject_to for plan in plans if plan.subject_to), []),
        tradeoff=next((plan.tradeoff for plan in plans if plan.tradeoff), []),
        plugins=union("plugins"),
        data=[],
        cells=[],
        rows=[],
        finished=all(plan.finished for plan in plans),
        wall_seconds=sum(plan.wall_seconds for plan in plans),
    )
    trainings = Trainings(store)
    for original in plans:
        plan = original.model_copy(deep=True)
        for cell in plan.cells:
            cell.swept |= {axis: cell.settings[axis] for axis in axes if axis in cell.settings}
            cell.axes.append("rho")  # so that no cell is paired with another sweep's baseline at another ρ
        _rename_other_data(whole, plan)
        _rename_rows(whole, plan, trained_differently(whole, plan, trainings))
        _add(whole, plan)
    if whole.ablation and not whole.joined_ablations:
        whole.ablation.sweep = ""
    return paired(whole, whole.baseline, keeps_pairs=True) if whole.baseline else whole


def _add(whole: Plan, plan: Plan) -> None:
    """Move the data, cells, rows and searches of `plan` into `whole`, under their new positions."""
    data = range(len(whole.data), len(whole.data) + len(plan.data))
    whole.data += plan.data
    for subject, key in plan.previews.items():
        place, is_split, split = subject.partition("/")
        whole.previews[split_subject(data[int(place)], split) if is_split else subject] = key

    known = {cell_identity(cell, whole.axes): place for place, cell in enumerate(whole.cells)}
    first_new, places = len(whole.cells), []
    for cell in plan.cells:
        # Repeats within one sweep, such as `vanilla` under each τ, merge too: else only one would gain further seeds.
        places.append(known.setdefault(cell_identity(cell, whole.axes), len(whole.cells)))
        if places[-1] == len(whole.cells):
            whole.cells.append(cell)
    for cell in whole.cells[first_new:]:
        cell.data = data[cell.data]
        cell.baseline = places[cell.baseline] if cell.baseline is not None and plan.baseline == whole.baseline else None

    merge_rows(whole, [row.model_copy(update={"cell": places[row.cell]}) for row in plan.rows])
    for search in plan.searches:
        search.cell = places[search.cell]
        if plan.tradeoff != whole.tradeoff:  # the points' scores are of other metrics
            for point in search.points:
                point.tradeoff = []
        if search.cell >= first_new:
            whole.searches.append(search)
    if plan.ablation:
        tables = [[places[cell] for cell in table] for table in plan.ablation.tables]
        _add_ablation(whole, plan.ablation.model_copy(update={"tables": tables, "sweep": plan.name}))


def _add_ablation(whole: Plan, ablation: PlannedAblation) -> None:
    """Keep a sweep's ablation, unless it only gives further seeds to an earlier one."""
    if whole.ablation is None:
        whole.ablation = ablation
    elif all(ablation.model_copy(update={"sweep": each.sweep}) != each for each in whole.ablations):
        whole.joined_ablations.append(ablation)


def _rename_other_data(whole: Plan, plan: Plan) -> None:
    """Rename a data set whose name an earlier sweep has for other test examples: two tables are both `table`.

    If an earlier sweep's data set was renamed and has these examples, this one takes that name.
    """
    numbers = number_test_sets([*whole.data, *plan.data])
    earlier = list(zip(whole.data, numbers, strict=False))
    own = list(zip(plan.data, numbers[len(whole.data) :], strict=True))
    renamed = {}
    for name in {data.dataset for data in plan.data}:
        test_sets = {number for data, number in own if data.dataset == name}
        namesakes = [(data.dataset, number) for data, number in earlier if data.dataset.partition(" (")[0] == name]
        same = [known for known, number in namesakes if number in test_sets]
        if namesakes:
            renamed[name] = same[0] if same else f"{name} ({plan.name})"
    for data in plan.data:
        data.dataset = renamed.get(data.dataset, data.dataset)
    for cell in plan.cells:
        cell.dataset = plan.data[cell.data].dataset


def _rename_rows(whole: Plan, plan: Plan, names: set[CellName]) -> None:
    """Add the sweep's name to the cells of `plan` with these names, at every ρ."""
    series = {name[:3] for name in names}
    renamed = {place for place, cell in enumerate(plan.cells) if cell_name(cell)[:3] in series}
    for place, cell in enumerate(plan.cells):
        if place in renamed:
            cell.variant = f"{cell.variant or cell.method} ({plan.name})"
        if cell.baseline in renamed:  # a table has one baseline, and this is no longer it
            cell.baseline = None
    if any(cell.variant for cell in (*whole.cells, *plan.cells)):
        for cell in (*whole.cells, *plan.cells):
            cell.variant = cell.variant or cell.method
