"""The answer to `report --by`, as tables and as the rows of `slices.csv`."""

from typing import Any

from orbis_ray.report.blocks import Band, Row, Table, Value
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.slices import Slice, Slices
from orbis_ray.results.summary import Summary


def slice_tables(summary: Summary, found: Slices) -> list[Table]:
    """For each test set, a table with a row for each value of the column and a column for each line."""
    column, tables = words.one_line(found.column), []
    note = "Averaged over seeds. The 95% intervals cover the sampling of the test inputs, each slice by itself."
    for contest in summary.contests:
        own = [each for each in found.slices if each.line in contest.lines]
        rows = [
            Row((words.clipped(words.one_line(value), 40), f"{same[0].size:,}"), list(map(_value, same)))
            for value, same in grouped(own, lambda each: each.value).items()
        ]
        headers = [line.name for line in dict.fromkeys(each.line for each in own)]
        title = f"Test accuracy (%) on {contest.title}, by {column}"
        if rows:
            tables.append(Table(title, [column, "n"], headers, [Band("", rows)], [note]))
    return tables


def _value(found: Slice) -> Value:
    return Value(f"{words.percent(found.accuracy)} [{words.percent(found.low)}, {words.percent(found.high)}]")


def slice_rows(found: Slices) -> tuple[list[str], list[list[Any]]]:
    """The columns and rows of `slices.csv`. Figures are fractions."""
    rows = []
    for line, *figures in found.slices:
        planned = line.cell.planned
        rows.append([line.name, planned.variant or None, planned.method, planned.dataset, found.column, *figures])
    return ["line", "variant", "method", "dataset", "column", "value", "n", "accuracy", "low", "high"], rows
