"""An ablation's results: each row's difference and each component's effects, judged as one family."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from orbis_ray.evaluation.verdicts import Contrast, Difference, Sample, judge_contrasts, mean_of
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult, cell_results, grouped
from orbis_ray.results.effects import Effect, Present, Weights, effects
from orbis_ray.results.objectives import second_objectives
from orbis_ray.results.rows import Results
from orbis_ray.results.shortcuts import SwappedScores
from orbis_ray.spec.ablation import WITHOUT_COLUMNS
from orbis_ray.store.plans import Plan, PlannedAblation, SearchSummary


@dataclass(frozen=True, eq=False)
class Condition:
    """One point of the grid, or the mean over those that differ in ρ alone."""

    settings: dict[str, Any]
    """The full method, the data set, ρ and the other axes that are not tuned. A mean over ρ has None for `rho`."""
    points: list[dict[Present, CellResult]]
    """For each point of the grid, the cell of each combination."""

    @property
    def is_mean(self) -> bool:
        """Whether it is a mean over ρ."""
        return len(self.points) > 1

    @property
    def example(self) -> CellResult:
        """One of its cells, for what they all have in common."""
        return next(iter(self.points[0].values()))

    @property
    def metric(self) -> str:
        """The headline metric of its data, in words."""
        return words.metric_name(self.example.data.headline, self.example.data)

    @property
    def lower_is_better(self) -> bool:
        """Whether less of its metric is better."""
        return self.example.data.headline in self.example.data.lower_is_better

    @property
    def apart_from_rho(self) -> str:
        """A key that is equal for conditions that differ in ρ alone, and for their mean."""
        return repr(self.settings | {"rho": None})


@dataclass(eq=False)
class Claim:
    """One contrast of the ablation's rows under one condition."""

    condition: Condition
    weights: Weights
    difference: Difference | None = None
    broken: Difference | None = None
    """The same contrast in class-balanced accuracy with the shortcuts broken, if the test split rewards any."""
    takes_out: bool = False
    """Whether it is the row without some components less the row with them, and not the other way round."""

    @property
    def cells(self) -> list[CellResult]:
        """The cells that it is a contrast of."""
        return [point[present] for point in self.condition.points for present in self.weights]

    def contrast(self, sample: Callable[[CellResult], Sample]) -> Contrast:
        """Its rows with their weights, on the score that `sample` gives."""
        weights = self.weights.items()
        return mean_of([[(w, sample(point[present])) for present, w in weights] for point in self.condition.points])


@dataclass(frozen=True)
class AblationLine:
    """One combination at one point of the grid."""

    present: Present
    condition: Condition
    claim: Claim | None
    """Its difference from `full` or, in a cumulative design, from the line before. None for the line that has none."""
    search: SearchSummary | None
    """Its own search or tuned grid. None for a row that takes the full method's settings."""

    @property
    def cell(self) -> CellResult:
        """The cell that trained it."""
        return self.condition.points[0][self.present]


@dataclass(frozen=True)
class AblationResults:
    """All that the ablation's tables show."""

    planned: PlannedAblation
    conditions: list[Condition]
    """Each mean over ρ follows the conditions that it is the mean of."""
    lines: list[AblationLine]
    effects: list[tuple[Effect, Claim]]
    second_objectives: list[str]
    """The metrics that stand beside each line's score."""

    @property
    def claims(self) -> list[Claim]:
        """The family of contrasts."""
        return [*(line.claim for line in self.lines if line.claim), *(claim for _, claim in self.effects)]

    @property
    def varied(self) -> list[str]:
        """The settings in which the conditions differ."""
        names = dict.fromkeys(name for condition in self.conditions for name in condition.settings)
        return [name for name in names if len({repr(each.settings.get(name)) for each in self.conditions}) > 1]

    def title(self, condition: Condition, with_rho: bool = True) -> str:
        """The words that tell a condition from the others, as in "cmnist, ρ = 1%". Empty if it is the only one."""
        parts = []
        for name in self.varied:
            value = condition.settings.get(name)
            if name == "rho" and with_rho and condition.is_mean:
                parts.append(words.MEAN_OVER_RHO)
            elif value is not None and (with_rho or name != "rho"):
                parts.append(words.one_line(value) if name in ("method", "dataset") else words.setting(name, value))
        return ", ".join(parts)


