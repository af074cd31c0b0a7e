"""The two metrics of `tradeoff` against each other, with the frontier that validation finds."""

from collections.abc import Sequence

from orbis_ray.report.blocks import Band, Block, Figure, Row, Table, Value
from orbis_ray.report.charts import COLOURS, Line, LineChart
from orbis_ray.report.html.sections.shortlist import MOST_CHARTS, spread
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.frontier import Frontier, Tried
from orbis_ray.store.plans import Plan


def tradeoff(plan: Plan, found: Sequence[Frontier]) -> list[Block]:
    """A chart of everything tried on validation, one of the frontier on test, and the frontier as a table."""
    if not found:
        return []
    names = [words.metric_name(metric, found[0].tried[0].cell.data) for metric in plan.tradeoff]
    shown, left_out = spread(found, MOST_CHARTS // 2, "frontiers")
    charts = [chart for frontier in shown for chart in _charts(plan, frontier, names)]
    notes = [
        "Means over seeds. The frontier is what nothing beats on both metrics on validation; the rest are rings.",
        "A method that trains on validation takes no part. A point that only tuning tried has no test scores.",
    ]
    figure = Figure(f"{words.capitalised(names[0])} against {names[1]}", charts, [*notes, *left_out])
    return [figure, _table(plan, found, names)]


def _series(tried: Tried) -> str:
    return tried.comparison.describe(tried.cell, tried.comparison.axes)


def _charts(plan: Plan, frontier: Frontier, names: list[str]) -> list[LineChart]:
    on_validation = {each: each.validation for each in frontier.tried}
    on_test = {}
    for each in frontier.tried:
        if all(means := [each.on_test(metric) for metric in plan.tradeoff]):
            on_test[each] = tuple(mean.mean for mean in means if mean)
    charts = []
    for split, scores in (("validation", on_validation), (plan.data[0].shown_split, on_test)):
        lines = _lines(scores, frontier.unbeaten)
        title = f"{words.data_name(frontier.tried[0].cell.data)}, on {split}"
        y_label, x_label = (f"{words.capitalised(name)} (%)" for name in names)
        charts.append(LineChart(f"tradeoff {title}", title, x_label, y_label, lines))
    return [chart for chart in charts if chart.lines]


def _lines(scores: dict[Tried, tuple[float, ...]], unbeaten: list[Tried]) -> list[Line]:
    def places(members: list[Tried]) -> tuple[list[float], list[float]]:
        return [100 * scores[each][1] for each in members], [100 * scores[each][0] for each in members]

    lines = [Line("", 0, *places([each for each in unbeaten if each in scores]), style="dashed")]
    for name, members in grouped(scores, _series).items():
        colour = members[0].comparison.sweep_series.index(members[0].cell.series) % len(COLOURS)
        kept = [each for each in members if each in unbeaten]
        beaten = [each for each in members if each not in unbeaten]
        lines.append(Line(name, colour, *places(kept), style="points"))
        lines.append(Line("" if kept else name, colour, *places(beaten), style="rings"))
    return [line for line in lines if line.x]


def _table(plan: Plan, found: Sequence[Frontier], names: list[str]) -> Table:
    def row(tried: Tried) -> Row:
        values = tried.cell.rows[0].searched if tried.point is None else tried.point
        settings = [f"{words.setting_name(name)} = {words.rounded(name, value)}" for name, value in values.items()]
        label = ", ".join([tried.comparison.describe(tried.cell, ["rho", *values]), *settings])
        tests = [tried.on_test(metric) for metric in plan.tradeoff]
        figures = [Value(words.percent(score)) for score in tried.validation]
        figures += [Value(words.mean_and_sd(test)) if test else Value(words.NOTHING, "quiet") for test in tests]
        return Row((label,), figures)

    bands = [
        Band(words.data_name(each.tried[0].cell.data) if len(found) > 1 else "", list(map(row, each.unbeaten)))
        for each in found
    ]
    splits = [("validation", 2), (plan.data[0].shown_split, 2)]
    table = Table("The frontier (%)", ["row"], names * 2, bands, [], splits)
    return table.shortened("frontier.csv")
