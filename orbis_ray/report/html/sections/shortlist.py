"""Keeping figures readable and cheap, however large the sweep."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeVar

from orbis_ray.report.blocks import MOST_ROWS
from orbis_ray.report.charts import COLOURS
from orbis_ray.results.cells import CellResult, grouped
from orbis_ray.results.comparison import Comparison
from orbis_ray.results.summary import Contest

Item = TypeVar("Item")

_MOST_ROWS_IN_ALL = 4 * MOST_ROWS
MOST_CHARTS = 6
"""In one figure, shared among the data sets of a sweep."""


class Drawn(NamedTuple):
    """The lines of a figure: their colours by label, and a note if some were left out."""

    colours: dict[str, int]
    notes: list[str]


def rows_per_band(bands: int) -> int:
    """The most rows that each band of a table may have, where a sweep can make any number of bands."""
    return max(1, min(MOST_ROWS, _MOST_ROWS_IN_ALL // max(1, bands)))


def rows_left_out(contest: Contest, most: int = MOST_ROWS) -> list[str]:
    """A note for a table that shows only the contest's `shortlist`, unless that is every finished line."""
    count = sum(bool(line.cell.records) for line in contest.lines)
    return [f"{most} of {count:,} rows are shown: the baseline, then the best on validation."] * (most < count)


def spread(items: Sequence[Item], most: int, noun: str) -> tuple[list[Item], list[str]]:
    """At most so many, evenly spaced from the first to the last, and a note if some were left out."""
    if len(items) <= most:
        return list(items), []
    places = [round(turn * (len(items) - 1) / max(1, most - 1)) for turn in range(most)]
    return [items[place] for place in places], [f"{most} of {len(items):,} {noun} are shown."]


def lines_to_draw(comparison: Comparison, without: Collection[str]) -> Drawn:
    """The lines of a figure, each of which joins the cells that differ only in `without`.

    A series has one colour in every figure. If it has several lines, its best on validation has that colour, and the
    others have colours that belong to no series. Where those run out, the series take turns, each with its best first.
    Within a turn the baseline comes first, then the lines with most points, and then the best on validation.
    """
    lines = grouped(
        (cell for cell in comparison.cells if cell.records), lambda cell: comparison.describe(cell, without)
    )
    ranks = {}
    for series, labels in grouped(lines, lambda label: lines[label][0].series).items():
        merits = {label: _merit(comparison, lines[label]) for label in labels}
        for turn, label in enumerate(sorted(labels, key=lambda label: -merits[label])):
            ranks[label] = turn, series not in comparison.baseline_series, -len(lines[label]), -merits[label]
    own = comparison.sweep_series if len(comparison.sweep_series) <= len(COLOURS) else []
    colours = {label: own.index(lines[label][0].series) for label in lines if own and ranks[label][0] == 0}
    spare = range(len(own), len(COLOURS))
    others = set(sorted(lines.keys() - colours.keys(), key=lambda label: (ranks[label], label))[: len(spare)])
    colours |= dict(zip((label for label in lines if label in others), spare, strict=False))
    if len(colours) == len(lines):
        return Drawn(colours, [])
    return Drawn(colours, [f"{len(colours)} of {len(lines):,} lines are shown, the best on validation first."])


def _merit(comparison: Comparison, cells: list[CellResult]) -> float:
    scores = [score for cell in cells for score in cell.values(f"val_{comparison.data.headline}").values()]
    return comparison.gain(sum(scores) / len(scores)) if scores else -math.inf
