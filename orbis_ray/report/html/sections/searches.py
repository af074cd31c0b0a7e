"""Each cell's search: its winner, its history, and how much each setting mattered."""

import itertools
from collections.abc import Sequence

from orbis_ray.report.blocks import Band, Block, Figure, Row, Table, Value, text_table
from orbis_ray.report.charts import Line, LineChart
from orbis_ray.report.html.sections.shortlist import MOST_CHARTS, spread
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult
from orbis_ray.results.comparison import Comparison, dataset_prefix
from orbis_ray.store.plans import Plan, SearchSummary


def searches(plan: Plan, comparisons: Sequence[Comparison]) -> list[Block]:
    """The section on the sweep's searches, which is empty if it has none."""
    by_position = {search.cell: search for search in plan.searches if search.points}
    found = [
        (dataset_prefix(comparison, comparisons) + comparison.describe(cell), cell, search)
        for comparison in comparisons
        for cell in comparison.cells
        if (search := by_position.get(cell.position))
    ]
    if not found:
        return []
    blocks: list[Block] = [_winners([(label, search) for label, _, search in found])]
    shown, notes = spread(found, MOST_CHARTS, "searches")
    if charts := [chart for each in shown if (chart := _history(*each)).lines]:
        blocks.append(Figure("Search history", charts, ["Scores are on validation only.", *notes]))
    if names := list(dict.fromkeys(name for *_, search in found for name in search.importances)):
        rows = [Row((label,), [_importance(s, name) for name in names]) for label, _, s in found if s.importances]
        note = "How much each setting sets the best trials apart from the others. Few trials give only a rough guide."
        table = Table("Importances (%)", ["cell"], list(map(words.setting_name, names)), [Band("", rows)], [note])
        blocks.append(table.shortened("the stored plan"))
    failed = [(label, f"{p.number}", p.error) for label, _, search in found for p in search.points if p.error]
    if failed:
        table = text_table("Failed search trials", ["cell", "trial", "cause"], failed)
        blocks.append(table.shortened("the stored plan"))
    return blocks


def _winners(found: list[tuple[str, SearchSummary]]) -> Table:
    names = list(dict.fromkeys(name for _, search in found for point in search.points for name in point.values))
    rows = []
    for label, search in found:
        winner = next((point for point in search.points if point.number == search.winner), None)
        values = [words.rounded(name, winner.values.get(name) if winner else None) for name in names]
        values.append(words.NOTHING if winner is None or winner.score is None else words.percent(winner.score))
        stopped, steps = sum(p.stopped_early for p in search.points), sum(p.steps for p in search.points)
        values += [f"{len(search.points):,}", f"{stopped:,}", f"{steps:,}"]
        rows.append(Row((label,), [Value(text) for text in values]))
    headers = [*map(words.setting_name, names), "score (%)", "trials", "stopped early", "steps"]
    objectives = words.listed(list(dict.fromkeys(search.objective for _, search in found)))
    note = f"The score is {objectives}. The winner then ran on other seeds; results.csv has its exact values."
    return Table("Winners", ["cell"], headers, [Band("", rows)], [note]).shortened("results.csv")


def _importance(search: SearchSummary, name: str) -> Value:
    share = search.importances.get(name)
    return Value(words.NOTHING, "quiet") if share is None else Value(f"{100 * share:.0f}", shade=share)


def _history(label: str, cell: CellResult, search: SearchSummary) -> LineChart:
    def scores(stopped_early: bool) -> tuple[list[float], list[float]]:
        points = [p for p in search.points if p.score is not None and p.stopped_early == stopped_early]
        return [point.number for point in points], [100 * (point.score or 0) for point in points]

    metric, (x, y) = search.objective.removeprefix("val_"), scores(False)
    best = list(itertools.accumulate(y, min if metric in cell.data.lower_is_better else max))
    lines = [
        Line("finished", 1, x, y, style="points"),
        Line("stopped early", 0, *scores(True), style="rings"),
        Line("best so far", 2, x, best, style="steps"),
    ]
    return LineChart(f"search {label}", label, "Trial", f"{search.objective} (%)", [line for line in lines if line.x])
