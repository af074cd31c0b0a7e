"""Each cell's search: its points, its history, and the score against each setting."""

import itertools
from collections.abc import Sequence

from orbis_ray.report.blocks import Band, Block, Figure, Folded, Row, Table, Value, text_table
from orbis_ray.report.charts import COLOURS, Line, LineChart
from orbis_ray.report.html.sections.shortlist import MOST_CHARTS, spread
from orbis_ray.report.scales import placed, ticks_at
from orbis_ray.report.tables.tuning import range_text
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult
from orbis_ray.results.comparison import Comparison, dataset_prefix
from orbis_ray.results.tuning import TunedSetting, searched_settings
from orbis_ray.store.plans import Plan, SearchPoint, SearchSummary

_MOST_SETTINGS = 4
_RINGS = "A ring is a point that dropped out on fewer seeds, or that halving stopped early."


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
    blocks += _against_settings(found, comparisons)
    shown, notes = spread(found, MOST_CHARTS, "searches")
    # The order in which a grid's cells were tried says nothing.
    sampled = [each for each in shown if not _is_listed(each[2])]
    if charts := [chart for each in sampled if (chart := _history(*each, _colour(each[1], comparisons))).lines]:
        line = [] if plan.subject_to else ["The line is the best so far."]
        blocks.append(Figure("Search history", charts, ["Scores are on validation only.", *line, _RINGS, *notes]))
    if names := list(dict.fromkeys(name for *_, search in found for name in search.importances)):
        rows = [Row((label,), [_importance(s, name) for name in names]) for label, _, s in found if s.importances]
        note = "How much each setting sets the best trials apart from the others. Few trials give only a rough guide."
        table = Table("Importances (%)", ["cell"], list(map(words.setting_name, names)), [Band("", rows)], [note])
        blocks.append(table.shortened("the stored plan"))
    points = [_points(label, search) for label, _, search in shown]
    blocks.append(Folded("Every point", [*notes, *points]))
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
        points = search.points
        counts = [len(points), sum(p.stopped_early for p in points), sum(p.dropped_out for p in points)]
        counts.append(sum(point.steps * _seeds(search, point) for point in points))
        values += [f"{count:,}" for count in counts]
        rows.append(Row((label,), [Value(text) for text in values]))
    headers = [*map(words.setting_name, names), "score (%)", "points", "stopped early", "dropped out", "steps"]
    objectives = words.listed(list(dict.fromkeys(search.objective for _, search in found)))
    note = f"The score is {objectives}. The winner then ran on other seeds; results.csv has its exact values."
    return Table("Winners", ["cell"], headers, [Band("", rows)], [note]).shortened("results.csv")


def _importance(search: SearchSummary, name: str) -> Value:
    share = search.importances.get(name)
    return Value(words.NOTHING, "quiet") if share is None else Value(f"{100 * share:.0f}", shade=share)


def _points(label: str, search: SearchSummary) -> Table:
    """Each point of a search with its values, its score and what became of it."""
    names = list(dict.fromkeys(name for point in search.points for name in point.values))
    rows = []
    for point in search.points:
        texts = [words.rounded(name, point.values.get(name)) for name in names]
        texts += [words.NOTHING if point.score is None else words.percent(point.score), f"{_seeds(search, point)}"]
        values = [Value(text, bold=point.number == search.winner) for text in [*texts, _fate(search, point)]]
        rows.append(Row((f"{point.number}",), values))
    headers = [*map(words.setting_name, names), "score (%)", "seeds", "outcome"]
    return Table(label, ["point"], headers, [Band("", rows)]).shortened("the stored plan")


def _is_listed(search: SearchSummary) -> bool:
    """Whether all its settings had lists of values."""
    return bool(search.ranges) and all("choice" in span for span in search.ranges.values())


def _seeds(search: SearchSummary, point: SearchPoint) -> int:
    return point.seeds or len(search.seeds) or 1


def _fate(search: SearchSummary, point: SearchPoint) -> str:
    outcomes = {
        "added by widening": point.is_widened,
        "chosen": point.number == search.winner,
        "failed": point.error,
        "stopped early": point.stopped_early,
        "dropped out": point.dropped_out,
    }
    return ", ".join(outcome for outcome, holds in outcomes.items() if holds)


def _colour(cell: CellResult, comparisons: Sequence[Comparison]) -> int:
    """The colour that the cell's method has in every figure."""
    return comparisons[0].sweep_series.index(cell.series) % len(COLOURS)


def _scatter(points: Sequence[tuple[float, SearchPoint]], colour: int) -> list[Line]:
    """Scores at these places along x: dots for the points that stayed in to the end, and rings for the others."""
    lines = []
    scored = [(x, 100 * p.score, p.stopped_early or p.dropped_out) for x, p in points if p.score is not None]
    for has_left in (False, True):
        if own := [(x, y) for x, y, left in scored if left == has_left]:
            across, up = map(list, zip(*own, strict=True))
            lines.append(Line("", colour, across, up, style="rings" if has_left else "points"))
    return lines


def _against_settings(
    found: list[tuple[str, CellResult, SearchSummary]], comparisons: Sequence[Comparison]
) -> list[Block]:
    """A figure for each searched setting, with a chart for each search that has it."""
    by_name: dict[str, list[LineChart]] = {}
    for label, cell, search in found:
        for setting in searched_settings(search):
            if (chart := _against(label, search, setting, _colour(cell, comparisons))).lines:
                by_name.setdefault(setting.name, []).append(chart)
    figures: list[Block] = []
    names, left_out = spread(list(by_name), _MOST_SETTINGS, "settings")
    for name in names:
        charts, notes = spread(by_name[name], max(2, MOST_CHARTS // len(names)), "searches")
        figures.append(Figure(f"Validation score against {words.setting_name(name)}", charts, [_RINGS, *notes]))
    return [*figures, *left_out]


def _against(label: str, search: SearchSummary, setting: TunedSetting, colour: int) -> LineChart:
    """The score of each point against one setting, over all of its range."""
    name = setting.name
    tried = [point.values.get(name) for point in search.points]
    values = [*(setting.span.values if setting.span else ()), *tried]
    places, is_log = placed({words.rounded(name, value): value for value in values})
    at = [(places[words.rounded(name, value)], point) for value, point in zip(tried, search.points, strict=True)]
    x_label = f"{words.setting_name(name)}{' (log scale)' if is_log else ''}"
    title = f"{label}: {range_text(setting)}"
    y_label = f"{search.objective} (%)"
    return LineChart(f"search {label} by {name}", title, x_label, y_label, _scatter(at, colour), ticks_at(places))


def _history(label: str, cell: CellResult, search: SearchSummary, colour: int) -> LineChart:
    lines = _scatter([(point.number, point) for point in search.points], colour)
    # Under a bound, the point with the best score need not be the one that leads.
    if lines and lines[0].style == "points" and not cell.bounds:
        is_lower_better = search.objective.removeprefix("val_") in cell.data.lower_is_better
        best = list(itertools.accumulate(lines[0].y, min if is_lower_better else max))
        lines.append(Line("", colour, lines[0].x, best, style="steps"))
    return LineChart(f"search {label}", label, "Point", f"{search.objective} (%)", lines)
