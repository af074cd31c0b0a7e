"""Tuned against tuned: each variant, method and condition at the settings that did best on validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from orbis_ray.evaluation.bounds import bounds_of, score_of
from orbis_ray.evaluation.verdicts import Difference, Sample, judge, judge_contrasts, less, mean_of
from orbis_ray.results import words
from orbis_ray.results.ablation import AblationResults, ablation_results
from orbis_ray.results.cells import CellResult, before_any_look, grouped
from orbis_ray.results.comparison import Comparison, comparisons
from orbis_ray.results.pairing import baselines
from orbis_ray.results.ranking import ranked
from orbis_ray.results.rows import Results
from orbis_ray.results.shortcuts import SwappedScores, leaves_out
from orbis_ray.results.statistics import Estimate, estimate

_ROUNDING = 1e-12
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
    """The cells that validation chooses among. They differ in tuned settings only, and include this line's."""
    criterion: str | None
    """The validation metric that ranks the candidates, as in `val_unbiased`. None if nothing may."""
    baseline: SummaryLine | None = None
    difference: Difference | None = None
    """The line's difference from the baseline, in the headline metric on test."""
    mean_over_rho: Difference | None = None
    """The mean of that difference over the line's data set at every ρ, if it has several."""
    from_best: tuple[SummaryLine, Difference] | None = None
    """The best line of its column on test, and its difference from that."""
    is_best: bool = False
    """Whether the line is the best of its column on test, or cannot be told from it."""
    is_untested: bool = False
    """Whether the line shares under two seeds with the best, so that the two could not be compared."""
    broken: Sample | None = None
    """The line's test score with the data's shortcuts broken, if it has any."""
    broken_difference: Difference | None = None

    @property
    def chosen(self) -> dict[str, Any]:
        """The settings for which validation had several values to choose from."""
        if self.is_listed:
            return {}
        varied = (name for name in self.settings if len({repr(cell.setting(name)) for cell in self.candidates}) > 1)
        return {name: self.settings[name] for name in (*varied, *self.cell.rows[0].searched)}

    @property
    def why_unranked(self) -> str:
        """Why validation cannot rank this line. Empty if it can."""
        if self.criterion:
            return ""
        return _TRAINED_ON_VALIDATION if self.cell.planned.fits_on_validation else _NO_SCORE

    @property
    def is_listed(self) -> bool:
        """Whether nothing could choose among the candidates, so that each of them has a line."""
        return not self.criterion and len(self.candidates) > 1

    def sample(self, results: Results) -> Sample:
        """The line's headline metric on test, in the form that verdicts are reached from."""
        picked_from = 1 if self.is_listed else len(self.candidates)
        return replace(results.sample(self.cell.rows, self.cell.headline), picked_from=picked_from)

    @property
    def name(self) -> str:
        """The words that tell this line from the others of its column, as in "lff, model = cnn"."""
        return self.comparison.describe(self.cell, ["rho", *(() if self.is_listed else self.comparison.tuned)])


@dataclass(eq=False)
class Contest:
    """The lines that share a data set, ρ and test set, and the one among them that does best on validation."""

    lines: list[SummaryLine]
    ranking: Sequence[SummaryLine] = ()
    """The lines that validation can rank, the best first."""
    why_no_leader: str = ""
    is_ranked_without_shortcuts: bool = False
    """Whether the ranking is by validation with the shortcuts broken, since as it is it rewards them."""

    @property
    def rewards_shortcut(self) -> bool:
        """Whether a shortcut pays on the test set as it does in training."""
        return any(line.cell.data.rewards_shortcut("test") for line in self.lines)

    criterion: str = ""
    """The validation column that gave the ranking, unless that is one without shortcuts."""
    scores: dict[SummaryLine, Estimate | None] = field(default_factory=dict)
    """The validation score by which each line of the ranking has its place."""

    @property
    def title(self) -> str:
        """The data, with the conditions that all its lines share, as in "celeba, data.target = Smiling"."""
        first, *others = (line.comparison.settings(line.cell, ["rho", *line.comparison.tuned]) for line in self.lines)
        shared = [setting for setting in first if all(setting in other for other in others)]
        return ", ".join([words.data_name(self.lines[0].cell.data), *shared])

    @property
    def leader(self) -> SummaryLine | None:
        """The best line on validation."""
        return self.ranking[0] if self.ranking else None

    def foremost(self, most: int) -> list[SummaryLine]:
        """At most `most` finished lines: the baseline, then the others from the best on validation down."""
        first = [line.baseline for line in (*self.ranking, *self.lines) if line.baseline in self.lines][:1]
        lines = dict.fromkeys([*first, *self.ranking, *self.lines])
        return [line for line in lines if line and line.cell.records][:most]

    def shortlist(self, most: int) -> list[SummaryLine]:
        """The `foremost` lines, in the order of the sweep file."""
        kept = set(self.foremost(most))
        return [line for line in self.lines if line in kept]


