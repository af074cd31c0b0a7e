"""A plan joined with its records: one row per cell and seed, as in `results.csv`."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property, partial
from typing import Any, Literal, get_args

import numpy as np

from orbis_ray.errors import InputError, suggestion
from orbis_ray.evaluation.bounds import columns_of
from orbis_ray.evaluation.divergence import DIVERGED, divergence
from orbis_ray.evaluation.metric import METRICS, Answers
from orbis_ray.evaluation.rules import INFERRED, LAST, can_rank, merit
from orbis_ray.evaluation.verdicts import Criteria, Sample
from orbis_ray.results import words
from orbis_ray.results.comparability import matching_orders
from orbis_ray.results.replaced import REPLACED, Lineage
from orbis_ray.spec.kept_plugins import located_plugins
from orbis_ray.spec.layers import Given, Origin
from orbis_ray.spec.plugins import load_plugins
from orbis_ray.store import files
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.plans import DataSummary, Plan, PlannedCell, PlannedRow
from orbis_ray.store.records import CORE_METRICS, SPLITS, Record
from orbis_ray.training.stored import StoredLabels, StoredTrial
from orbis_ray.training.task import TASKS

Status = Literal["done", "failed", "pending"]

_CELL_COLUMNS = ("variant", "method", "dataset", "rho", "seed")
_TRIAL_COLUMNS = ("status", "error", "key", "select", "step", "open_selected", "open_skipped", "open_leaked")
_LOST = "its record is missing or damaged; run the sweep again"
_REMOTE_READERS = 16


class Results:
    """A plan's rows, each seen under its cell's checkpoint rule and its data set's headline metric."""

    def __init__(self, store: Store, plan: Plan, trials: dict[Ref, StoredTrial]) -> None:
        self.store, self.plan, self._trials = store, plan, trials
        self._divergence = cache(lambda trial: divergence(trial.stored.curve))
        self.orders = cache(partial(matching_orders, store, plan))
        """The `matching_orders` of the data set at a position of the plan."""
        self._records: dict[tuple[Any, ...], Record | None] = {}
        self._noise: dict[tuple[Any, ...], tuple[np.ndarray, float, str] | None] = {}

    @property
    def criteria(self) -> Criteria:
        """What the verdicts of this sweep must meet."""
        return Criteria(self.plan.margin, self.plan.seed_cap)

    def trial(self, row: PlannedRow) -> StoredTrial | None:
        """The row's stored trial. None if it diverged, or failed in this invocation even if a later one trained it."""
        return None if self.divergence(row) else _trial_of(row, self._trials)

    def divergence(self, row: PlannedRow) -> str | None:
        """How the row's training diverged, if it did. Earlier releases stored such a trial as finished."""
        if row.error is not None:
            return row.error if DIVERGED in row.error else None
        trial = _trial_of(row, self._trials)
        return self._divergence(trial) if trial else None

    def record(self, row: PlannedRow, select: str | None = None) -> Record | None:
        """The row's figures under its cell's rule, or under `select`. None if it has none.

        A trial that started from a checkpoint chosen by its rule keeps that rule, and has no figures under `select`.
        """
        if (trial := self.trial(row)) is None or (trial.is_rule_fixed and select not in (None, trial.stored.select)):
            return None
        cell = self.plan.cells[row.cell]
        rule, data = trial.stored.select if trial.is_rule_fixed else select or cell.select, self.plan.data[cell.data]
        finder = row.finder if INFERRED in (rule, cell.objective) else None
        if (view := (row.predictions, rule, cell.data, finder)) not in self._records:
            trial.curve([words.split_and_metric(data.headline, data)[1]])  # the oracle needs it at every step
            shown = [words.split_and_metric(name, data)[1] for name in data.also_shown]
            self._records[view] = trial.record(rule, data.headline, data.lower_is_better, shown, finder)
        return self._records[view]

    @cached_property
    def records(self) -> dict[str, Record]:
        """The finished trials' records by key. A trial that several rows share is seen as the last of them sees it."""
        return {row.shown_key: record for row in self.plan.rows if row.shown_key and (record := self.record(row))}

    def objective(self, cell: PlannedCell) -> str | None:
        """The validation column that ranks a cell among its tuned alternatives, if there is one."""
        if cell.fits_on_validation:
            return None
        return cell.objective or (None if cell.select == LAST else cell.select)

    def score(self, row: PlannedRow) -> float | None:
        """The row's `objective` at its checkpoint, turned so that higher is better."""
        cell = self.plan.cells[row.cell]
        record, objective = self.record(row), self.objective(cell)
        if record is None or objective is None or not can_rank(record.metrics, objective):
            return None
        return merit(record.metrics, objective, self.plan.data[cell.data].lower_is_better)

    def answers(self, row: PlannedRow, split: str = "test", inference: str = "") -> Answers | None:
        """The row's predictions at its checkpoint, with the split's labels. None if they were not stored."""
        trial, record = self.trial(row), self.record(row)
        return trial.answers(trial.position(record.step), inference).get(split) if trial and record else None

    def sample(self, rows: Iterable[PlannedRow], column: str) -> Sample:
        """One cell's values of a column by seed, with their test noise, for `evaluation.verdicts.judge`."""
        values, noise, sources, test_set = {}, {}, {}, ""
        is_paired, resolution, failed = True, 0.0, 0
        for row in rows:
            is_paired &= self.plan.cells[row.cell].settings.get("select") != words.GIVEN
            failed += self.status(row) == "failed"
            trial, record = self.trial(row), self.record(row)
            if trial and record and column in record.metrics:
                values[row.seed] = record.metrics[column]
                sources[row.seed] = view = row.predictions, record.step, record.oracle_step, column
                if view not in self._noise:
                    self._noise[view] = trial.noise(record, column, self.orders(self.plan.cells[row.cell].data))
                if found := self._noise[view]:
                    noise[row.seed], own, test_set = found
                    resolution = max(resolution, own)
        return Sample(
            values, noise, test_set, sources=sources, resolution=resolution, is_paired=is_paired, failed=failed
        )

    def status(self, row: PlannedRow) -> Status:
        """Whether the row has figures, will have none, or may yet get them."""
        if self.record(row):
            return "done"
        has_ended = row.error is not None or self.plan.finished or self.divergence(row)
        return "failed" if has_ended else "pending"

    def error(self, row: PlannedRow) -> str | None:
        """Why the row failed. Paths start from the output folder, so that the text is the same wherever that lies."""
        if self.status(row) != "failed":
            return None
        return (row.error or self.divergence(row) or _LOST).replace(f"{self.store.out}/", "")

    def tally(self) -> str:
        """The number of rows with each status, as in "46 done, 2 failed"."""
        counts = Counter(map(self.status, self.plan.rows))
        return ", ".join(f"{counts[status]:,} {status}" for status in get_args(Status) if counts[status])

    @cached_property
    def setting_columns(self) -> list[str]:
        """The dotted names that a grid, a variant or a search sets."""
        searched = (name for row in self.plan.rows for name in row.searched)
        names = dict.fromkeys([*self.plan.axes, *self.plan.variant_settings, *searched])
        return [name for name in names if name not in _CELL_COLUMNS + _TRIAL_COLUMNS]

    @cached_property
    def metric_columns(self) -> list[str]:
        """The columns of metrics: those of every sweep, then those that tasks add, then further inference rules'."""
        core = [f"{split}_{metric}" for split in SPLITS for metric in CORE_METRICS]
        records = filter(None, map(self.record, self.plan.rows))
        further = {name for record in records for name in record.metrics} - set(core)
        return core + sorted(further, key=_metric_order)

    @cached_property
    def columns(self) -> list[str]:
        """The header of `results.csv`."""
        return [*_CELL_COLUMNS, *self.setting_columns, *_TRIAL_COLUMNS, *self.metric_columns]

    def rows(self) -> list[dict[str, Any]]:
        """The lines of `results.csv`, in the plan's order and with None for what is empty."""
        return [self.row(row) for row in self.plan.rows]

    def row(self, row: PlannedRow) -> dict[str, Any]:
        """One line of `results.csv`, by column."""
        cell, record, pool = self.plan.cells[row.cell], self.record(row), row.pool
        values = {
            **cell.swept,
            **row.searched,
            **_metrics(record),
            "variant": cell.variant or None,
            "method": cell.method,
            "dataset": cell.dataset,
            "rho": cell.rho,
            "seed": row.seed,
            "status": self.status(row),
            "error": self.error(row),
            "key": row.shown_key,
            "select": record.select if record else cell.select,
            "step": record.step if record else None,
            "open_selected": pool.selected if pool else None,
            "open_skipped": pool.skipped if pool else None,
            "open_leaked": pool.leaked if pool else None,
        }
        return {column: values.get(column) for column in self.columns}


