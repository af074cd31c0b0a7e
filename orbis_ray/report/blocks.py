"""What views are made of: tables, figures and galleries as plain text and numbers, with no markup."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal, NamedTuple

from orbis_ray.report.charts import Chart, Line, LineChart
from orbis_ray.shortcuts.previews import Excerpt, Thumbnail
from orbis_ray.store.entries import Entry

MOST_ROWS = 60
"""In a band of a table on a screen. Files have every row."""
Tone = Literal["", "better", "worse", "same", "unclear", "failed", "quiet"]


class Routine(str):
    """A note that says how figures are made, and warns of nothing. The terminal has a short caption in its place."""


class Span(NamedTuple):
    """A mean with its interval, and the place of 0, as shares of a cell's width."""

    low: float
    mean: float
    high: float
    zero: float


class Value(NamedTuple):
    """One figure of a table, as text, with hints on how to show it."""

    text: str
    tone: Tone = ""
    shade: float | None = None
    """How strongly a page tints the cell, from 0 to 1."""
    span: Span | None = None
    """What a page draws in the cell."""
    bold: bool = False
    verdict: str = ""
    """The verdict on a difference, which the terminal writes after it."""
    marks: str = ""
    """Signs that refer to the table's notes. They follow the text, and are never bold."""

    @property
    def suffix(self) -> str:
        """What is written after the text."""
        return f" {self.marks}" if self.marks else ""


class Row(NamedTuple):
    """One line of a table: the words that name it, then its figures."""

    labels: tuple[str, ...]
    values: list[Value]


class Band(NamedTuple):
    """The rows of a table that stand under one subheading."""

    heading: str
    """Its subheading, which is empty in a table of one band."""
    rows: list[Row]


@dataclass(frozen=True)
class Table:
    """A titled table with its notes, which the page, the terminal, Markdown and LaTeX each draw."""

    title: str
    label_headers: list[str]
    value_headers: list[str]
    bands: list[Band]
    notes: Sequence[str] = ()
    spanning_headers: Sequence[tuple[str, int]] = ()
    """Headers above the value headers, each with the number of columns that it spans."""
    label: str = ""
    """The end of its label in LaTeX."""
    caption: Sequence[str] = ()
    """The lines that the terminal prints in place of the routine notes."""
    has_checks: bool = False
    """Whether its labels are check marks, which stand in the middle of their columns."""

    @property
    def flat_headers(self) -> list[str]:
        """The value headers, each with the header that spans it, for views that have one line of headers."""
        above = [text for text, columns in self.spanning_headers for _ in range(columns)]
        return [", ".join(filter(None, pair)) for pair in zip_longest(above, self.value_headers)]

    def beside(self, other: "Table", header: str) -> "Table":
        """The table with the one column of `other`, whose rows are among these, added under `header`."""
        added = {row.labels: row.values for band in other.bands for row in band.rows}
        bands = [
            Band(heading, [Row(labels, values + added.get(labels, [Value("")])) for labels, values in rows])
            for heading, rows in self.bands
        ]
        notes = [*self.notes[:1], *other.notes, *self.notes[1:]]
        return replace(self, value_headers=[*self.value_headers, header], bands=bands, notes=notes)

    def shortened(self, complete: str, most_rows: int = MOST_ROWS) -> "Table":
        """The table with at most so many rows in each band. `complete` is the file that has them all."""
        count = max((len(band.rows) for band in self.bands), default=0)
        if count <= most_rows:
            return self
        return replace(
            self,
            bands=[Band(heading, rows[:most_rows]) for heading, rows in self.bands],
            notes=[f"The first {most_rows} of {count:,} rows; see {complete} for the rest.", *self.notes],
        )


def text_table(title: str, headers: list[str], rows: Sequence[tuple[str, ...]], notes: Sequence[str] = ()) -> Table:
    """A table with words in every column."""
    return Table(title, headers, [], [Band("", [Row(row, []) for row in rows])], notes)


@dataclass(frozen=True)
class Figure:
    """Charts that share a title, a legend and notes."""

    title: str
    charts: Sequence[Chart]
    notes: Sequence[str] = ()

    @property
    def legend(self) -> list[Line]:
        """Each labelled line of the charts, once."""
        lines = [line for chart in self.charts if isinstance(chart, LineChart) for line in chart.lines]
        return list({(line.label, line.colour): line for line in lines if line.label}.values())


@dataclass(frozen=True, eq=False)
class Gallery:
    """Inputs in a grid, with a row for each class and a strip of them under each header."""

    title: str
    entry: Entry
    headers: list[str]
    rows: Sequence[tuple[str, Sequence[Sequence[Thumbnail | Excerpt]]]]
    """A class, and its inputs under each header."""
    note: str
    sheet: str = ""
    """The name of a PNG file that also shows it, unless an earlier gallery took that name."""

    @property
    def thumbnails(self) -> list[Thumbnail]:
        """All its pictures."""
        return [item for _, strips in self.rows for strip in strips for item in strip if isinstance(item, Thumbnail)]


@dataclass(frozen=True)
class Conclusions:
    """The conclusions of a section, which a page sets apart."""

    sentences: list[str]


@dataclass(frozen=True)
class Command:
    """Shell commands for the reader to copy."""

    text: str


@dataclass(frozen=True)
class Folded:
    """Blocks that stay closed until the reader asks for them."""

    summary: str
    blocks: list["Block"]


Block = str | Table | Figure | Gallery | Conclusions | Command | Folded
"""A string is a paragraph."""


class Section(NamedTuple):
    """A part of a page, with a link of its own. One without blocks is left out."""

    anchor: str
    title: str
    blocks: list[Block]


def unfolded(blocks: Sequence[Block]) -> list[Block]:
    """The blocks, with those inside each folded one in its place."""
    return [inner for block in blocks for inner in (unfolded(block.blocks) if isinstance(block, Folded) else [block])]