def ablation_results(results: Results, planned: PlannedAblation, swapped: SwappedScores) -> AblationResults:
    """The results of one of the plan's ablations."""
    conditions = _conditions(results, planned)
    searches = {search.cell: search for search in results.plan.searches}
    lines = [line for each in conditions if not each.is_mean for line in _lines(planned, each, searches)]
    each_effect = effects(planned.components, planned.design)
    claimed = [(effect, Claim(condition, effect.weights)) for condition in conditions for effect in each_effect]
    beside = second_objectives(results.plan, conditions[0].example.data)
    found = AblationResults(planned, conditions, lines, claimed, beside)

    @cache
    def sample(cell: CellResult) -> Sample:
        return results.sample(cell.rows, cell.headline)

    claims = found.claims
    differences = judge_contrasts([claim.contrast(sample) for claim in claims], results.criteria)
    for claim, difference in zip(claims, differences, strict=True):
        claim.difference = difference
    _judge_without_shortcuts(results, claims, swapped)
    return found


def _judge_without_shortcuts(results: Results, claims: list[Claim], swapped: SwappedScores) -> None:
    """Where test rewards a shortcut, judge the claims with it broken too, and withdraw the verdicts that it causes."""
    rewarded = [claim for claim in claims if any(cell.data.rewards_shortcut("test") for cell in claim.cells)]
    sample = cache(swapped.without)

    def contrast(claim: Claim) -> Contrast:
        cues = frozenset(cue for cell in claim.cells if cell.data.cues for cue in cell.data.cues.shortcuts)
        return claim.contrast(lambda cell: sample(cell, cues))

    for claim, broken in zip(rewarded, judge_contrasts(list(map(contrast, rewarded)), results.criteria), strict=True):
        claim.broken = broken
        if claim.difference and _may_be_owed_to_shortcut(claim, claim.difference):
            claim.difference = replace(claim.difference, is_confounded=True)


def _may_be_owed_to_shortcut(claim: Claim, difference: Difference) -> bool:
    """A component hurts only if it does so with the shortcut broken too, and helps only if it does not hurt then."""
    side = -1 if claim.takes_out else 1
    lower_is_better = claim.condition.lower_is_better
    gain = side * (-difference.sign if lower_is_better else difference.sign)
    hurts_when_broken = claim.broken is not None and side * claim.broken.sign < 0
    if gain < 0:
        return not hurts_when_broken
    # A smaller gap may well cost accuracy, so the broken score does not speak against it.
    return gain > 0 and not lower_is_better and hurts_when_broken


def data_with_fewer_columns(plan: Plan) -> set[int]:
    """The positions of the data sets that are only a full method's table, less the columns that an ablation drops."""

    def table_of(place: int) -> dict[str, Any]:
        settings = plan.cells[place].settings
        return {key: value for key, value in settings.items() if key.startswith("data.") and key != WITHOUT_COLUMNS}

    narrowed = set()
    for ablation in plan.ablations:
        for full, table in zip(ablation.full_cells, ablation.tables, strict=True):
            narrowed |= {place for place in table if place != full and table_of(place) == table_of(full)}
    others = {cell.data for place, cell in enumerate(plan.cells) if place not in narrowed}
    return {plan.cells[place].data for place in narrowed} - others


def _conditions(results: Results, planned: PlannedAblation) -> list[Condition]:
    cells, points = cell_results(results), []
    # In a joined report, a cell may be another sweep's, which had that setting from no grid.
    swept = {axis for place in planned.full_cells for axis in cells[place].planned.axes}
    names = ["method", "dataset", "rho", *(axis for axis in results.plan.axes if axis in swept)]
    for positions in planned.tables:
        point = {frozenset(present): cells[at] for present, at in zip(planned.combinations, positions, strict=True)}
        full = point[frozenset(planned.components)]
        points.append(Condition({name: full.setting(name) for name in names}, [point]))
    conditions = []
    for same in grouped(points, lambda condition: condition.apart_from_rho).values():
        conditions += sorted(same, key=lambda condition: condition.settings["rho"] or 0)
        if len(same) > 1:
            conditions.append(Condition(same[0].settings | {"rho": None}, [each.points[0] for each in same]))
    return conditions


def _lines(planned: PlannedAblation, condition: Condition, searches: dict[int, SearchSummary]) -> list[AblationLine]:
    combinations, lines = list(map(frozenset, planned.combinations)), []
    for place, present in enumerate(combinations):
        other = combinations[max(0, place - 1)] if planned.design == "cumulative" else frozenset(planned.components)
        claim = Claim(condition, {present: 1.0, other: -1.0}, takes_out=present < other) if other != present else None
        lines.append(AblationLine(present, condition, claim, searches.get(condition.points[0][present].position)))
    return lines
