"""Drawing a chart with matplotlib, as an SVG that takes its colours from the page and as a PDF for papers."""

import io
import math
import textwrap
import warnings
from typing import Any
from xml.etree import ElementTree

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from orbis_ray.report.charts import COLOURS, Chart, HeatMap, Histogram, IntervalChart, Line, LineChart
from orbis_ray.report.scales import are_crowded

_INK, _RULE, _GRID = "#1f2329", "#8a919c", "#e6e8ec"
_PAGE_COLOURS = {_INK: "ink", _RULE: "quiet", _GRID: "grid"} | {code: f"c{i}" for i, code in enumerate(COLOURS)}
_WIDTH, _HEIGHT = 4.2, 2.7
_MARKERS = "osD^vPX<>h"
_MOST_ANNOTATED = 9
_VERDICT_COLOURS = {"better": COLOURS[3], "worse": COLOURS[8], "same": COLOURS[1], "unclear": COLOURS[0]}
_INTERVAL_HEIGHT, _LABEL_WIDTH = 0.3, 22
_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": _RULE,
    "axes.formatter.useoffset": False,
    "axes.labelcolor": _INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 8.5,
    "grid.color": _GRID,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "orbis",
    "text.color": _INK,
    "text.parse_math": False,
    **{f"{axis}tick.{part}": colour for axis in "xy" for part, colour in (("color", _RULE), ("labelcolor", _INK))},
}
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "marked": {},
    "plain": {"marker": ""},
    "dashed": {"marker": "", "linestyle": (0, (3, 2)), "linewidth": 1},
    "steps": {"marker": "", "drawstyle": "steps-post"},
    "points": {"marker": "o", "linestyle": "", "zorder": 3},
    "rings": {"marker": "o", "linestyle": "", "markerfacecolor": "none"},
}


