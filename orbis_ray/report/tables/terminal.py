"""Tables for the terminal. Every text is a `Text`, since rich reads markup in a plain string."""

import sys
import textwrap
from dataclasses import dataclass, replace

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, JustifyMethod, RenderableType, RenderResult
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from orbis_ray.report.blocks import MOST_ROWS, Band, Routine, Row, Table, Value
from orbis_ray.report.conclusions import component_sentences
from orbis_ray.report.cue_sentences import cue_sentences
from orbis_ray.report.tables.ablation import combinations_table
from orbis_ray.report.tables.cells import difference_value, results_table
from orbis_ray.report.tables.shortcuts import broken_tables
from orbis_ray.report.tables.slices import slice_tables
from orbis_ray.report.tables.summary import summary_tables
from orbis_ray.report.tables.tuning import ON_EDGE, OUTSPENT, mark_notes
from orbis_ray.results.ablation import AblationResults
from orbis_ray.results.comparison import dataset_prefix
from orbis_ray.results.rows import Results
from orbis_ray.results.slices import Slices
from orbis_ray.results.summary import Summary, summarise
from orbis_ray.results.tuning import line_tunings
from orbis_ray.results.words import MEAN_OVER_RHO, data_name, one_line

_WIDTH_IN_A_FILE = 120
_GAP = 2
_ABOVE_A_CHECK = 9
_STYLES = {"better": "green", "worse": "red", "same": "blue", "failed": "bold red", "quiet": "dim"}


def print_table(results: Results, has_oracle: bool = False, slices: Slices | None = None) -> None:
    """Print the sweep's answer, and then any slices of it."""
    summary = summarise(results)
    by_column = map(_Printed, slice_tables(summary, slices) if slices else [])
    Console(width=None if sys.stdout.isatty() else _WIDTH_IN_A_FILE).print(table(summary, has_oracle), *by_column)


def table(summary: Summary, has_oracle: bool = False) -> RenderableType:
    """The sweep's scores, and then what the test for shortcuts found, which says how to read them."""
    sentences = [Text(one_line(sentence)) for sentence in cue_sentences(summary)]
    if not sentences:
        return _scores(summary, has_oracle)
    broken = (_Printed(each.shortened("summary.md")) for each in broken_tables(summary))
    return Group(_scores(summary, has_oracle), *broken, Text(), *sentences)


def _scores(summary: Summary, has_oracle: bool) -> RenderableType:
    """The tables that answer the sweep, cut to what a screen holds, and what an ablation found.

    With `has_oracle` they are the tables of all cells, which alone have that figure.
    """
    if has_oracle or not (summary.ablations or summary.is_tuned):
        tables = [results_table(each, True, has_oracle).shortened("table.md") for each in summary.comparisons]
        return Group(*map(_Printed, tables), *_mean_lines(summary), *_tuning_doubts(summary))
    if not summary.ablations:
        return Group(*(_Printed(each.shortened("summary.md")) for each in summary_tables(summary)))
    others = summary_tables(_beside_ablation(summary))
    tables = [replace(each, caption=each.caption[:1]).shortened("summary.md") for each in others]
    return Group(*map(_Printed, tables), *map(_ablation, summary.ablations))


def _ablation(ablation: AblationResults) -> RenderableType:
    """An ablation's table of combinations, and a sentence for each component."""
    combinations = combinations_table(ablation, is_narrow=True).shortened("ablation.md")
    sentences = component_sentences(ablation)[:MOST_ROWS]
    return Group(_Printed(combinations), Text(), *(Text(one_line(sentence)) for sentence in sentences))


def _beside_ablation(summary: Summary) -> Summary:
    """The summary of the lines that are no rows of an ablation, with their baselines."""
    ablated = {line.cell.position for ablation in summary.ablations for line in ablation.lines}
    others = [line for line in summary.lines if line.cell.position not in ablated]
    shown = {*others, *(line.baseline for line in others)}
    # The best line may not be among them, so none is bold.
    return replace(summary, lines=[replace(line, is_best=False) for line in summary.lines if line in shown])


