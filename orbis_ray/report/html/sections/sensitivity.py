"""The headline metric against ρ and against each swept setting, and over two settings as heat maps."""

from statistics import fmean, median

from orbis_ray.evaluation.verdicts import Difference
from orbis_ray.report.blocks import Band, Block, Figure, Row, Table, Value
from orbis_ray.report.charts import HeatMap, Line, LineChart
from orbis_ray.report.html.sections.shortlist import lines_to_draw, spread
from orbis_ray.report.notes import checkpoint_notes
from orbis_ray.report.scales import placed, ticks_at
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult, grouped
from orbis_ray.results.comparison import Comparison
from orbis_ray.results.statistics import Estimate

_MOST_AXES, _MOST_MAPS = 3, 4
_BANDS = "Mean over seeds; bands are ± 1 sd."


def against_rho(comparison: Comparison) -> list[Block]:
    """The headline, and the difference from the baseline, as lines over ρ."""
    if "rho" not in comparison.axes:
        return []
    colours, notes = lines_to_draw(comparison, ["rho"])
    chart = _line_chart(comparison, comparison.cells, "rho", colours, comparison.title)
    gains = _line_chart(
        comparison, comparison.cells, "rho", colours, f"{comparison.title}, paired by seed", paired=True
    )
    name = words.capitalised(words.metric_name(comparison.data.headline))
    title = f"{name} against ρ, the share of conflicting training images"
    if len({cell.rule for cell in comparison.cells}) > 1:
        notes += checkpoint_notes(comparison.cells)
    return [Figure(title, [chart, gains] if gains else [chart], [_BANDS, *notes])] if chart else []