@dataclass(frozen=True)
class Summary:
    """A sweep as a paper reports it. Test data has chosen none of its cells and none of its leaders."""

    results: Results
    comparisons: list[Comparison]
    lines: list[SummaryLine]
    """The lines in the order of the sweep file."""
    contests: list[Contest]
    ablations: list[AblationResults]
    swapped: SwappedScores

    @property
    def is_tuned(self) -> bool:
        """Whether validation chose some line from a grid, so that the summary says more than the table of cells."""
        tuned = set(self.results.plan.tuned)
        return any(len(line.candidates) > 1 or tuned & set(line.cell.planned.searched) for line in self.lines)

    @property
    def open_contrasts(self) -> list[list[CellResult]]:
        """The cells of each contrast that more seeds could settle.

        Those are the ablation's and the differences from the baseline. A sweep with neither asks which line is best.
        """
        judged = [(claim.cells, claim.difference) for ablation in self.ablations for claim in ablation.claims]
        judged += [([line.cell, line.baseline.cell], line.difference) for line in self.lines if line.baseline]
        for same in _across_rho(self.lines):
            cells = [each.cell for line in same for each in (line, line.baseline) if each]
            judged.append((cells, same[0].mean_over_rho))
        if not judged:
            judged = [([line.cell, line.from_best[0].cell], line.from_best[1]) for line in self.lines if line.from_best]
        return [cells for cells, difference in judged if difference and difference.is_open]


@lru_cache(maxsize=1)  # the folder, the terminal and MLflow each ask
def summarise(results: Results) -> Summary:
    """Choose each line's cell and each column's leader on validation, and then compare them on test."""
    compared = comparisons(results)
    lines = [line for comparison in compared for line in _lines(results, comparison)]
    lines.sort(key=lambda line: line.candidates[0].position)
    _pair_with_baselines(results, lines)
    columns = grouped(lines, lambda line: (line.cell.test_set, line.cell.planned.rho))
    contests = [_contest(results, same) for same in columns.values()]
    _mark_best(results, contests)
    swapped = SwappedScores(results)
    _judge_without_shortcuts(results, lines, swapped)
    for contest in contests:
        _rank_without_shortcuts(results, contest, swapped)
    ablations = [ablation_results(results, planned, swapped) for planned in results.plan.ablations]
    return Summary(results, compared, lines, contests, ablations, swapped)


def _lines(results: Results, comparison: Comparison) -> list[SummaryLine]:
    lines = []
    for cells in grouped(comparison.cells, lambda cell: comparison.describe(cell, comparison.tuned)).values():
        candidates = _true_to_their_name(cells)
        criterion = _criterion(results, candidates)
        for cell in chosen_cells(results, candidates):
            tuned = {axis: cell.setting(axis) for axis in comparison.tuned if comparison.uses(cell, axis)}
            lines.append(SummaryLine(comparison, cell, tuned | cell.rows[0].searched, candidates, criterion))
    return lines


def chosen_cells(results: Results, cells: list[CellResult]) -> list[CellResult]:
    """Of cells that differ in tuned settings only, the best on validation, or all if validation cannot rank them."""
    candidates = _true_to_their_name(cells)
    criterion = _criterion(results, candidates)
    return ranked(results, candidates, criterion)[:1] if criterion else candidates


def _true_to_their_name(cells: list[CellResult]) -> list[CellResult]:
    """The cells that switch off the fewest add-ons. At a weight of 0, `vanilla+spectral` would only be `vanilla`."""
    fewest = min(len(cell.planned.switched_off) for cell in cells)
    return [cell for cell in cells if len(cell.planned.switched_off) == fewest]


