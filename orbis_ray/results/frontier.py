"""The frontier of `tradeoff`: the cells and tuning points that nothing beats on both of two metrics, on validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from orbis_ray.evaluation.rules import column
from orbis_ray.results.cells import CellResult, before_any_look, grouped
from orbis_ray.results.comparison import Comparison
from orbis_ray.results.statistics import Estimate
from orbis_ray.store.plans import Plan


@dataclass(frozen=True, eq=False)
class Tried:
    """A cell, or a point that its tuning tried, with its mean validation score on each of the two metrics."""

    comparison: Comparison
    cell: CellResult
    validation: tuple[float, ...]
    point: dict[str, Any] | None = None
    """The values of a tuning point. It has no row, and so no test scores."""

    def on_test(self, metric: str) -> Estimate | None:
        """The mean and spread of a metric on the test split that the report is about."""
        return self.cell.estimate(column(self.cell.data.shown_split, metric)) if self.point is None else None


class Frontier(NamedTuple):
    """All that was tried on one data set, ρ and test set, and the part of it that is on the frontier."""

    tried: list[Tried]
    unbeaten: list[Tried]
    """From the best on the second metric to the worst."""


def frontiers(plan: Plan, comparisons: Sequence[Comparison]) -> list[Frontier]:
    """A frontier for each data set, ρ and test set. Empty unless the plan has a `tradeoff`."""
    if not plan.tradeoff:
        return []
    tried = [each for comparison in comparisons for cell in comparison.cells for each in _tried(plan, comparison, cell)]
    found = []
    for rivals in grouped(tried, lambda each: (each.cell.test_set, each.cell.planned.rho)).values():
        signs = [-1 if metric in rivals[0].cell.data.lower_is_better else 1 for metric in plan.tradeoff]
        merits = [(signs[0] * each.validation[0], signs[1] * each.validation[1]) for each in rivals]
        found.append(Frontier(rivals, [rivals[place] for place in unbeaten(merits)]))
    return found


def unbeaten(merits: Sequence[tuple[float, float]]) -> list[int]:
    """The positions of the pairs that no other is as high as in both and higher than in one, by falling second."""
    kept: list[int] = []
    for place in sorted(range(len(merits)), key=lambda place: (-merits[place][1], -merits[place][0])):
        if not kept or merits[place][0] > merits[kept[-1]][0] or merits[place] == merits[kept[-1]]:
            kept.append(place)
    return kept


def frontier_rows(plan: Plan, found: Sequence[Frontier]) -> tuple[list[str], list[list[Any]]]:
    """The columns and rows of `frontier.csv`. Figures are fractions, and what is not known is None."""
    entries = [each for frontier in found for each in frontier.unbeaten]
    settings = list(dict.fromkeys([*plan.axes, *(name for each in entries for name in _settings(plan, each))]))
    rows = []
    for each in entries:
        planned, values = each.cell.planned, _settings(plan, each)
        tests = [each.on_test(metric) for metric in plan.tradeoff]
        row = [planned.variant or None, planned.method, planned.dataset, planned.rho, *map(values.get, settings)]
        row += [len(each.cell.records) if each.point is None else None, *each.validation]
        row += [test.mean if test else None for test in tests]
        rows.append(row + [test.sd if test else None for test in tests])
    on_test = [column(plan.data[0].shown_split, metric) for metric in plan.tradeoff]
    figures = [*(column("val", metric) for metric in plan.tradeoff), *on_test, *(f"{name}_sd" for name in on_test)]
    return ["variant", "method", "dataset", "rho", *settings, "n", *figures], rows


def _tried(plan: Plan, comparison: Comparison, cell: CellResult) -> list[Tried]:
    """The cell and the points of its tuning, as far as validation can judge them."""
    if cell.planned.fits_on_validation:
        return []
    found = []
    means = [before_any_look(cell, plan).estimate(f"val_{metric}") for metric in plan.tradeoff]
    # A setting at which some seeds failed must not be judged by the seeds that are left.
    if all(means) and not cell.failed:
        found.append(Tried(comparison, cell, tuple(mean.mean for mean in means if mean)))
    for search in plan.searches:
        if search.cell == cell.position:
            others = (point for point in search.points if point.number != search.winner and point.tradeoff)
            found += [Tried(comparison, cell, tuple(point.tradeoff), point.values) for point in others]
    return found


def _settings(plan: Plan, tried: Tried) -> dict[str, Any]:
    cell = tried.cell
    given = {axis: cell.setting(axis) for axis in plan.axes if tried.comparison.uses(cell, axis)}
    return given | (cell.rows[0].searched if tried.point is None else tried.point)
