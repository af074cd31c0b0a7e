"""A sweep's rows and searches as coroutines, and how far they have got as a `Plan`."""

from dataclasses import dataclass, field
from typing import Any

from orbis_ray.data.finder import ImageFinder
from orbis_ray.errors import StageError, describe
from orbis_ray.graph.builder import Builder
from orbis_ray.planning.labelled import LoadedDatasets, uses_bias_labels
from orbis_ray.planning.pools import Pools
from orbis_ray.planning.trials import PlannedTrial, Trials
from orbis_ray.search.search import Search
from orbis_ray.search.studies import importances
from orbis_ray.spec.baselines import baseline_name, paired_baselines
from orbis_ray.spec.cells import Cell, Sweep
from orbis_ray.spec.plugins import plugin_location
from orbis_ray.spec.tuned import tuned_axes
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import Plan, PlannedCell, PlannedRow, SearchSummary
from orbis_ray.training.stage import estimated_seconds


@dataclass(eq=False)
class PlannedRows:
    """One cell's trials, one per seed."""

    cell: Cell
    select: str
    trials: list[PlannedTrial]
    search: Search | None = None
    searched: dict[str, Any] = field(default_factory=dict)


class Planner:
    def __init__(self, sweep: Sweep, store: Store, writes: bool, rerun: bool = False) -> None:
        """Reads the data sets and checks the cells against them. Without `writes`, not even digests are saved."""
        self.sweep = sweep
        self.builder = Builder(store, rerun, writes)
        self.datasets = LoadedDatasets(ImageFinder(DigestCache(store, save=writes)))
        self.pools = Pools(self.builder, self.datasets)
        self.trials = Trials(self.builder, self.datasets, self.pools)
        self.baseline = baseline_name(sweep)
        self._tuned = tuned_axes(sweep)
        auto = self.datasets.auto_rules(sweep.cells)
        self._baselines = paired_baselines(sweep, self.baseline, lambda cell: self.datasets[cell.setup.data].test_task)
        self.cells = [self._checked(cell, auto[cell.setup.data]) for cell in sweep.cells]

    def start(self) -> None:
        for rows in self.cells:
            if rows.search:
                self.builder.tasks.start(self._search_then_run(rows, rows.search))
            else:
                self._start_trials(rows)

    @property
    def searches(self) -> list[Search]:
        return [rows.search for rows in self.cells if rows.search]

    def seconds_left(self) -> float:
        """The rough cost, on one core, of all that has yet to run."""
        builder = self.builder
        unasked = sum(
            (rows.search.settings.trials - len(rows.search.points) + len(rows.trials))
            * estimated_seconds(rows.cell.setup.spec, self.datasets[rows.cell.setup.data].for_trials)
            for rows in self.cells
            if rows.search and not rows.searched
        )
        return max(0.0, builder.seconds_missing - builder.seconds_done) + self.trials.seconds_unplanned + unasked

    def plan(self, invocation: str, finished: bool = False, wall_seconds: float = 0.0) -> Plan:
        sweep = self.sweep
        places = {choice: at for at, choice in enumerate(dict.fromkeys(cell.setup.data for cell in sweep.cells))}
        cells = zip(self.cells, self._baselines, strict=True)
        return Plan(
            name=sweep.name,
            invocation=invocation,
            source=sweep.file.source,
            file=sweep.file.location,
            overrides=list(sweep.file.overrides),
            axes=sweep.axes,
            variant_settings=sweep.variant_settings,
            tuned=self._tuned,
            metric=sweep.file.metric,
            baseline=self.baseline,
            data=[self.datasets[choice].summary() for choice in places],
            cells=[self._planned_cell(rows, places[rows.cell.setup.data], baseline) for rows, baseline in cells],
            rows=[_planned_row(at, trial, rows) for at, rows in enumerate(self.cells) for trial in rows.trials],
            searches=[_summary(at, rows.search, finished) for at, rows in enumerate(self.cells) if rows.search],
            entries=sorted(map(str, self.builder.named)),
            plugins=[plugin_location(given) for given in sweep.file.plugins],
            finished=finished,
            wall_seconds=wall_seconds,
        )

    def _checked(self, cell: Cell, auto: str) -> PlannedRows:
        setup, data = cell.setup, self.datasets[cell.setup.data]
        data.check_needs(setup)
        if setup.open:
            self.pools.open_set(setup)
        select = auto if setup.spec.select == "auto" else setup.spec.select
        if select != "last":
            data.check_validation_metric("select", select)
        search = Search(cell, self.sweep.search, data, select) if self.sweep.search and cell.space else None
        return PlannedRows(cell, select, [PlannedTrial(setup, select, seed) for seed in self.sweep.seeds], search)

    def _start_trials(self, rows: PlannedRows) -> None:
        for trial in rows.trials:
            self.builder.tasks.start(self.trials.run(trial))

    async def _search_then_run(self, rows: PlannedRows, search: Search) -> None:
        def at(values: dict[str, Any]) -> PlannedTrial:
            return PlannedTrial(self.sweep.searched(rows.cell, values), rows.select, search.settings.seed)

        try:
            values = await search.run(self.builder, self.trials, at)
        except StageError as error:
            for trial in rows.trials:
                trial.error, trial.ended = describe(error), True
            return
        setup = self.sweep.searched(rows.cell, values)
        rows.searched = {key: setup.values[key] for key in values}
        rows.trials = [PlannedTrial(setup, rows.select, seed) for seed in self.sweep.seeds]
        self._start_trials(rows)

    def _planned_cell(self, rows: PlannedRows, data: int, baseline: int | None) -> PlannedCell:
        setup = rows.trials[0].setup
        splits = {split for part in setup.spec.parts for split in part.kind.needs_bias_labels}
        if uses_bias_labels(rows.select) or (rows.search and uses_bias_labels(rows.search.objective)):
            splits.add("val")
        fits = setup.spec.method.kind.fits_on_validation
        objective = rows.search.objective if rows.search else rows.select
        return PlannedCell(
            variant=rows.cell.variant,
            method=setup.method,
            dataset=setup.data.dataset,
            rho=setup.data.rho,
            swept=self.sweep.swept(rows.cell),
            searched=list(rows.cell.space),
            settings=setup.used | {"select": rows.select},
            data=data,
            select=rows.select,
            baseline=baseline,
            bias_labels=sorted(splits),
            objective=None if fits or objective == "last" else objective,
            fits_on_validation=fits,
            rules=setup.spec.method.kind.rules_on(self.datasets[setup.data].task),
        )


def _planned_row(cell: int, trial: PlannedTrial, rows: PlannedRows) -> PlannedRow:
    return PlannedRow(
        cell=cell,
        seed=trial.seed,
        key=trial.stage.ref.key if trial.stage else None,
        error=trial.error,
        pool=trial.pool,
        reused=bool(trial.stage) and not trial.trained,
        searched=rows.searched,
    )


def _summary(cell: int, search: Search, finished: bool) -> SearchSummary:
    return SearchSummary(
        cell=cell,
        objective=search.objective,
        points=[point.summary for point in search.points if point.trial.ended],
        winner=search.winner.summary.number if search.winner else None,
        importances=importances(search) if finished else {},
    )
