"""Charts as data, so that a stored drawing can be found by their digest without importing matplotlib."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

COLOURS = ("#6b7280", "#0b6bcb", "#d9730d", "#0f9470", "#c23b8a", "#7a5bd6", "#a68a00", "#1499b8", "#cc3d33", "#5f8c1f")
"""On white. The first is a baseline's. The style sheet has their counterparts for dark pages."""


@dataclass(frozen=True)
class Line:
    """One series of points in a line chart."""

    label: str
    """Empty to stay out of the legend."""
    colour: int
    x: list[float]
    y: list[float]
    spread: list[float] = field(default_factory=list)
    """Half the height of a band around the line."""
    style: Literal["marked", "plain", "dashed", "steps", "points", "rings"] = "marked"


@dataclass(frozen=True, eq=False)
class Chart:
    """What every kind of chart has: a name, a title and labelled axes."""

    name: str
    """What the PDF is named after."""
    title: str
    x_label: str
    y_label: str


@dataclass(frozen=True, eq=False)
class LineChart(Chart):
    """Lines or points over one pair of axes."""

    lines: list[Line]
    ticks: list[tuple[float, str]] = field(default_factory=list)
    """Along x; by default whole numbers."""


@dataclass(frozen=True, eq=False)
class Histogram(Chart):
    """Counts in bins, with an upright line at each threshold."""

    edges: list[float]
    counts: list[int]
    thresholds: list[float]


@dataclass(frozen=True, eq=False)
class HeatMap(Chart):
    """A grid of values, shown as colours."""

    measure: str
    """What the values are."""
    columns: list[str]
    rows: list[str]
    values: list[list[float | None]]
    """By row, from the bottom."""
    limits: tuple[float, float] | None = None
    """The values at the two ends of the colour scale; by default the least and the greatest."""


class Interval(NamedTuple):
    """A mean with its interval and its verdict."""

    label: str
    low: float
    mean: float
    high: float
    verdict: str


@dataclass(frozen=True, eq=False)
class IntervalChart(Chart):
    """Labelled intervals under each other, around a line at 0."""

    intervals: list[Interval]
    margin: float
    """Half the width of the band around 0."""
