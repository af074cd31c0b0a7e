"""A sweep's rows, tunings and waves of seeds as coroutines, and how far they have got as a `Plan`."""

from typing import Self

from orbis_ray.data.images.listing import ImageLister
from orbis_ray.errors import InputError, StageError, describe, suggestion
from orbis_ray.evaluation.bounds import columns_of, with_bounds
from orbis_ray.evaluation.rules import INFERRED, LAST
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.graph.stage import Stage
from orbis_ray.methods.thresholds import NEEDS_ON_TEST
from orbis_ray.planning.ablations import (
    planned_ablation,
    refuse_idle_components,
    refuse_other_test_sets,
    refuse_unknown_columns,
)
from orbis_ray.planning.labelled import LoadedDatasets
from orbis_ray.planning.objectives import Objectives, check_thresholds
from orbis_ray.planning.pools import Pools
from orbis_ray.planning.previews import PlannedPreviews
from orbis_ray.planning.rows import PlannedRows
from orbis_ray.planning.searches import Search
from orbis_ray.planning.seed_waves import SeedWaves
from orbis_ray.planning.shortcuts import PlannedShortcuts
from orbis_ray.planning.trials import PlannedTrial, Trials
from orbis_ray.planning.tuned_grids import TunedGrid
from orbis_ray.planning.tuning import Tuning
from orbis_ray.results.pairing import paired
from orbis_ray.results.rows import Results, load_results
from orbis_ray.results.selecting import auto_rules, bias_labels_used, rule_under_bounds
from orbis_ray.spec.baselines import baseline_name
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.plugins import plugin_location
from orbis_ray.spec.setup import DataChoice, Setup
from orbis_ray.spec.sweep_names import seen_from
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.plans import DataSummary, Plan, PlannedCell, PlannedRow


