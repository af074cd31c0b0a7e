"""What was tried for each line of the summary, what was chosen, and where that makes a comparison doubtful."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from orbis_ray.evaluation.bounds import score_of
from orbis_ray.results.cells import CellResult
from orbis_ray.results.summary import Summary, SummaryLine
from orbis_ray.spec import edges
from orbis_ray.spec.search import Range
from orbis_ray.store.plans import Plan, SearchSummary


class TunedSetting(NamedTuple):
    """One setting that validation chose a value of."""

    name: str
    span: Range | None
    """What it was chosen from. None for a row of an ablation, which has the full method's choice."""
    chosen: Any
    edge: int = 0
    """`edges.LOW` or `edges.HIGH` if a better value may lie on that side of all that were tried."""

    @property
    def ends(self) -> tuple[Any, Any]:
        """The lowest and the highest value of its range; None where the values are not numbers."""
        ordered = edges.in_order(self.span.values) if self.span else []
        return (ordered[0], ordered[-1]) if ordered else (None, None)


@dataclass(eq=False)
class LineTuning:
    """How one line of the summary was tuned."""

    settings: list[TunedSetting]
    points: int
    """The distinct sets of values that were tried."""
    budget: int
    """The points without those of widening, which every method gets by the same rule."""
    score: float | None
    """The validation score on which its settings won."""
    outspent_by: SummaryLine | None = None
    """The best line that has a larger budget and beats this one by more than the margin."""

    @property
    def on_edges(self) -> list[TunedSetting]:
        """The settings whose chosen value lies on an edge."""
        return [setting for setting in self.settings if setting.edge]


def line_tunings(summary: Summary) -> dict[CellResult, LineTuning]:
    """The tuning of each line of the summary, by the line's cell."""
    plan = summary.results.plan
    searches = {search.cell: search for search in plan.searches}
    tunings = {line.cell: _tuning(line, searches) for line in summary.lines}
    inheriting = _tuned_as_full_method(plan)
    for contest in summary.contests:
        means = {
            line: line.comparison.gain(found.mean)
            for line in contest.lines
            if line.cell in tunings and not line.is_listed and (found := line.cell.estimate(line.cell.headline))
        }
        best_with_budget = {tunings[line.cell].budget: line for line in sorted(means, key=means.__getitem__)}
        for line, mean in means.items():
            richer = [rival for budget, rival in best_with_budget.items() if budget > tunings[line.cell].budget]
            rival = max(richer, key=means.__getitem__, default=None)
            if rival and means[rival] - mean > plan.margin and line.cell.position not in inheriting:
                tunings[line.cell].outspent_by = rival
    return tunings


def with_inner(search: SearchSummary) -> Iterator[SearchSummary]:
    """A search or tuned grid, and then the searches of its cells."""
    yield search
    yield from search.searches


def searched_settings(search: SearchSummary) -> list[TunedSetting]:
    """The settings of a search or tuned grid, with its winner's values."""
    winner = next((point for point in search.points if point.number == search.winner), None)
    settings = []
    for name in dict.fromkeys(name for point in search.points for name in point.values):
        chosen = winner.values.get(name) if winner else None
        # In a grid whose cells have searches, a searched setting was chosen by the search of the winning cell.
        owners = [each for each in with_inner(search) if name in each.ranges] or [search]
        owner = next((each for each in owners if _winning_value(each, name) == chosen), owners[0])
        tried = [point.values.get(name) for point in owner.points]
        span = Range(*next(iter(owner.ranges[name].items()))) if name in owner.ranges else _listed(tried)
        settings.append(TunedSetting(name, span, chosen, edges.edge(name, span, chosen, tried)))
    return settings


def rivals(line: SummaryLine) -> list[CellResult]:
    """The line's cell and those that it was chosen over. Cells that differ only in what they ignore count as one."""
    cells = [line.cell] if line.is_listed else [*line.candidates, line.cell]
    return list({repr(sorted(cell.planned.settings.items())): cell for cell in cells}.values())


def _tuning(line: SummaryLine, searches: dict[int, SearchSummary]) -> LineTuning:
    cells, own = rivals(line), searches.get(line.cell.position)
    settings = {setting.name: setting for setting in searched_settings(own)} if own else {}
    for name, chosen in line.chosen.items():
        if name in line.cell.rows[0].searched:
            settings[name] = settings.get(name, TunedSetting(name, None, chosen))._replace(chosen=chosen)
        else:
            span = _listed([cell.setting(name) for cell in cells])
            settings[name] = TunedSetting(name, span, chosen, edges.edge(name, span, chosen, span.values))
    counts = [_points(searches[cell.position]) if cell.position in searches else (1, 1) for cell in cells]
    points, budget = map(sum, zip(*counts, strict=True))
    score = None
    if len(cells) > 1 and line.criterion and (found := line.cell.estimate(score_of(line.criterion))):
        score = found.mean
    elif own:
        score = next((point.score for point in own.points if point.number == own.winner), None)
    return LineTuning(list(settings.values()), points, budget, score)


def _points(search: SearchSummary) -> tuple[int, int]:
    """How many points were tried, with and without those of widening. A search's winner is also a point of its grid."""
    points = [point for each in with_inner(search) for point in each.points]
    twice = sum(inner.winner is not None for inner in search.searches)
    return len(points) - twice, sum(not point.is_widened for point in points) - twice


def _winning_value(search: SearchSummary, name: str) -> Any:
    return next((point.values.get(name) for point in search.points if point.number == search.winner), None)


def _listed(values: Sequence[Any]) -> Range:
    return Range("choice", list({repr(value): value for value in values}.values()))


def _tuned_as_full_method(plan: Plan) -> set[int]:
    """The positions of the cells that the sweep asks to have the full method's settings, and no tuning of their own."""
    inheriting = set()
    for ablation in plan.ablations:
        if not ablation.retune:
            inheriting |= {cell for table in ablation.tables for cell in table} - set(ablation.full_cells)
    return inheriting