def against_settings(comparison: Comparison, most_charts: int) -> list[Block]:
    """How far each other axis moves the headline, with charts of those that move it most."""
    effects = {axis: _effect(comparison, axis) for axis in comparison.axes if axis != "rho"}
    ranges = {axis: max(means.values()) - min(means.values()) for axis, means in effects.items() if len(means) > 1}
    axes = sorted(ranges, key=lambda axis: -ranges[axis])
    if not axes:
        return []
    rows = []
    for axis in axes:
        lowest, *_, highest = sorted(effects[axis], key=effects[axis].__getitem__)
        reach = Value(words.percent(ranges[axis]), shade=ranges[axis] / (ranges[axes[0]] or 1))
        rows.append(Row((axis,), [reach, Value(highest), Value(lowest)]))
    note = "The range is how far the mean test figure moves over a setting's values, all else equal."
    notes = [note, *_noise(comparison.cells), "The summary has the values that validation chooses."]
    title = f"Which settings matter on {comparison.title}"
    blocks: list[Block] = [
        Table(title, ["setting"], ["range (points)", "highest at", "lowest at"], [Band("", rows)], notes)
    ]
    if len(axes) > 1:
        pair = ["orbis.lambda", "orbis.tau"] if {"orbis.lambda", "orbis.tau"} <= set(axes) else axes[:2]
        blocks += _heat_maps(comparison, *pair, most_charts=min(most_charts, _MOST_MAPS))
    most_charts = max(1, most_charts // len(axes[:_MOST_AXES]))  # drawing is most of what a large report costs
    for axis in axes[:_MOST_AXES]:
        colours, notes = lines_to_draw(comparison, ["rho", axis])
        groups, left_out = spread(comparison.by_rho, most_charts, "values of ρ")
        charts = [
            c
            for cells in groups
            if (c := _line_chart(comparison, cells, axis, colours, words.data_name(cells[0].data)))
        ]
        if any(line.style == "dashed" for chart in charts for line in chart.lines):
            notes = [
                f"A dashed line is a row that does not use {words.setting_name(axis)}, or searched for it.",
                *notes,
            ]
        blocks += (
            [Figure(f"Sensitivity to {words.setting_name(axis)}", charts, [_BANDS, *notes, *left_out])]
            if charts
            else []
        )
    return blocks


def _noise(cells: list[CellResult]) -> list[str]:
    spreads = [found.sd for cell in cells if (found := cell.estimate(cell.headline)) and found.sd is not None]
    return (
        [f"For scale, one row's seeds have a median sd of {words.percent(median(spreads))} points."] if spreads else []
    )


def _effect(comparison: Comparison, axis: str) -> dict[str, float]:
    """Each value's mean departure from the cells that differ from it in this setting alone."""
    departures: dict[str, list[float]] = {}
    scores = {cell: estimate.mean for cell in comparison.cells if (estimate := cell.estimate(cell.headline))}
    for cells in grouped(scores, lambda cell: comparison.describe(cell, [axis])).values():
        centre = fmean(scores[cell] for cell in cells)
        for cell in cells if len(cells) > 1 else ():
            departures.setdefault(comparison.text(cell, axis), []).append(scores[cell] - centre)
    return {text: fmean(values) for text, values in departures.items()}


def _places(comparison: Comparison, cells: list[CellResult], axis: str) -> tuple[dict[str, float], bool]:
    """Where each tried value lies along the axis, left to right, and whether the scale is logarithmic."""
    values = {comparison.text(cell, axis): cell.setting(axis) for cell in cells if comparison.uses(cell, axis)}
    values.pop(words.NOTHING, None)
    return placed(values)


def _line_chart(
    comparison: Comparison,
    cells: list[CellResult],
    axis: str,
    colours: dict[str, int],
    title: str,
    paired: bool = False,
) -> LineChart | None:
    """The headline against an axis or, with `paired`, the difference from the baseline, which then lies along 0."""

    def height(cell: CellResult) -> Estimate | Difference | None:
        if not paired:
            return cell.estimate(cell.headline)
        return Estimate(0, None, 1) if cell.series in comparison.baseline_series else cell.differences.get("")

    places, is_log = _places(comparison, cells, axis)
    lines = []
    for label, members in grouped(cells, lambda cell: comparison.describe(cell, ["rho", axis])).items():
        if label not in colours or not places:
            continue
        found = {comparison.text(cell, axis): estimate for cell in members if (estimate := height(cell))}
        points = [(place, found[text]) for text, place in places.items() if text in found]
        if is_level := not points and len(found) == 1:
            points = [(end(places.values()), level) for level in found.values() for end in (min, max)]
        if points:
            x, y = [place for place, _ in points], [100 * estimate.mean for _, estimate in points]
            sd = [100 * (estimate.sd or 0) for _, estimate in points]
            lines.append(Line(label, colours[label], x, y, sd, "dashed" if is_level else "marked"))
    if not lines:
        return None
    x_label = words.setting_name(axis) + " (log scale)" * is_log
    y_label = f"Δ from {words.clipped(comparison.baseline or '', 20)} (points)" if paired else comparison.measure
    return LineChart(f"by {axis} {title}", title, x_label, y_label, lines, ticks_at(places))


def _heat_maps(comparison: Comparison, across: str, up: str, *, most_charts: int) -> list[Block]:
    using = [cell for cell in comparison.cells if comparison.uses(cell, across) and comparison.uses(cell, up)]
    panels = grouped(using, lambda cell: comparison.describe(cell, [across, up]))
    shown, notes = spread([item for item in panels.items() if any(c.records for c in item[1])], most_charts, "maps")
    charts = []
    for title, cells in shown:
        columns, rows = (list(_places(comparison, cells, axis)[0]) for axis in (across, up))
        means = {comparison.labels(c, [up, across]): 100 * e.mean for c in cells if (e := c.estimate(c.headline))}
        values = [[means.get((row, column)) for column in columns] for row in rows]
        if len(rows) > 1 and len(columns) > 1 and any(value is not None for row in values for value in row):
            charts.append(
                HeatMap(
                    name=f"heat map {comparison.data.dataset} {title}",
                    title=title,
                    x_label=words.setting_name(across),
                    y_label=words.setting_name(up),
                    measure=comparison.measure,
                    columns=[words.clipped(text, 9) for text in columns],
                    rows=[words.clipped(text, 7) for text in rows],
                    values=values,
                )
            )
    title = f"{comparison.measure} on {comparison.title}, {words.setting_name(up)} × {words.setting_name(across)}"
    note = "Mean over seeds. Each map has its own colour scale, and a square without a result is blank."
    notes = _noise(using) + notes
    return [Figure(title, charts, [note, *notes])] if charts else []