def load_results(store: Store, plan: Plan) -> Results:
    """Read the trials of a plan. In the results, `plan.metric` is each data set's headline.

    Raises InputError if the plan asks for a rule or a metric that its stored trials cannot give.
    """
    refs = list(dict.fromkeys(row.predictions for row in plan.rows if row.predictions and row.error is None))
    labels, lineage, outdated = StoredLabels(store), Lineage(store), set()

    def find(ref: Ref) -> StoredTrial | None:
        trial = StoredTrial.find(ref, labels)
        entry = (trial.scoring or trial.entry) if trial else store.get(ref)
        if entry and lineage.is_outdated(entry):
            outdated.add(ref)
            return None
        return trial

    # Threads hide a bucket's latency, but only slow a local disk down.
    threads = _REMOTE_READERS if files.is_remote(store.root) else 1
    found = files.threaded_map(find, refs, threads)
    trials = {ref: trial for ref, trial in zip(refs, found, strict=True) if trial}
    stored = [(row, trial) for row in plan.rows if (trial := _trial_of(row, trials))]
    if plan.plugins and any(_needs_plugins(plan, row, trial) for row, trial in stored):
        load_plan_plugins(store, plan)
    examples = {plan.cells[row.cell].data: trial for row, trial in stored if trial.has_predictions}
    data = [_headed_by(each, plan, examples.get(at)) for at, each in enumerate(plan.data)]
    rows = plan.rows
    if plan.finished:  # a sweep that is still running may be about to make them again
        rows = [row.model_copy(update={"error": REPLACED}) if row.predictions in outdated else row for row in rows]
    plan = plan.model_copy(update={"data": data, "rows": rows})
    results = Results(store, plan, trials)
    _check(results)
    return results


