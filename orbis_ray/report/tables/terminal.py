"""Tables for the terminal. Every text is a `Text`, since rich reads markup in a plain string."""

import sys
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from orbis_ray.report.blocks import Row, Table, Value
from orbis_ray.report.tables.summary import leading_tables
from orbis_ray.results.rows import Results
from orbis_ray.results.summary import Summary, summarise
from orbis_ray.results.words import one_line

_WIDTH_IN_A_FILE = 120
_GAP = 2
_STYLES = {"better": "green", "worse": "red", "failed": "bold red", "quiet": "dim"}


def print_table(results: Results) -> None:
    """Print the sweep's leading tables."""
    Console(width=None if sys.stdout.isatty() else _WIDTH_IN_A_FILE).print(table(summarise(results)))


def table(summary: Summary) -> RenderableType:
    """The leading tables, cut to what a screen holds."""
    complete = "summary.md" if summary.is_tuned else "table.md"
    return Group(*(_Printed(each.shortened(complete)) for each in leading_tables(summary)))


@dataclass(frozen=True)
class _Printed:
    table: Table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from (Text(), Text(one_line(self.table.title), "bold"))
        for heading, rows in self.table.bands:
            for places in self._columns_that_fit(rows, options.max_width):
                yield Text(f"\n{heading}" if heading else "", "italic")
                yield self._grid(rows, places)
        if self.table.notes:
            yield from (Text(), Text(one_line(" ".join(self.table.notes)), "dim"))

    def _columns_that_fit(self, rows: list[Row], width: int) -> list[list[int]]:
        """The value columns in runs that each fit the width beside the labels, so that none is squeezed."""
        headers, labels = self.table.label_headers + self.table.flat_headers, len(self.table.label_headers)
        lines = [headers, *([*row.labels, *(value.text for value in row.values)] for row in rows)]
        widths = [max(map(cell_len, column)) + _GAP for column in zip(*lines, strict=True)]
        room, values = width + _GAP - sum(widths[:labels]), widths[labels:]
        parts: list[list[int]] = [[]]
        for place, needed in enumerate(values):
            if parts[-1] and sum(values[p] for p in parts[-1]) + needed > max(room, width // 2):
                parts.append([])
            parts[-1].append(place)
        return parts

    def _grid(self, rows: list[Row], places: list[int]) -> Grid:
        columns = [Column(Text(one_line(header)), overflow="fold") for header in self.table.label_headers]
        columns += [Column(Text(one_line(self.table.flat_headers[p])), justify="right", no_wrap=True) for p in places]
        grid = Grid(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, _GAP - 1, 0, 0))
        for labels, values in rows:
            grid.add_row(*map(Text, labels), *(_styled(values[p]) for p in places))
        return grid


def _styled(value: Value) -> Text:
    return Text(value.text, "bold" if value.bold else _STYLES.get(value.tone, ""))
