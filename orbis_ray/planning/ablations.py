"""The checks of an ablation that need its data or its keys, and its form in the stored plan."""

from collections.abc import Mapping, Sequence

from orbis_ray.errors import InputError
from orbis_ray.graph.promises import Tasks, all_of
from orbis_ray.planning.labelled import LoadedDatasets
from orbis_ray.planning.rows import PlannedRows
from orbis_ray.planning.trials import PlannedTrial, Trials
from orbis_ray.results.comparability import number_groupings, number_test_sets
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.cells import Sweep
from orbis_ray.store.plans import PlannedAblation


def planned_ablation(sweep: Sweep) -> PlannedAblation | None:
    """The sweep's ablation as a plan stores it, if it has one."""
    if not sweep.ablation or not sweep.ablation_tables:
        return None
    positions = {cell: position for position, cell in enumerate(sweep.cells)}
    return PlannedAblation(
        components=sweep.ablation.components,
        design=sweep.ablation.design,
        retune=sweep.ablation.retune,
        combinations=[list(present) for present in sweep.ablation.combinations],
        tables=[[positions[cell] for cell in table] for table in sweep.ablation_tables],
    )


def refuse_unknown_columns(sweep: Sweep, datasets: LoadedDatasets) -> None:
    """Refuse a component that was taken for a column, if the table has no feature of that name."""
    for table in sweep.ablation_tables:
        assert sweep.ablation
        full, *others = sorted(table, key=lambda cell: -len(cell.components or ()))
        datasets[full.setup.data]  # what is wrong with its data is no component's fault
        for cell in others:
            try:
                datasets[cell.setup.data]
            except InputError as error:
                removal = sweep.ablation.absent(cell.components or ())[0]  # the rows before lacked the others
                if not removal.dropped or f"'{removal.dropped}'" not in str(error):
                    raise
                raise removal.error(
                    f"is no part of the full method, {full.setup.method}, so it was taken for a column: {error} "
                    "To take a component out by settings, give them as a mapping, such as {command.values.mix: 0}."
                ) from None


def refuse_other_test_sets(sweep: Sweep, datasets: LoadedDatasets) -> None:
    """Refuse a component without which a row is tested on other examples, since no difference could be taken."""
    for table in sweep.ablation_tables:
        assert sweep.ablation
        data = [datasets[cell.setup.data].summary() for cell in table]
        numbers = zip(number_test_sets(data), number_groupings(data, sweep.file.metric), strict=True)
        test_sets = {cell: (cell.setup.data.dataset, number) for cell, number in zip(table, numbers, strict=True)}
        if changing := sweep.ablation.changing([_by_components(table, test_sets)]):
            raise changing[0].error(
                "changes the test examples, or their groups, so no row with it can be compared with one without. "
                "Make it an axis of the grid instead."
            )


async def refuse_idle_components(sweep: Sweep, cells: Sequence[PlannedRows], trials: Trials, tasks: Tasks) -> None:
    """Refuse a component without which every row has the same key, as soon as the keys are known.

    The sweep file's check finds most such components. Others show only in the keys, as when two thresholds select the
    same open images. Where tuning decides the keys, the table says instead that the rows are identical.
    """
    assert sweep.ablation
    ablated = [rows for rows in cells if rows.cell.components is not None]
    if any(rows.cell.undecided for rows in ablated):
        return
    firsts = (PlannedTrial(rows.cell.setup, rows.select, sweep.seeds[0]) for rows in ablated)
    stages = await all_of(tasks.start(trials.stage(trial)) for trial in firsts)
    keys = {
        rows.cell: (stage.ref, rows.select, rows.cell.setup.has_thresholds)
        for rows, stage in zip(ablated, stages, strict=True)
    }
    acting = sweep.ablation.changing([_by_components(table, keys) for table in sweep.ablation_tables])
    for removal in sweep.ablation.removals:
        if removal not in acting:
            raise removal.error("changes no trial in any combination: other settings come to the very same training")


def _by_components(table: Sequence[Cell], values: Mapping[Cell, object]) -> dict[tuple[str, ...], object]:
    return {cell.components or (): values[cell] for cell in table}