def _criterion(results: Results, cells: list[CellResult]) -> str | None:
    """The validation column by which these cells can be ranked, if they share one."""
    criteria = {results.objective(cell.planned) for cell in cells}
    criterion = criteria.pop() if len(criteria) == 1 else None
    return criterion if criterion and all(cell.values(score_of(criterion)) for cell in cells if cell.records) else None


def _pair_with_baselines(results: Results, lines: list[SummaryLine]) -> None:
    """Compare each line with the baseline at its own best settings, or at the same ones if none could be chosen."""
    plan = results.plan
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
        if not line.baseline and line.cell in unswept:  # the two have grids of their own
            line.baseline = own[unswept[line.cell]]
    _judge_differences(results, lines)


def _judge_differences(results: Results, lines: list[SummaryLine]) -> None:
    """Judge each line's difference from its baseline, and the means of those over ρ, as one family."""
    contrasts = {line: less(line.sample(results), line.baseline.sample(results)) for line in lines if line.baseline}
    series = _across_rho(lines)
    means = [mean_of([contrasts[line] for line in same]) for same in series]
    found = iter(judge_contrasts([*contrasts.values(), *means], results.criteria))
    for line in contrasts:
        line.difference = next(found)
    for same, mean in zip(series, found, strict=True):
        for line in same:
            line.mean_over_rho = mean
    # Where the table of cells makes these very comparisons, it must not show other intervals for them.
    if all(len(line.candidates) == len(line.cell.inference_rules) == 1 for line in lines):
        for line in lines:
            if line.difference and line.cell.baseline:
                line.cell.differences[""] = line.difference


def _across_rho(lines: list[SummaryLine]) -> list[list[SummaryLine]]:
    """The lines that differ in ρ alone, where they have a baseline at each of their data set's several values."""
    series = grouped((line for line in lines if line.baseline), lambda line: (line.comparison, line.name))
    return [same for (comparison, _), same in series.items() if 1 < len(same) == len(comparison.by_rho)]


def _contest(results: Results, lines: list[SummaryLine]) -> Contest:
    """Rank the lines of one column by the first validation score that they all have."""
    finished = [line for line in lines if line.cell.records]
    scored = [line for line in finished if line.criterion]
    if not finished:
        return Contest(lines, why_no_leader="no row has finished")
    if len(scored) < min(2, len(finished)):
        line = next(line for line in finished if not line.criterion)
        if line.cell.planned.fits_on_validation:
            return Contest(lines, why_no_leader=f"{line.cell.planned.method} trains on the validation set")
        return Contest(lines, why_no_leader=_NO_SCORE)
    shared = (line.criterion or "" for line in scored)
    if criterion := next((each for each in shared if all(line.cell.values(score_of(each)) for line in scored)), None):
        by_cell = {before_any_look(line.cell, results.plan): line for line in scored}
        ranking = ranked(results, list(by_cell), criterion)
        if ranking[0].is_at_chance:
            return Contest(lines, why_no_leader="no row that validation can rank does better than chance there")
        if ranking[0].excess(bounds_of(criterion)):
            return Contest(lines, why_no_leader="no row does better than chance within subject_to on validation")
        scores = {by_cell[cell]: cell.estimate(score_of(criterion)) for cell in ranking}
        return Contest(lines, list(scores), criterion=score_of(criterion), scores=scores)
    return Contest(lines, why_no_leader="the rows have no validation score in common")


def _judge_without_shortcuts(results: Results, lines: list[SummaryLine], swapped: SwappedScores) -> None:
    """Compare the lines with their shortcuts broken. Where test rewards those, only that can make a line `worse`."""
    for line in lines:
        sample = swapped.broken(line.cell.rows, "test")
        line.broken = sample if sample.values else None
    pairs = {
        line: (line.broken, line.baseline.broken)
        for line in lines
        if line.broken and line.baseline and line.baseline.broken and line.cell.data is line.baseline.cell.data
    }
    for line, gap in zip(pairs, judge(list(pairs.values()), results.criteria), strict=True):
        line.broken_difference = gap
    for line in lines:
        # A row that leaves out the shortcut's column has no shortcut in its own data, but its baseline still gains.
        if not any(each.cell.data.rewards_shortcut("test") for each in (line, line.baseline) if each):
            continue
        line.is_best = False
        loses_anyway = line.broken_difference is not None and line.broken_difference.sign < 0
        if not loses_anyway:
            line.difference = line.difference and _excused(line, line.difference)
            line.mean_over_rho = line.mean_over_rho and _excused(line, line.mean_over_rho)
        for cell in line.candidates:
            if cell is not line.cell or not loses_anyway:
                cell.differences = {rule: _excused(line, gap) for rule, gap in cell.differences.items()}