class Planner:
    """Turns a sweep's cells into stages, as far as the outputs that are stored so far allow.

    Each row is a coroutine that asks the builder for the stages that it needs, and awaits them. Some keys need an
    earlier output, such as the selected open images or a search's winner, so planning goes on as stages finish.
    """

    def __init__(self, sweep: Sweep, builder: Builder) -> None:
        """Reads the data sets and checks the cells against them."""
        self.sweep, self.builder = sweep, builder
        self.datasets = LoadedDatasets(ImageLister(DigestCache(builder.store, save=builder.writes)))
        self.pools = Pools(self.builder, self.datasets)
        self.trials = Trials(self.builder, self.datasets, self.pools, lambda data: self._shortcuts.found(data))
        self._previews = PlannedPreviews(self.builder, self.datasets)
        self.baseline = baseline_name(sweep)
        refuse_unknown_columns(sweep, self.datasets)
        choices = dict.fromkeys(cell.setup.data for cell in sweep.cells)
        self._places = {choice: place for place, choice in enumerate(choices)}
        self._objectives = objectives = Objectives(sweep.file, [self.datasets[choice] for choice in choices])
        data = [self.datasets[choice].summary() for choice in choices]
        cells = [(self._places[cell.setup.data], bool(cell.setup.spec.finder)) for cell in sweep.cells]
        if objectives.bounds:
            auto = [rule_under_bounds(data[place], objectives.metric, objectives.tradeoff) for place, _ in cells]
        else:
            auto = auto_rules(data, cells)
        self.cells = [self._checked(cell, rule) for cell, rule in zip(sweep.cells, auto, strict=True)]
        self._rows_of = {rows.cell: rows for rows in self.cells}
        self._shortcuts: PlannedShortcuts = PlannedShortcuts(
            builder, self.datasets, self.pools.screens, self.trials, self.cells, self.baseline, self.winning_setup
        )
        refuse_other_test_sets(sweep, self.datasets)
        self.waves = SeedWaves(self.cells, sweep.seed_cap, self._results, self._train) if sweep.seed_cap else None

    @property
    def tunings(self) -> list[Tuning]:
        """The search or tuned grid of each cell that has one."""
        return [rows.tuning for rows in self.cells if rows.tuning]

    @property
    def searches(self) -> list[Search]:
        """Every search, also those of the cells of tuned grids."""
        found: list[Search] = []
        for tuning in self.tunings:
            if isinstance(tuning, TunedGrid):
                found += tuning.searches.values()
            elif isinstance(tuning, Search):
                found.append(tuning)
        return found

    def start(self) -> Self:
        """Start the coroutine of every row and tuning."""
        tasks = self.builder.tasks
        if self.sweep.ablation_tables:
            tasks.start(refuse_idle_components(self.sweep, self.cells, self.trials, tasks))
        started: list[Promise] = []
        for rows in self.cells:
            if rows.is_decided:
                started += [self._train(rows, trial) for trial in rows.trials]
            else:
                started.append(tasks.start(self._tune_then_train(rows)))
        if self.waves:
            started = [tasks.start(self.waves.run(started))]
        tasks.start(self._shortcuts.run(started, self._results))
        return self

    async def winning_setup(self, rows: PlannedRows) -> Setup:
        """What the cell's rows train with: its own settings, or those that its tuning or the full method's chooses."""
        cell = rows.cell
        if not (tuning := self._tuning_of(rows)):
            return cell.setup
        given = await self.builder.tasks.once(tuning, tuning.run)
        if cell.tuned_as:
            assert self.sweep.ablation and cell.components is not None
            given = self.sweep.ablation.with_only(cell.components, given)
        setup = self.sweep.resolved(given)
        rows.searched = {key: setup.values[key] for key in cell.undecided if key in setup.values}
        return setup

    def seconds_left(self) -> float:
        """The rough cost, on one core, of all that has yet to run."""
        unasked = sum(
            rows.trials_unasked * self.trials.seconds(rows.cell.setup) for rows in self.cells if not rows.is_decided
        )
        unplanned = sum(self.trials.seconds(trial.setup) for trial in self.trials.unfinished if not trial.stage)
        return unasked + unplanned + sum(work.seconds_left for work in self.builder.missing.values())

    def plan(self, invocation: str, finished: bool = False, wall_seconds: float = 0.0) -> Plan:
        """How far the sweep has got, in the form that is stored and that reports are made from."""
        sweep = self.sweep
        plan = Plan(
            name=sweep.name,
            invocation=invocation,
            source=sweep.file.source,
            file=sweep.file.location,
            file_from_out=seen_from(self.builder.store, sweep.file.location),
            overrides=list(sweep.file.overrides),
            axes=sweep.axes,
            variant_settings=sweep.variant_settings,
            tuned=sweep.tuned,
            metric=self._objectives.metric,
            subject_to=list(self._objectives.bounds),
            tradeoff=self._objectives.tradeoff,
            objective=sweep.search.objective if sweep.search else None,
            baseline=self.baseline,
            margin=sweep.margin,
            seed_cap=sweep.seed_cap,
            ablation=planned_ablation(sweep),
            data=[self._data_summary(choice) for choice in self._places],
            cells=[self._planned_cell(rows) for rows in self.cells],
            rows=[self._planned_row(at, rows, trial) for at, rows in enumerate(self.cells) for trial in rows.trials],
            searches=[rows.tuning.summary(at, finished) for at, rows in enumerate(self.cells) if rows.tuning],
            entries=sorted(map(str, self.builder.named)),
            previews=self._previews.keys(list(self._places)),
            plugins=[plugin_location(given) for given in sweep.file.plugins],
            finished=finished,
            wall_seconds=wall_seconds,
        )
        return paired(plan, self.baseline) if self.baseline else plan

    def _checked(self, cell: Cell, auto: str) -> PlannedRows:
        setup, data = cell.setup, self.datasets[cell.setup.data]
        data.check_needs(setup)
        self.pools.open_sets.check(setup)
        select = auto if setup.spec.select == "auto" else setup.spec.select
        objective = cell.search.objective if cell.search and (cell.undecided or self.sweep.tuned) else None
        for key, rule in (("select", select), ("search.objective", objective or LAST)):
            if rule == INFERRED and not setup.spec.finder:
                raise InputError(
                    f"{key}: {INFERRED} needs a finder, and {setup.method} has none. Join one with +, as in "
                    f"{setup.method}+committee."
                )
            self._objectives.check_rule(key, rule)
            if rule != LAST and not (rule == INFERRED and "val" in data.task.labels):
                for column in columns_of(rule):
                    data.check_validation_metric(key, column)
        if setup.spec.finder and (objective or select) == INFERRED:
            for key in (*cell.undecided, *self.sweep.tuned):
                if key.partition(".")[0] in ("finder", setup.spec.finder.kind.name):
                    raise InputError(
                        f"{key} changes the groups that {INFERRED} is measured on, so that cannot choose it. "
                        "Set search.objective to a score such as val_worst_class."
                    )
        if (metric := self.sweep.file.metric) and metric not in data.metrics["test"]:
            reason = f"this {setup.data.dataset} cannot give that. {suggestion(metric, data.metrics['test'])}"
            raise self.sweep.file.single["metric"].refused(reason)
        thresholds_for = None
        if setup.has_thresholds:  # its checkpoint is chosen freely, and the thresholds then meet the bounds
            check_thresholds(setup, data, [select, objective])
            thresholds_for = self._bounded(objective or ("val_overall" if select == LAST else select))
        else:
            select = self._bounded(select)
        trials = [PlannedTrial(setup, select, seed, cell, thresholds_for=thresholds_for) for seed in self.sweep.seeds]
        tuning = None
        if cell.candidates or cell.space:
            kind = TunedGrid if cell.candidates else Search
            tuning = kind(cell, select, data, self.sweep, self.builder, self.trials)
        return PlannedRows(cell, select, trials, tuning, is_decided=not (tuning or cell.tuned_as))

    def _bounded(self, rule: str) -> str:
        return with_bounds(rule, self._objectives.bounds)

    def _tuning_of(self, rows: PlannedRows) -> Tuning | None:
        """The tuning that decides the cell's settings. For a row of an ablation it may be the full method's."""
        return self._rows_of[rows.cell.tuned_as].tuning if rows.cell.tuned_as else rows.tuning

    def _train(self, rows: PlannedRows, trial: PlannedTrial) -> Promise[Stage | None]:
        training = self.builder.tasks.start(self.trials.run(trial))
        with_ids = self.builder.tasks.start(self._previews.after(training, trial, trial is rows.trials[0]))
        return with_ids if self.waves else training  # a look pairs the rows' test inputs by their ids

    async def _tune_then_train(self, rows: PlannedRows) -> None:
        try:
            setup = await self.winning_setup(rows)
        except StageError as error:
            for trial in rows.trials:
                trial.error, trial.ended = describe(error), True
            return
        rows.is_decided = True
        for trial in rows.trials:
            trial.setup = setup
        await all_of(self._train(rows, trial) for trial in rows.trials)

    def _data_summary(self, choice: DataChoice) -> DataSummary:
        return self.datasets[choice].summary().model_copy(update={"cues": self._shortcuts.tests.get(choice)})

    def _results(self) -> Results:
        return load_results(self.builder.store, self.plan("a look"))

    def _planned_cell(self, rows: PlannedRows) -> PlannedCell:
        setup = rows.trials[0].setup
        task, finder = self.datasets[setup.data].task, setup.spec.finder
        # With a finder, the method gets inferred labels, and only the finder can be shown true ones.
        splits = {split for part in ([finder] if finder else setup.spec.parts) for split in part.kind.needs_bias_labels}
        objective = (rows.cell.search and rows.cell.search.objective) or rows.select
        objective = self._bounded(rows.tuning.objective if rows.tuning else objective)
        rules = setup.spec.method.kind.rules_on(task)
        if thresholds_for := rows.trials[0].thresholds_for:
            objective, splits, rules = thresholds_for, splits | {"val", "test"}, {"": NEEDS_ON_TEST}
        tuned_by = objective if self.sweep.tuned else None
        if tuning := self._tuning_of(rows):
            tuned_by = tuning.objective
        variant = self.sweep.file.variants.get(rows.cell.variant)
        fits = setup.spec.method.kind.fits_on_validation
        # A condition that the row's own method ignores still acts on it, through the full method's tuning.
        conditions = {axis: setup.values[axis] for axis in rows.cell.axes} if rows.cell.tuned_as else {}
        return PlannedCell(
            variant=rows.cell.variant,
            method=setup.method,
            dataset=setup.data.dataset,
            rho=setup.data.rho,
            swept=self.sweep.swept(rows.cell),
            axes=list(rows.cell.axes),
            variant_size=len(variant.settings) if variant else 0,
            switched_off=setup.switched_off if rows.is_decided else [],
            searched=list(rows.cell.undecided),
            settings=setup.used | conditions | {"select": rows.select},
            data=self._places[setup.data],
            select=rows.select,
            bias_labels=bias_labels_used(splits, task, rows.select, tuned_by),
            method_bias_labels=sorted(splits),
            finder=finder.kind.name if finder else None,
            finder_train=recipe.model_dump(mode="json") if (recipe := setup.spec.finder_train) else None,
            objective=None if fits or objective == LAST else objective,
            fits_on_validation=fits,
            rules=rules,
        )

    def _planned_row(self, cell: int, rows: PlannedRows, trial: PlannedTrial) -> PlannedRow:
        return PlannedRow(
            cell=cell,
            seed=trial.seed,
            key=trial.stage.ref.key if trial.stage else None,
            attempt=self.builder.attempt(trial.stage.ref) if trial.stage else None,
            scoring=trial.scoring.key if trial.scoring else None,
            has_thresholds=bool(trial.thresholds_for),
            scored_on=trial.stage.data.scored_on if trial.stage else None,
            swapped=trial.swapped.key if trial.swapped else None,
            error=trial.error,
            finder=trial.stage.finder.key if trial.stage and trial.stage.finder else None,
            pool=trial.pool,
            reused=bool(trial.stage) and not trial.trained,
            searched=rows.searched,
        )