def _tuning_doubts(summary: Summary) -> list[RenderableType]:
    """What the summary's marks say, to follow the tables of cells, which have no marks."""
    tunings = line_tunings(summary)
    named = [(f"{line.name} on {data_name(line.cell.data)}", line.cell) for line in summary.lines]
    notes = mark_notes([(name, tunings[cell]) for name, cell in named], tunings)
    return [Text(one_line(note.lstrip(f"{ON_EDGE}{OUTSPENT} ")), "dim") for note in notes]


def _mean_lines(summary: Summary) -> list[RenderableType]:
    """The means over ρ as a small table, to follow the tables of cells, which have none."""
    seeds = max((len(line.cell.rows) for line in summary.lines), default=0)
    rows = {
        (line.comparison, line.name): Row(
            (dataset_prefix(line.comparison, summary.comparisons) + line.name,),
            [difference_value(line.comparison, line.mean_over_rho, True, seeds)],
        )
        for line in summary.lines
        if line.mean_over_rho and line.mean_over_rho.interval
    }
    if not rows:
        return []
    title = f"Difference from {one_line(summary.results.plan.baseline or '')}, {MEAN_OVER_RHO}"
    return [_Printed(Table(title, ["row"], ["Δ [95%]"], [Band("", list(rows.values()))]).shortened("summary.md"))]


@dataclass(frozen=True)
class _Printed:
    table: Table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from (Text(), Text(one_line(self.table.title), "bold"))
        for heading, rows in self.table.bands:
            with_verdicts = _with_verdicts(rows)
            runs = [self._columns_that_fit(each, options.max_width) for each in (rows, with_verdicts)]
            has_room = len(runs[1]) == len(runs[0])
            for places in runs[1] if has_room else runs[0]:
                yield Text(f"\n{heading}" if heading else "", "italic")
                yield self._grid(with_verdicts if has_room else rows, places)
        caption = [*self.table.caption, *(note for note in self.table.notes if not isinstance(note, Routine))]
        if caption:
            yield from (Text(), *(Text(one_line(line), "dim") for line in caption))

    @property
    def _label_headers(self) -> list[str]:
        """The headers of the label columns. Above a check mark, which is narrow, a long one takes several lines."""
        headers = list(map(one_line, self.table.label_headers))
        if not self.table.has_checks:
            return headers
        return [textwrap.fill(text, _ABOVE_A_CHECK, break_long_words=False) for text in headers]

    def _columns_that_fit(self, rows: list[Row], width: int) -> list[list[int]]:
        """The value columns in runs that each fit the width beside the labels, so that none is squeezed."""
        headers, labels = self._label_headers + self.table.flat_headers, len(self.table.label_headers)
        lines = [headers, *([*row.labels, *(value.text + value.suffix for value in row.values)] for row in rows)]
        widths = [
            max(cell_len(part) for text in column for part in text.split("\n")) + _GAP
            for column in zip(*lines, strict=True)
        ]
        room, values = width + _GAP - sum(widths[:labels]), widths[labels:]
        parts: list[list[int]] = [[]]
        for place, needed in enumerate(values):
            if parts[-1] and sum(values[p] for p in parts[-1]) + needed > max(room, width // 2):
                parts.append([])
            parts[-1].append(place)
        return parts

    def _grid(self, rows: list[Row], places: list[int]) -> Grid:
        justify: JustifyMethod = "center" if self.table.has_checks else "left"
        columns = [Column(Text(text), justify=justify, overflow="fold") for text in self._label_headers]
        columns += [Column(Text(one_line(self.table.flat_headers[p])), justify="right", no_wrap=True) for p in places]
        grid = Grid(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, _GAP - 1, 0, 0))
        for labels, values in rows:
            grid.add_row(*map(Text, labels), *(_styled(values[p]) for p in places))
        return grid


def _with_verdicts(rows: list[Row]) -> list[Row]:
    """The rows with each difference's verdict after it, padded so that the figures of a column line up."""
    longest = max((len(value.verdict) for row in rows for value in row.values), default=0)

    def spelt(value: Value) -> Value:
        return value._replace(text=f"{value.text} {value.verdict:>{longest}}") if value.verdict else value

    return [Row(labels, list(map(spelt, values))) for labels, values in rows]


def _styled(value: Value) -> Text:
    return Text(value.text + value.suffix, "bold" if value.bold else _STYLES.get(value.tone, ""))
