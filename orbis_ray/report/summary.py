"""Tuned against tuned: each variant, method and condition at the settings that did best on validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orbis_ray.report import words
from orbis_ray.report.cells import CellResult, grouped
from orbis_ray.report.comparison import Comparison, comparisons
from orbis_ray.report.pairing import baselines
from orbis_ray.report.results import Results
from orbis_ray.report.statistics import Estimate, paired_difference
from orbis_ray.store.plans import Plan

_NO_SCORE = "no validation score chooses checkpoints"
_TRAINED_ON_VALIDATION = "the method trains on the validation set"


@dataclass(eq=False)
class SummaryLine:
    """One variant, method and condition on one data set and ρ, at one cell of the tuned axes."""

    comparison: Comparison
    cell: CellResult
    settings: dict[str, Any]
    """The tuned and searched settings that the cell uses, by dotted name."""
    candidates: list[CellResult]
    """The cells that differ from this one in tuned settings only, and this one."""
    criterion: str | None
    """The validation metric that ranks them, as in `val_unbiased`. None if nothing may."""
    baseline: SummaryLine | None = None
    difference: Estimate | None = None
    """From the baseline, in the headline metric on test."""
    is_best: bool = False
    """Whether it is the best of its column on test, or cannot be told from it."""

    @property
    def why_unranked(self) -> str:
        """Why validation cannot rank this line. Empty if it can."""
        return "" if self.criterion else _TRAINED_ON_VALIDATION if self.cell.planned.fits_on_validation else _NO_SCORE

    @property
    def is_listed(self) -> bool:
        """Whether nothing could choose among the candidates, so that each of them has a line."""
        return not self.criterion and len(self.candidates) > 1

    @property
    def name(self) -> str:
        """As in "lff, model = cnn": what tells it from the other lines of its column."""
        return self.comparison.describe(self.cell, ["rho", *(() if self.is_listed else self.comparison.tuned)])


@dataclass(eq=False)
class Contest:
    """The lines that share a data set, ρ and test set, and the one among them that does best on validation."""

    lines: list[SummaryLine]
    leader: SummaryLine | None = None
    criterion: str | None = None
    """The validation metric that the leader is best in."""
    why_no_leader: str = ""


@dataclass(frozen=True)
class Summary:
    """A sweep as a paper reports it. Test data has chosen none of its cells and none of its leaders."""

    results: Results
    comparisons: list[Comparison]
    lines: list[SummaryLine]
    """In the order of the sweep file."""
    contests: list[Contest]

    @property
    def leaders(self) -> list[SummaryLine]:
        """At most one line for each data set and ρ."""
        return [contest.leader for contest in self.contests if contest.leader]

    @property
    def is_tuned(self) -> bool:
        """Whether some line has several cells to choose from, so that this says more than the table of all cells."""
        return any(len(line.candidates) > 1 for line in self.lines)


def summarise(results: Results) -> Summary:
    """Choose each line's cell and each column's leader on validation, and then compare them on test."""
    compared = comparisons(results)
    lines = [line for comparison in compared for line in _lines(comparison)]
    lines.sort(key=lambda line: line.candidates[0].position)
    _pair_with_baselines(results.plan, lines)
    columns = grouped(lines, lambda line: (line.cell.test_set, line.cell.planned.rho))
    contests = [_contest(same) for same in columns.values()]
    _mark_best(contests)
    return Summary(results, compared, lines, contests)


def _lines(comparison: Comparison) -> list[SummaryLine]:
    lines = []
    for cells in grouped(comparison.cells, lambda cell: comparison.describe(cell, comparison.tuned)).values():
        criterion = _criterion(cells)
        # A setting at which some seeds diverged must not win on the seeds that are left.
        shown = [max(cells, key=lambda cell: (len(cell.records), _merit(cell, criterion)))] if criterion else cells
        for cell in shown:
            tuned = {axis: cell.setting(axis) for axis in comparison.tuned if comparison.uses(cell, axis)}
            lines.append(SummaryLine(comparison, cell, tuned | cell.rows[0].searched, cells, criterion))
    return lines


def _criterion(cells: list[CellResult]) -> str | None:
    criterion = cells[0].planned.objective or cells[0].rule
    if any(cell.planned.fits_on_validation or (cell.records and not cell.values(criterion)) for cell in cells):
        return None
    return None if criterion == "last" else criterion


def _merit(cell: CellResult, criterion: str) -> float:
    """The mean over seeds, turned so that more is better."""
    found = cell.estimate(criterion)
    if found is None:
        return float("-inf")
    return -found.mean if criterion.removeprefix("val_") in cell.data.lower_is_better else found.mean


def _pair_with_baselines(plan: Plan, lines: list[SummaryLine]) -> None:
    """A line meets the baseline at the baseline's own best settings, or at the same ones if none could be chosen."""
    if plan.baseline is None:
        return
    own = {line.cell: line for line in lines}
    by_label = {
        (line.comparison, line.comparison.describe(cell)): line
        for line in lines
        for cell in ([line.cell] if line.is_listed else line.candidates)
    }
    tuned = {axis for line in lines for axis in line.comparison.tuned}
    chosen = [line.cell for line in lines if not line.is_listed]
    unswept = baselines(chosen, plan.baseline, [axis for axis in plan.axes if axis not in tuned])
    for line in lines:
        if paired := line.cell.baseline:
            line.baseline = by_label.get((line.comparison, line.comparison.describe(paired)))
        elif line.cell in unswept:  # the two have grids of their own
            line.baseline = own[unswept[line.cell]]
        if line.baseline:
            line.difference = _difference(line, line.baseline)


