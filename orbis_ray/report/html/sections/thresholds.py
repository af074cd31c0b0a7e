"""The thresholds that the rows with `+thresholds` were given."""

import math

from orbis_ray.report.blocks import Band, Block, Row, Table, Value
from orbis_ray.results import words
from orbis_ray.results.comparison import Comparison


def fitted_thresholds(comparison: Comparison) -> list[Block]:
    """A table with a row for each such cell, seed and bias value."""
    rows = []
    for cell in comparison.cells:
        for row in cell.finished_rows:
            if row.has_thresholds:
                thresholds = cell.records[row.seed].notes["thresholds"]
                for value, threshold in zip(cell.data.bias_values, thresholds, strict=True):
                    labels = (comparison.describe(cell), str(row.seed), words.one_line(value))
                    rows.append(Row(labels, [Value(threshold_text(threshold))]))
    if not rows:
        return []
    second = words.one_line(comparison.data.classes[1])
    note = f"An input is called {second} if the probability of that class is above its bias value's threshold."
    table = Table(
        f"Thresholds on {comparison.title}", ["row", "seed", "bias value"], ["threshold"], [Band("", rows)], [note]
    )
    return [table.shortened("the stored records")]


def threshold_text(threshold: float) -> str:
    """A threshold with three digits of its distance from 0 or 1, near which a confident model's probabilities lie."""
    distance = min(threshold, 1 - threshold)
    decimals = 2 - math.floor(math.log10(distance)) if distance > 0 else 0
    return f"{threshold:.{max(4, decimals)}f}"