def _trial_of(row: PlannedRow, trials: dict[Ref, StoredTrial]) -> StoredTrial | None:
    trial = trials.get(row.predictions) if row.predictions and row.error is None else None
    return trial if trial and row.scored_on in (None, trial.scored_on) else None


def _headed_by(data: DataSummary, plan: Plan, trial: StoredTrial | None) -> DataSummary:
    """The data set with the plan's `metric` as its headline, and beside that any second objective and its own."""
    headline = plan.metric or data.headline
    objectives = [*plan.tradeoff, *(metric for metric, _, _ in plan.subject_to)]
    headed = data.model_copy(update={"headline": headline})
    others = (words.on_shown_split(name, headed) for name in (*objectives, data.headline, *data.also_shown))
    beside = [name for name in dict.fromkeys(others) if name != headline]
    # A plug-in may have gained a metric since the plan was stored.
    lower = list(trial.task.lower_is_better) if trial and trial.task else []
    lower += [name for name in data.lower_is_better if name not in lower and name not in METRICS]
    for name in (headline, *beside):
        split, plain = words.split_and_metric(name, data)
        if split and plain in lower:
            lower.append(name)
    return headed.model_copy(update={"also_shown": beside, "lower_is_better": lower})


def _needs_plugins(plan: Plan, row: PlannedRow, trial: StoredTrial) -> bool:
    """Whether the row is viewed with a plug-in's task or metric. Nothing else is worth a slow import."""
    if not trial.has_predictions:
        return False
    if trial.layout["task"] not in TASKS:
        return True
    cell = plan.cells[row.cell]
    asked = {*columns_of(cell.select), *([f"test_{plan.metric}"] if plan.metric else [])}
    asked -= {LAST, INFERRED, *trial.stored.curve[-1]}
    shown = set(plan.data[cell.data].also_shown) - set(TASKS[trial.layout["task"]].beside_headline)
    return bool({*shown, *(name.partition("_")[2] for name in asked)} - set(METRICS.names()))