def _difference(line: SummaryLine, other: SummaryLine) -> Estimate | None:
    return paired_difference(line.cell.values(line.cell.headline), other.cell.values(other.cell.headline))


def _contest(lines: list[SummaryLine]) -> Contest:
    finished = [line for line in lines if line.cell.records]
    ranked = [line for line in finished if line.criterion]
    if not finished:
        return Contest(lines, why_no_leader="no row has finished")
    if len(ranked) < min(2, len(finished)):
        line = next(line for line in finished if not line.criterion)
        if line.cell.planned.fits_on_validation:
            return Contest(lines, why_no_leader=f"{line.cell.planned.method} trains on the validation set")
        return Contest(lines, why_no_leader=_NO_SCORE)
    if (criterion := _shared_criterion(ranked)) is None:
        return Contest(lines, why_no_leader="the rows have no validation score in common")
    leader = max(ranked, key=lambda line: (len(line.cell.records), _merit(line.cell, criterion)))
    return Contest(lines, leader, criterion)


def _shared_criterion(lines: Sequence[SummaryLine]) -> str | None:
    """The first of the lines' own that measures all of them alike, which groups from different finders do not."""
    has_one_finder = len({line.cell.planned.finder for line in lines}) == 1
    for criterion in dict.fromkeys(line.criterion or "" for line in lines):
        if all(line.cell.values(criterion) for line in lines) and (has_one_finder or criterion != "val_inferred"):
            return criterion
    return None


def _mark_best(contests: list[Contest]) -> None:
    """A line is unmarked only if it is shown to be worse than another. The leader is what all are measured against,
    since the best on test would be flattered by having been picked there."""
    for contest in contests:
        if not (leader := contest.leader):
            continue
        gaps = {line: gap for line in contest.lines if line is not leader and (gap := _difference(line, leader))}
        if not any(gap.interval for gap in gaps.values()):
            continue
        for line, gap in gaps.items():
            line.is_best = line.comparison.gain(gap.sign) >= 0
        leader.is_best = all(leader.comparison.gain(gap.sign) <= 0 for gap in gaps.values())


def leader_sentence(contest: Contest) -> str:
    """Which line leads on validation and which the test set cannot tell from it, or why none leads."""
    leader, where = contest.leader, words.data_name(contest.lines[0].cell.data)
    if leader is None:
        return f"On {where}, no leader is named: {contest.why_no_leader}."
    others = [line for line in contest.lines if line is not leader and line.cell.records]
    on_test = leader.cell.estimate(leader.cell.headline)
    start = f"On {where}, “{leader.name}” leads on validation"
    start += f" and scores {words.percent(on_test.mean)} on test" if on_test else ""
    best = words.listed([f"“{line.name}”" for line in others if line.is_best], 4, "or")
    if not leader.is_best:
        return f"{start}, where another row is clearly better." if best else f"{start}."
    return f"{start}, where it cannot be told from {best}." if best else f"{start}, clearly ahead of every other row."
