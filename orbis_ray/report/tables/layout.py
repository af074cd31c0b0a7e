"""Laying quantities out over the cells of a comparison, one row to a combination of settings."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from orbis_ray.evaluation.bounds import score_of
from orbis_ray.report.blocks import Band, Row, Table, Value
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult, grouped
from orbis_ray.results.comparison import Comparison

_MOST_RHO_COLUMNS = 6
_MARKS = "†‡§¶"


class Reading(NamedTuple):
    """A cell under one inference rule; the main rule is ""."""

    cell: CellResult
    rule: str

    @property
    def need(self) -> str:
        """What the rule needs from the test set."""
        return self.cell.planned.rules.get(self.rule, "")

    def column(self, metric: str) -> str:
        """The column of `results.csv` that holds `metric` under this rule."""
        return f"{metric}.{self.rule}" if self.rule else metric


class Quantity(NamedTuple):
    """One kind of figure that a table gives for every cell."""

    header: str
    """Its name as a column, when the table has one ρ."""
    heading: str
    """Its name as a band, when the values of ρ are the columns."""
    value: Callable[[Reading], Value]


class Layout:
    """A table's shape: a column for each ρ and a band for each quantity or, with one ρ, a column for each quantity."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        planned = [cell.planned for cell in comparison.cells]
        self.rhos = sorted({cell.rho for cell in planned}, key=lambda rho: rho or 0)
        self.has_rho_columns = 1 < len(self.rhos) <= _MOST_RHO_COLUMNS
        self._settings = comparison.names + [
            axis for axis in comparison.axes if axis != "rho" or not self.has_rho_columns
        ]
        self.readings = [Reading(cell, rule) for cell in comparison.cells for rule in cell.inference_rules]
        needs = dict.fromkeys(reading.need for reading in self.readings if reading.need)
        self._marks = {need: _MARKS[i % len(_MARKS)] * (1 + i // len(_MARKS)) for i, need in enumerate(needs)}
        self._further: dict[str, Callable[[Reading], str]] = {}
        if any(reading.rule or reading.need for reading in self.readings):
            self._further["inference"] = self._rule_name
        if len({tuple(cell.bias_labels) for cell in planned}) > 1:
            self._further["bias labels"] = lambda reading: ", ".join(reading.cell.planned.bias_labels) or "none"
        if len({score_of(cell.rule) for cell in comparison.cells}) > 1 and "select" not in self._settings:
            self._further["select"] = lambda reading: score_of(reading.cell.rule)
        self.headers = [*map(words.setting_name, self._settings), *self._further]
        self.footnotes = [f"{mark} Uses {need}." for need, mark in self._marks.items()]
        """What the marked inference rules need from the test set."""

    def labels(self, reading: Reading) -> tuple[str, ...]:
        """What stands under `headers` for this reading."""
        further = (text(reading) for text in self._further.values())
        return (*self.comparison.labels(reading.cell, self._settings), *further)

    def band_heading(self, cell: CellResult) -> str:
        """The heading of the cell's band, in a table that has columns of its own and so a band for each ρ."""
        return words.setting("rho", cell.planned.rho) if self.has_rho_columns and cell.planned.rho is not None else ""

    def table(self, title: str, quantities: Sequence[Quantity], notes: Sequence[str]) -> Table:
        """A table of these quantities for every reading."""
        lines = grouped(self.readings, self.labels)
        if self.has_rho_columns:
            columns = [words.setting("rho", rho) for rho in self.rhos]
            bands = [self._band(quantity, lines) for quantity in quantities]
        else:
            columns = [quantity.header for quantity in quantities]
            bands = [Band("", [Row(line, [q.value(same[0]) for q in quantities]) for line, same in lines.items()])]
        return Table(title, self.headers, columns, [band for band in bands if band.rows], [*notes, *self.footnotes])

    def _band(self, quantity: Quantity, lines: dict[tuple[str, ...], list[Reading]]) -> Band:
        rows = []
        for labels, readings in lines.items():
            by_rho = {reading.cell.planned.rho: quantity.value(reading) for reading in readings}
            if any(value.text for value in by_rho.values()):
                rows.append(Row(labels, [by_rho.get(rho, Value("")) for rho in self.rhos]))
        return Band(quantity.heading, rows)

    def _rule_name(self, reading: Reading) -> str:
        return words.one_line(reading.rule or "main") + self._marks.get(reading.need, "")
