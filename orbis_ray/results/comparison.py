"""The cells of one data set, and the fewest labels that tell them apart."""

from collections.abc import Collection, Sequence
from functools import cached_property

from orbis_ray.evaluation.verdicts import judge
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult, cell_results, grouped
from orbis_ray.results.rows import Results
from orbis_ray.store.plans import Plan


class Comparison:
    """Cells whose headline figures can stand side by side."""

    def __init__(self, cells: list[CellResult], plan: Plan) -> None:
        self._asked_baseline, axes = plan.baseline, plan.axes
        self.data = cells[0].data
        series = grouped(cells, lambda cell: cell.series)
        self._used = {
            key: {axis for axis in axes if any(axis in cell.planned.settings for cell in members)}
            for key, members in series.items()
        }
        self._axes = axes
        self.series = list(series)
        self.sweep_series = list(dict.fromkeys((cell.variant, cell.method) for cell in plan.cells))
        """Those of all the data sets, in the order that gives them their colours."""
        self.names = series_names(cells)
        self.axes = [axis for axis in ("rho", *axes) if len({self.text(cell, axis) for cell in cells}) > 1]
        """The settings that vary, apart from the variant and the method."""
        self.tuned = [axis for axis in axes if axis in plan.tuned]
        self.conditions = [axis for axis in self.axes if axis not in ("rho", *self.tuned)]
        by_labels = grouped(cells, lambda cell: self.labels(cell, self.names + self.axes))
        self.cells = [same[0] for same in by_labels.values()]
        """The cells without repeats: `vanilla` under five values of τ is here once."""

    def text(self, cell: CellResult, name: str) -> str:
        """A cell's value of a setting, or a dash if its series makes no use of that."""
        if name in cell.planned.searched:
            return "searched"
        return words.setting_value(name, cell.setting(name)) if self.uses(cell, name) else words.NOTHING

    def uses(self, cell: CellResult, name: str) -> bool:
        """Whether the cell has one given value of that setting."""
        return name not in cell.planned.searched and (name not in self._axes or name in self._used[cell.series])

    def labels(self, cell: CellResult, names: Sequence[str]) -> tuple[str, ...]:
        """The cell's value of each of these settings."""
        return tuple(self.text(cell, name) for name in names)

    def settings(self, cell: CellResult, without: Collection[str] = ()) -> list[str]:
        """Each axis that the cell uses, with its value, as in "τ = 0.8"."""
        values = {axis: self.text(cell, axis) for axis in self.axes if axis not in without}
        return [f"{words.setting_name(axis)} = {text}" for axis, text in values.items() if text != words.NOTHING]

    def describe(self, cell: CellResult, without: Collection[str] = ()) -> str:
        """The cell's name and settings, as in "relevant open, ρ = 1%, τ = 0.8"."""
        return ", ".join([*self.labels(cell, self.names), *self.settings(cell, without)])

    @cached_property
    def by_rho(self) -> list[list[CellResult]]:
        """The cells that ran on the same data, by rising ρ."""
        groups = grouped(self.cells, lambda cell: cell.planned.rho or 0)
        return [groups[rho] for rho in sorted(groups)]

    @cached_property
    def title(self) -> str:
        """The data set, with its ρ if it has only one."""
        return self.data.dataset if "rho" in self.axes else words.data_name(self.data)

    @cached_property
    def measure(self) -> str:
        """The headline metric, as a title or an axis names it."""
        return f"Test {words.metric_name(self.data.headline, self.data)} (%)"

    @cached_property
    def seeds(self) -> int:
        """The number of seeds that a cell has when all are done."""
        return max(len(cell.rows) for cell in self.cells)

    @cached_property
    def baseline_series(self) -> set[tuple[str, str]]:
        """The series that other cells are compared with."""
        return {cell.baseline.series for cell in self.cells if cell.baseline}

    @cached_property
    def baseline(self) -> str | None:
        """The baseline's name: its variant or, where the rows compared with it have that too, its method."""
        if not self.baseline_series:
            return None
        variant, method = min(self.baseline_series)
        compared = {cell.planned.variant for cell in self.cells if cell.baseline}
        is_own = variant not in compared and all(each == variant for each, _ in self.baseline_series)
        return words.one_line(variant if is_own else method)

    @cached_property
    def unpaired_note(self) -> str:
        """A note on the rows that lack the difference that the sweep asked for. Empty if there are none."""
        name = self._asked_baseline
        alone = [cell for cell in self.cells if not cell.baseline and name not in cell.series]
        if not name or not alone:
            return ""
        rows = words.listed([f"“{self.describe(cell)}”" for cell in alone], 3)
        return (
            f"No difference is given for {rows}: no single row of {words.one_line(name)} has the same data and "
            "swept settings."
        )

    def gain(self, difference: float) -> float:
        """A difference in the headline metric, turned so that more is better."""
        return -difference if self.data.headline in self.data.lower_is_better else difference


def series_names(cells: Sequence[CellResult]) -> list[str]:
    """The columns that tell these cells' series apart: `variant`, `method` or both."""
    series = {cell.series for cell in cells}
    variants = {variant for variant, _ in series}
    if not any(variants):
        return ["method"]
    return ["variant", "method"] if len(series) > len(variants) else ["variant"]


def dataset_prefix(comparison: Comparison, among: Sequence[Comparison]) -> str:
    """The data set's name, to start a cell's label in a list that covers all of a sweep's data sets."""
    return f"{comparison.data.dataset}: " if len(among) > 1 else ""


def comparisons(results: Results) -> list[Comparison]:
    """A comparison for each data set, in the file's order. All differences from the baseline are one family."""
    groups = grouped(cell_results(results), lambda cell: (cell.planned.dataset, cell.headline))
    compared = [Comparison(cells, results.plan) for cells in groups.values()]
    pairs = {
        (cell, rule): (
            results.sample(cell.rows, f"{cell.headline}.{rule}" if rule else cell.headline),
            results.sample(cell.baseline.rows, cell.headline),
        )
        for comparison in compared
        for cell in comparison.cells
        if cell.baseline
        for rule in cell.inference_rules
    }
    for (cell, rule), difference in zip(pairs, judge(list(pairs.values()), results.criteria), strict=True):
        if difference:
            cell.differences[rule] = difference
    return compared