def load_plan_plugins(store: Store, plan: Plan) -> None:
    """Import the plug-ins that a stored plan names, from wherever they are now."""
    origin = Origin(f"the plan of {plan.name}")
    load_plugins([Given("plugins", plugin, origin) for plugin in located_plugins(store, plan)])


def _check(results: Results) -> None:
    """Refuse a rule that some trial cannot follow, and a metric that no trial of a data set gives."""
    plan = results.plan
    stored = [(row, plan.cells[row.cell], trial) for row in plan.rows if (trial := results.trial(row))]
    headed = {cell.data for row, cell, _ in stored if f"test_{plan.metric}" in _metrics(results.record(row))}
    for row, cell, trial in stored:
        names = [name for name in trial.stored.curve[-1] if "." not in name]
        if results.record(row):
            if plan.metric and cell.data not in headed and not _lacks_only_a_group(trial, plan.metric):
                _refuse_missing_split(plan, plan.data[cell.data])
                accepted = [name.removeprefix("test_") for name in names if name.startswith("test_")]
                raise _refused("metric", plan.metric, accepted, cell, trial)
        elif trial.scoring and trial.scoring.meta["predicted"] and cell.select in (LAST, *names):
            raise InputError(
                f"select: '{cell.select}' chooses a checkpoint that was not scored on the newer test data. "
                f"Run the sweep with --set select={cell.select}."
            )
        elif cell.select != INFERRED:
            accepted = [LAST, *(name for name in names if name.startswith("val_"))]
            raise _refused("select", cell.select, accepted, cell, trial)
        elif cell.finder is None:  # with one, its labels are just not stored yet
            raise InputError(f"select: {INFERRED} needs a finder, as in {cell.method}+xrm, and this row has none")


def _refuse_missing_split(plan: Plan, data: DataSummary) -> None:
    """Refuse a metric of a further test split that other data sets of the plan have, and this one lacks."""
    for other in plan.data:
        split, plain = words.split_and_metric(plan.metric or "", other)
        if split and split not in data.counts:
            raise InputError(
                f"the table is of {plan.metric}, and {data.dataset} has no split '{split}'. "
                f"Evaluate every sweep on that data, or show the main test split with --metric {plain}."
            )


def _lacks_only_a_group(trial: StoredTrial, metric: str) -> bool:
    """Whether the metric suits the data, and is empty for a group that test lacks. The table names that group."""
    task = trial.task
    if task is None or task.multi_label or not task.truths["test"].empty_groups:
        return False
    return metric in task.available_metrics("test")


def _metrics(record: Record | None) -> dict[str, float]:
    return record.metrics if record else {}


def _refused(key: str, asked: str, accepted: list[str], cell: PlannedCell, trial: StoredTrial) -> InputError:
    why = "" if trial.has_predictions else " from trials that were stored without their predictions"
    return InputError(f"{key}: '{asked}': this {cell.dataset} cannot give that{why}. {suggestion(asked, accepted)}")


def _metric_order(name: str) -> tuple[str, list[bool], str]:
    metric, _, rule = name.partition(".")
    return rule, [not metric.startswith(split) for split in SPLITS], metric
