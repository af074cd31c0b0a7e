"""What choosing the checkpoint on the test set would have added."""

from statistics import median_low

from orbis_ray.report.blocks import Block, Folded, Value
from orbis_ray.report.tables.cells import absent
from orbis_ray.report.tables.layout import Layout, Quantity, Reading
from orbis_ray.results import words
from orbis_ray.results.comparison import Comparison
from orbis_ray.results.statistics import estimate


def oracle_gap(comparison: Comparison) -> list[Block]:
    """A table of each cell's distance from its best checkpoint on test."""
    if not any(cell.records for cell in comparison.cells):
        return []
    quantities = [
        Quantity("oracle − selected", "Oracle − selected, in points, mean ± sd", _gap),
        Quantity("median step: selected / oracle", "Median step: selected / oracle", _steps),
    ]
    note = (
        "Most published tables report the oracle, the checkpoint that is best on test. The gap is how much that "
        "flatters a row; a large one means that the row peaks at a step that its selection rule does not find."
    )
    title = f"Gap to the test oracle on {comparison.title}"
    table = Layout(comparison).table("", quantities, [note])
    return [Folded(title, [table.shortened("results.csv")])]


def _gap(reading: Reading) -> Value:
    cell, metric = reading.cell, reading.column(reading.cell.headline)
    selected = cell.values(metric)
    gap = estimate(best - selected[seed] for seed, best in cell.values(f"oracle_{metric}").items() if seed in selected)
    return Value(words.mean_and_sd(gap)) if gap else absent(cell)


def _steps(reading: Reading) -> Value:
    records = reading.cell.records.values()
    if not records:
        return absent(reading.cell)
    return Value(f"{median_low(r.step for r in records):,} / {median_low(r.oracle_step for r in records):,}")