def draw(chart: Chart) -> tuple[str, bytes]:
    """The chart as SVG and as PDF. The SVG has no title or legend, since the page sets those in its own type."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        height, left, right = _HEIGHT, 0.14, 0.96
        if isinstance(chart, IntervalChart):  # it has a line of text on either side of each interval
            height, left, right = 0.55 + _INTERVAL_HEIGHT * len(chart.intervals), 0.36, 0.86
        figure = Figure(figsize=(_WIDTH, height))
        bottom, tall = 0.432 / height, 1 - 0.54 / height  # the margins are fixed in inches
        axes = figure.add_axes((left, bottom, right - left, tall), xlabel=chart.x_label, ylabel=chart.y_label)
        # Fixed places spare matplotlib from measuring every tick label.
        axes.xaxis.set_label_coords(0.5, -0.26 / (tall * height))
        axes.yaxis.set_label_coords(-0.13, 0.5)
        if isinstance(chart, LineChart):
            _lines(axes, chart)
        elif isinstance(chart, Histogram):
            _histogram(axes, chart)
        elif isinstance(chart, HeatMap):
            _heat_map(axes, chart)
        elif isinstance(chart, IntervalChart):
            _intervals(axes, chart)
        svg, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(svg, format="svg", transparent=True)
        area = _annotate(axes, chart)
        # Letters become outlines: conferences refuse Type 3 fonts, and embedding TrueType costs more than all else.
        for text in figure.findobj(Text):
            text.set_path_effects([Normal()])
        figure.savefig(pdf, format="pdf", bbox_inches=area, metadata={"CreationDate": None})
    return _for_page(svg.getvalue()), pdf.getvalue()


def _lines(axes: Axes, chart: LineChart) -> None:
    opacity = 0.5 / max(4, sum(any(line.spread) for line in chart.lines))
    for line in chart.lines:
        colour, y = COLOURS[line.colour], np.array(line.y)
        axes.plot(line.x, y, color=colour, **{"marker": _MARKERS[line.colour], **_LINE_STYLES[line.style]})
        if any(line.spread) and len(y) > 1:
            axes.fill_between(line.x, y - line.spread, y + line.spread, color=colour, alpha=opacity, linewidth=0)
        elif any(line.spread):
            # With a line of its own, the bar would take the next series' place in the legend.
            axes.errorbar(line.x, y, line.spread, fmt="none", ecolor=colour, elinewidth=1)
    if chart.ticks:
        axes.set_xticks(*zip(*chart.ticks, strict=True))
        if are_crowded(chart.ticks):
            for label in axes.get_xticklabels():
                label.set(rotation=45, rotation_mode="anchor", horizontalalignment="right", fontsize=7.5)
            axes.set_position((0.14, 0.25, 0.82, 0.71))
            axes.xaxis.set_label_coords(0.5, -0.26)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")


def _histogram(axes: Axes, chart: Histogram) -> None:
    axes.stairs(chart.counts, chart.edges, fill=True, color=COLOURS[1], alpha=0.75, linewidth=0)
    for threshold in chart.thresholds:
        axes.axvline(threshold, color=COLOURS[2], **_LINE_STYLES["dashed"])
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")


def _heat_map(axes: Axes, chart: HeatMap) -> None:
    values = np.ma.masked_invalid(np.array(chart.values, float))
    least, most = chart.limits or (values.min(), values.max())
    mesh = axes.pcolormesh(values, cmap="YlGnBu", vmin=least, vmax=most)
    for axis, labels in ((axes.xaxis, chart.columns), (axes.yaxis, chart.rows)):
        shown = range(0, len(labels), math.ceil(len(labels) / _MOST_ANNOTATED))
        axis.set_ticks([place + 0.5 for place in shown], [labels[place] for place in shown])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if max(values.shape) > _MOST_ANNOTATED:
        axes.figure.colorbar(mesh, ax=axes, fraction=0.1, pad=0.03).outline.set_visible(False)  # type: ignore[operator]
        return
    for (row, column), value in np.ma.ndenumerate(values):
        colour = "white" if value > least + 0.55 * (most - least) else "black"
        axes.text(column + 0.5, row + 0.5, f"{value:.1f}", color=colour, ha="center", va="center", fontsize=8)


def _intervals(axes: Axes, chart: IntervalChart) -> None:
    """Each interval has its label at the left, and its verdict at the right, so that colour is not needed."""
    axes.axvspan(-chart.margin, chart.margin, color=_GRID, linewidth=0)
    axes.axvline(0, color=_RULE, linewidth=0.8)
    across = axes.get_yaxis_transform()  # x as a share of the width, y in lines
    for line, (_, low, mean, high, verdict) in enumerate(chart.intervals):
        colour = _VERDICT_COLOURS[verdict]
        axes.plot([low, high], [line, line], color=colour, solid_capstyle="butt")
        axes.plot([mean], [line], color=colour, marker="o")
        axes.text(1.03, line, verdict, transform=across, fontsize=8, color=colour, va="center")
    labels = [textwrap.fill(each.label, _LABEL_WIDTH, max_lines=2, placeholder="…") for each in chart.intervals]
    axes.set_yticks(range(len(labels)), labels, fontsize=8, linespacing=1)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y", linewidth=0.5)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def _annotate(axes: Axes, chart: Chart) -> Bbox:
    """Add the title above the chart and the legend below it. Returns the area that holds them all, in inches."""
    title = textwrap.wrap(chart.title, 52) + ([chart.measure] if isinstance(chart, HeatMap) else [])
    axes.set_title("\n".join(title), fontsize=9, y=1)
    lines: list[Line] = chart.lines if isinstance(chart, LineChart) else []
    labelled = [(drawn, line.label) for drawn, line in zip(axes.lines, lines, strict=False) if line.label]
    below = 0.0
    if labelled:
        labels = [textwrap.fill(label, 56) for _, label in labelled]
        columns = 2 if max(map(len, labels)) <= 24 else 1
        handles = [drawn for drawn, _ in labelled]
        axes.figure.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.54, 0), ncols=columns, frameon=False)
        below = 0.15 + 0.19 * math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    return Bbox([[-0.08, -below], [_WIDTH, axes.figure.bbox.height / axes.figure.dpi + 0.17 * len(title)]])


def _for_page(svg: bytes) -> str:
    """An element for an HTML page, which sets its size, font and colours."""
    root = ElementTree.fromstring(svg)
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img"}
    for element in list(root.iter()):
        element.tag = element.tag.rpartition("}")[2]
        element[:] = [child for child in element if not child.tag.endswith(("}metadata", "}style"))]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        element.tail = None
        if element.tag == "g":
            element.attrib.pop("id", None)
        if style := element.get("style"):
            for code, variable in _PAGE_COLOURS.items():
                style = style.replace(code, f"var(--{variable})")
            element.set("style", style)
    return ElementTree.tostring(root, encoding="unicode")
