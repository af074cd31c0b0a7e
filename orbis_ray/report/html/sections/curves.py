"""Learning curves, averaged over seeds."""

from orbis_ray.report.blocks import Block, Figure
from orbis_ray.report.charts import Line, LineChart
from orbis_ray.report.html.sections.shortlist import lines_to_draw, spread
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult
from orbis_ray.results.comparison import Comparison
from orbis_ray.results.statistics import estimate

_MOST_POINTS = 100


def learning_curves(comparison: Comparison, most_charts: int) -> list[Block]:
    """The headline on test and on validation at each evaluation, in a chart for each ρ."""
    colours, notes = lines_to_draw(comparison, ["rho"])
    groups, left_out = spread(comparison.by_rho, most_charts, "values of ρ")
    name, charts = words.metric_name(comparison.data.headline), []
    for cells in groups:
        lines = []
        for cell in cells:
            if (label := comparison.describe(cell, ["rho"])) in colours:
                x, y, sd = _mean_curve(cell, cell.headline)
                lines.append(Line(label, colours[label], x, y, sd, "plain" if len(x) > 1 else "marked"))
                x, y, _ = _mean_curve(cell, f"val_{comparison.data.headline}")
                lines.append(Line("", colours[label], x, y, style="dashed"))
        if lines := [line for line in lines if line.x]:
            if any(not line.label for line in lines):
                lines.append(Line("the same on validation", 0, [], [], style="dashed"))
            title = words.data_name(cells[0].data)
            charts.append(LineChart(f"curves {title}", title, "Step", f"{words.capitalised(name)} (%)", lines))
    note = "Mean over seeds on test, with bands of ± 1 sd."
    return [Figure(f"{words.capitalised(name)} during training", charts, [note, *notes, *left_out])] if charts else []


def _mean_curve(cell: CellResult, metric: str) -> tuple[list[float], list[float], list[float]]:
    """Steps, means and standard deviations, in percent."""
    by_step: dict[float, list[float]] = {}
    for record in cell.records.values():
        for point in record.curve:
            if metric in point:
                by_step.setdefault(point["step"], []).append(100 * point[metric])
    # New test data is scored only at the checkpoints that were kept, which differ between seeds.
    seeds = max(map(len, by_step.values()), default=0)
    steps, _ = spread(sorted(step for step, values in by_step.items() if len(values) == seeds), _MOST_POINTS, "steps")
    estimates = [found for step in steps if (found := estimate(by_step[step]))]
    return steps, [each.mean for each in estimates], [each.sd or 0 for each in estimates]