def _excused(line: SummaryLine, gap: Difference) -> Difference:
    """The line's difference, which is no verdict if it is a loss."""
    return replace(gap, is_confounded=line.comparison.gain(gap.sign) < 0)


def _rank_without_shortcuts(results: Results, contest: Contest, swapped: SwappedScores) -> None:
    """Where validation rewards a shortcut, rank the lines by their score there with the shortcut broken."""
    if not any(line.cell.data.rewards_shortcut("val") for line in contest.lines):
        return
    shortcuts = {name for line in contest.lines if line.cell.data.cues for name in line.cell.data.cues.shortcuts}
    merits, contest.scores = {}, {}
    for line in contest.lines:
        cell = before_any_look(line.cell, results.plan)
        if all(leaves_out(cell, cue) for cue in shortcuts):  # there is nothing to break
            score = cell.estimate("val_balanced")
        else:
            score = estimate(swapped.broken(cell.rows, "val").values.values())
        if score and not cell.planned.fits_on_validation:
            merits[line] = -cell.excess(bounds_of(line.criterion or "")), score.mean
            contest.scores[line] = score
    contest.ranking = sorted(merits, key=merits.__getitem__, reverse=True)
    contest.is_ranked_without_shortcuts = True
    if not merits:
        contest.why_no_leader = "validation rewards a shortcut, and no row was scored with that broken"
    elif all(within_bounds < 0 for within_bounds, _ in merits.values()):
        contest.ranking, contest.why_no_leader = [], "no row meets subject_to on validation"


def _may_be_best(line: SummaryLine) -> bool:
    is_lower_better = line.comparison.gain(1) < 0
    return not line.is_listed and not (is_lower_better and line.cell.is_at_chance)


def _mark_best(results: Results, contests: list[Contest]) -> None:
    """Mark each contest's best line on test, and those that cannot be told from it.

    Listed lines take no part, since marking one would choose its settings on test. Nor do those with one seed, or
    those that owe a small gap or error to being at chance.
    """
    pairs: dict[SummaryLine, tuple[Sample, Sample]] = {}
    bests: dict[SummaryLine, SummaryLine] = {}
    for contest in contests:
        means = {
            line: line.comparison.gain(found.mean)
            for line in contest.lines
            if _may_be_best(line) and (found := line.cell.estimate(line.cell.headline))
        }
        if len(means) > 1:
            best = max(means, key=means.__getitem__)
            sample = best.sample(results)
            pairs |= {line: (line.sample(results), sample) for line in means if line is not best}
            bests |= dict.fromkeys(means, best)
    for line, gap in zip(pairs, judge(list(pairs.values()), results.criteria, leader=True), strict=True):
        line.from_best = (bests[line], gap) if gap else None
        line.is_untested = not (gap and gap.interval)
        if gap and gap.interval:
            line.is_best, bests[line].is_best = line.comparison.gain(gap.sign) >= 0, True
    in_contest = (line for line, best in bests.items() if line.baseline and bests.get(line.baseline) is best)
    for rivals in grouped(in_contest, lambda line: line.baseline).values():
        for line in _outdone(rivals):
            line.is_best &= line is bests[line]


def _outdone(rivals: list[SummaryLine]) -> list[SummaryLine]:
    """Of lines with one baseline, and of that baseline, those whose interval from it lies wholly under another's.

    Those intervals hold all at once. They are fewer than all pairs and may rest on more seeds, so they are sharper.
    """
    spans: dict[SummaryLine, list[float]] = {}
    for line in rivals:
        if line.baseline and line.difference and line.difference.interval:
            spans[line.baseline] = [0.0, 0.0]
            spans[line] = sorted(map(line.comparison.gain, line.difference.interval))
    return [line for line, (_, high) in spans.items() if any(low - high > _ROUNDING for low, _ in spans.values())]
