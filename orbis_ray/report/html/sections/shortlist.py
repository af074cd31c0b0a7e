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

    If there are more lines than colours, the series take turns, each with its best on validation first. Within a turn
    the baseline comes first, then the lines with most points, and then the best on validation.
    """
    lines = grouped(
        (cell for cell in comparison.cells if cell.records), lambda cell: comparison.describe(cell, without)
    )
    by_series = grouped(lines, lambda label: lines[label][0].series)
    if len(lines) == len(by_series) and len(comparison.series) <= len(COLOURS):
        return Drawn({label: comparison.series.index(cells[0].series) for label, cells in lines.items()}, [])
    if len(lines) <= len(COLOURS):
        return Drawn({label: colour for colour, label in enumerate(lines)}, [])
    ranks = {}
    for series, labels in by_series.items():
        merits = {label: _merit(comparison, lines[label]) for label in labels}
        for turn, label in enumerate(sorted(labels, key=lambda label: -merits[label])):
            ranks[label] = turn, series not in comparison.baseline_series, -len(lines[label]), -merits[label]
    kept = set(sorted(ranks, key=ranks.__getitem__)[: len(COLOURS)])
    note = f"{len(kept)} of {len(lines):,} lines are shown, the best on validation first."
    return Drawn({label: colour for colour, label in enumerate(label for label in lines if label in kept)}, [note])


def _merit(comparison: Comparison, cells: list[CellResult]) -> float:
    scores = [score for cell in cells for score in cell.values(f"val_{comparison.data.headline}").values()]
    return comparison.gain(sum(scores) / len(scores)) if scores else -math.inf
