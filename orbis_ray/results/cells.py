"""A sweep's results by cell, which are what tables and plots are made from."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from orbis_ray.evaluation.bounds import Bound
from orbis_ray.evaluation.chance import is_at_chance
from orbis_ray.evaluation.looks import FIRST_LOOK
from orbis_ray.evaluation.verdicts import Difference
from orbis_ray.results.comparability import number_groupings, number_test_sets
from orbis_ray.results.rows import Results
from orbis_ray.results.statistics import Estimate, estimate
from orbis_ray.results.words import GIVEN
from orbis_ray.store.plans import DataSummary, Plan, PlannedCell, PlannedRow
from orbis_ray.store.records import GroupResult, Record
from orbis_ray.training.stored import StoredTrial

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False)
class CellResult:
    """A planned cell with the records of its seeds. The headline of its `data` is the metric that the view shows."""

    position: int
    """The cell's place among the plan's cells."""
    planned: PlannedCell
    data: DataSummary
    test_examples: int
    """A number that the plan's cells with the same test examples share."""
    bounds: Sequence[Bound] = ()
    """The bounds of the sweep's `subject_to`."""
    grouping: int = 0
    """A number that those of them share whose test examples the headline metric groups alike."""
    rows: list[PlannedRow] = field(default_factory=list)
    records: dict[int, Record] = field(default_factory=dict)
    """The record of each seed that is done."""
    trials: dict[int, StoredTrial] = field(default_factory=dict)
    failed: int = 0
    diverged: int = 0
    """How many of the failed seeds diverged."""
    pending: int = 0
    baseline: CellResult | None = None
    differences: dict[str, Difference] = field(default_factory=dict)
    """The difference from the baseline at the same settings, by inference rule. The main rule has the empty name."""

    @cached_property
    def groups(self) -> list[list[GroupResult]]:
        """The test groups of each seed that is done. They are counted from predictions, so only when shown."""
        return [self._groups_at(self.trials[seed], record.step) for seed, record in self.records.items()]

    def _groups_at(self, trial: StoredTrial, step: int) -> list[GroupResult]:
        if self.data.shown_split == "test":
            return trial.groups(step)
        answers = trial.answers(trial.position(step)).get(self.data.shown_split)
        return trial.task.group_results(answers) if trial.task and answers else []

    @property
    def series(self) -> tuple[str, str]:
        """The cell's variant and method, which cells that differ only along the grid share."""
        return self.planned.variant, self.planned.method

    @property
    def headline(self) -> str:
        """The column of `results.csv` that tables show."""
        return f"test_{self.data.headline}"

    @property
    def rule(self) -> str:
        """The rule that chose the cell's checkpoints."""
        if self.planned.settings.get("select") == GIVEN:
            return GIVEN
        return next((record.select for record in self.records.values()), self.planned.select)

    @property
    def test_set(self) -> Hashable:
        """A key that is equal for cells whose test figures answer one question."""
        return self.planned.dataset, self.data.headline, self.test_examples, self.grouping

    def setting(self, name: str) -> Any:
        """The value of a column of `results.csv` that is the same for all seeds."""
        if name in ("variant", "method", "dataset", "rho"):
            return getattr(self.planned, name)
        return self.planned.swept.get(name)

    def values(self, metric: str) -> dict[int, float]:
        """A column's value on each finished seed that has one."""
        return {seed: record.metrics[metric] for seed, record in self.records.items() if metric in record.metrics}

    def estimate(self, metric: str) -> Estimate | None:
        """The mean and spread over the finished seeds."""
        return estimate(self.values(metric).values())

    def excess(self, bounds: Sequence[Bound]) -> float:
        """How far the cell's checkpoints are beyond these bounds on validation, in the mean. 0 if all meet them."""
        points = [record.metrics for record in self.records.values()]
        total = sum(bound.excess(point) for bound in bounds for point in points if bound.column in point)
        return total / max(1, len(points))

    @property
    def is_at_chance(self) -> bool:
        """Whether the cell's class-balanced validation accuracy is at most two standard errors above guessing."""
        if (balanced := self.estimate("val_balanced")) is None:
            return False
        return is_at_chance(balanced.mean, len(self.data.classes), self.data.counts["val"])

    @property
    def inference_rules(self) -> list[str]:
        """The main inference rule, whose name is empty, and the others that the method can apply to this task."""
        further = (rule for rule in self.planned.rules if rule)
        return ["", *(rule for rule in further if not self.records or self.values(f"{self.headline}.{rule}"))]

    @property
    def finished_rows(self) -> list[PlannedRow]:
        """The rows that have a record."""
        return [row for row in self.rows if row.seed in self.records]


def empty_cells(plan: Plan) -> list[CellResult]:
    """The plan's cells with their baselines, and as yet without rows."""
    test_sets, groupings = number_test_sets(plan.data), number_groupings(plan.data, plan.metric)
    bounds = [Bound(*each) for each in plan.subject_to]
    cells = [
        CellResult(at, each, plan.data[each.data], test_sets[each.data], bounds, groupings[each.data])
        for at, each in enumerate(plan.cells)
    ]
    for cell in cells:
        # The pairs may have been made under another metric.
        if cell.planned.baseline is not None and cells[cell.planned.baseline].grouping == cell.grouping:
            cell.baseline = cells[cell.planned.baseline]
    return cells


def cell_results(results: Results) -> list[CellResult]:
    """The plan's cells, in its order, with their rows and records."""
    cells = empty_cells(plan := results.plan)
    for row in plan.rows:
        cell = cells[row.cell]
        cell.rows.append(row)
        if (record := results.record(row)) and (trial := results.trial(row)):
            cell.records[row.seed], cell.trials[row.seed] = record, trial
        elif results.status(row) == "failed":
            cell.failed += 1
            cell.diverged += results.divergence(row) is not None
        else:
            cell.pending += 1
    return cells


def before_any_look(cell: CellResult, plan: Plan) -> CellResult:
    """The cell with only the seeds that it had before a test score was seen. Every choice must rest on these."""
    if plan.seed_cap is None:
        return cell
    rows = [row for row in cell.rows if row.seed < FIRST_LOOK] or cell.rows
    records = {row.seed: cell.records[row.seed] for row in rows if row.seed in cell.records}
    return replace(cell, rows=rows, records=records)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items that share each key, with the keys in order of first appearance."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
