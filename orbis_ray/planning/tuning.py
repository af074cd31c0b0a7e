"""What a search and a tuned grid have in common: points that train on seeds of their own, ranked on validation."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from orbis_ray.errors import InputError, StageError
from orbis_ray.evaluation import racing
from orbis_ray.evaluation.bounds import score_of, with_bounds
from orbis_ray.evaluation.chance import is_at_chance
from orbis_ray.evaluation.rules import LAST
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import all_of
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.planning.objectives import Objectives
from orbis_ray.planning.trials import PlannedTrial, Trials
from orbis_ray.spec import edges
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.layers import Layer, stacked
from orbis_ray.spec.search import Range, SearchSettings
from orbis_ray.spec.setup import Setup
from orbis_ray.store.plans import SearchPoint, SearchSummary
from orbis_ray.training.stored import validation_score

_FIRST_SEED = 1_000_000
"""Far from the seeds that people report, so that adding seeds to a sweep leaves its tuning alone."""
_MOST_WIDENINGS = 3
_AT_CHANCE = -1e9
"""Added to the merit of a trial that has learned nothing. That puts it below even those that miss `subject_to`."""


class Score(NamedTuple):
    """One trial's result on validation."""

    value: float
    merit: float
    """The value, turned so that higher is better. It is far lower for a trial that misses a bound or is at chance."""
    steps: int


@dataclass(eq=False)
class Point:
    """One set of values, with a trial for each of the tuning seeds that it has been given."""

    cell: Cell
    given: Layer
    """All the settings of its cell at these values."""
    setup: Setup
    summary: SearchPoint
    trials: list[PlannedTrial] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    """One for each trial, unless the point has failed."""

    def merit(self, seeds: int | None = None) -> float:
        """The mean merit of its first trials, or of all."""
        return fmean(score.merit for score in self.scores[:seeds]) if self.scores else -math.inf


class Tuning:
    """Finds a cell's best settings before its rows train. It runs in the planner, and awaits trials as rows do.

    A subclass says which points there are. Halving, racing and widening are done here. Each decision waits for all the
    scores that it rests on and reads no others, so a sweep that is resumed or run again takes the same ones.
    """

    kind = "search"
    """What messages call it."""

    def __init__(
        self, cell: Cell, select: str, data: LabelledData, sweep: Sweep, builder: Builder, trials: Trials, seeds: int
    ) -> None:
        """Outside a race, every point has `seeds` seeds, unless `search.seeds` gives their number."""
        self.cell, self.settings = cell, cell.search or SearchSettings()
        self._select, self._data = select, data
        self._sweep, self._builder, self._trials = sweep, builder, trials
        objectives = Objectives(sweep.file, [data])
        # Thresholds are fitted to the winner only, and it is they that have to meet the bounds.
        self.objective = with_bounds(self._objective(), [] if cell.setup.has_thresholds else objectives.bounds)
        self._tradeoff = [] if cell.setup.has_thresholds else objectives.tradeoff
        self.points: list[Point] = []
        self.winner: Point | None = None
        self.ranges: dict[str, Range] = dict(cell.space)
        """The values that each setting may take, as far as they have been widened."""
        self._races = sweep.races(cell)
        if isinstance(self.settings.seeds, int):
            seeds = self.settings.seeds
        self._waves = racing.WAVES if self._races else (seeds,)
        self._rungs = sorted({*(self.settings.rungs if self.settings.halving else ()), 1.0})
        self._size = 0
        """How many points it has before any widening. A subclass sets it."""
        self._raced = (0, self._waves[0])
        """The size of the race that is on, and the seeds of its present wave."""
        # A point that is chosen on a seed does better on that seed than it will on others.
        first, reported = _FIRST_SEED + 1000 * self.settings.seed, set(sweep.seeds)
        unreported = (seed % 2**32 for seed in itertools.count(first) if seed % 2**32 not in reported)
        self.seeds = list(itertools.islice(unreported, self._waves[-1]))

    @property
    def trials(self) -> list[PlannedTrial]:
        """The trials of the points asked for so far."""
        return [trial for point in self.points for trial in point.trials]

    @property
    def trials_unasked(self) -> int:
        """The most trials that are still to come, apart from those that widening may add."""
        if self.winner:
            return 0
        unasked = max(0, self._size - len(self.points)) * self._waves[0]
        entrants, seeds = self._raced
        return unasked + (racing.further_trials(entrants or self._size, seeds) if self._races else 0)

    async def run(self) -> Layer:
        """All the settings of the cell at its best point."""
        await self._try_points()
        best = await self._best_of(await self._halved(self.points), len(self.points))
        for _ in range(_MOST_WIDENINGS):
            if not best or not (added := self._widened(best)):
                break
            former, best = best, await self._best_of([best, *added], 1 + len(added))
            if former.summary.error:  # on a seed that it had not needed before, so its old rivals are back in
                whole = [point for point in self.points if not point.summary.stopped_early]
                best = await self._best_of(whole, len(whole))
        if not best:
            cause = next(point.summary.error for point in self.points if point.summary.error)
            raise StageError(f"no point of the {self.kind} ran to its end. The first to fail: {cause}")
        for point in self.points:
            if not point.summary.error and not point.summary.stopped_early:
                point.summary.tradeoff = [self._mean_score(point, f"val_{metric}") for metric in self._tradeoff]
        self.winner = best
        return best.given

    def summary(self, cell: int, finished: bool) -> SearchSummary:
        """What the plan stores of it. `cell` is the position of its cell."""
        return SearchSummary(
            cell=cell,
            objective=score_of(self.objective),
            seeds=self.seeds,
            points=[point.summary for point in self.points if point.scores or point.summary.error],
            winner=self.winner.summary.number if self.winner else None,
            ranges={key: {span.kind: span.values} for key, span in self.ranges.items()},
        )

    async def _try_points(self) -> None:
        """Add the points, and have them scored by `_first_scores`."""
        raise NotImplementedError

    def _may_widen(self, key: str) -> bool:
        return bool(self.settings.widen)

    def _values(self, given: Layer) -> dict[str, Any]:
        """What the plan records of a point with these settings."""
        raise NotImplementedError

    def _add_point(self, cell: Cell, given: Layer) -> Point:
        summary = SearchPoint(number=len(self.points), values=self._values(given), score=None, steps=0)
        self.points.append(Point(cell, given, self._setup(given), summary))
        return self.points[-1]

    def _setup(self, given: Layer) -> Setup:
        """A method that fits on validation cannot be ranked by it, so the trial that it refits is tuned instead."""
        setup = self._sweep.resolved(given)
        if setup.spec.method.kind.fits_on_validation:
            (first_stage,) = setup.spec.earlier().values()
            return replace(setup, spec=first_stage)
        return setup

    async def _halved(self, points: list[Point]) -> list[Point]:
        """Take the best points from rung to rung, and return those that reach the end of the run."""
        # Halving sees one seed and part of a run, so it leaves the race as many points as that would keep itself.
        fewest = racing.places(len(points), self._waves[0]) if self._races else 1
        for share in self._rungs[1:]:
            ranking = ranked(points)
            kept = max(fewest, math.ceil(round(len(points) * self.settings.keep, 9)))
            for point in ranking[kept:]:
                # A trial with one evaluation, such as an Estimator's, has run to its end already.
                point.summary.stopped_early = point.trials[0].evaluations is not None
                point.summary.dropped_out = not point.summary.stopped_early
            points = ranking[:kept]
            await self._score(points, self._waves[0], share)
        return points

    async def _best_of(self, points: list[Point], size: int) -> Point | None:
        """The winner among what is left of `size` points. If all finalists fail on a later seed, the others go on."""
        while entrants := [point for point in points if not point.summary.error]:
            if winner := await self._race(entrants, size):
                return winner
        return None

    async def _race(self, entrants: list[Point], size: int) -> Point | None:
        """Give further seeds, wave by wave, to the points that can still win. Outside a race there is one wave."""
        for point in entrants:
            point.summary.dropped_out = False
        left = entrants
        for seeds in self._waves:
            self._raced = (size, seeds)
            await self._score(left, seeds)
            left = ranking = ranked(left, seeds)
            if seeds < self._waves[-1]:
                hopes = racing.can_still_win([[score.merit for score in point.scores[:seeds]] for point in ranking])
                left = list(itertools.compress(ranking, hopes))[: racing.places(size, seeds)]
            for point in ranking:
                point.summary.dropped_out = point not in left
            if len(left) < 2:
                break
        return left[0] if left else None

    def _widened(self, winner: Point) -> list[Point]:
        """Grow each range on whose edge the winner lies. The new points differ from it in that one setting."""
        added = []
        known = {repr(point.setup.used) for point in self.points}
        for key, span in self.ranges.items():
            if key not in winner.given:  # the axis belongs to another of the cell's grids
                continue
            tried = [point.summary.values.get(key) for point in self.points]
            side = edges.edge(key, span, winner.summary.values.get(key), tried) if self._may_widen(key) else 0
            for value in edges.beyond(key, span, side, tried) if side else ():
                given = stacked(winner.given, {key: replace(winner.given[key], written=value)})
                if not self._sweep.admits(winner.cell.variant, given):
                    continue
                setup = self._setup(given)
                if repr(setup.used) not in known and setup.switched_off == winner.setup.switched_off:
                    self.ranges[key] = edges.including(self.ranges[key], [value])
                    added.append(self._add_point(winner.cell, given))
                    added[-1].summary.is_widened = True
        return added

    async def _first_scores(self, points: Sequence[Point]) -> None:
        """Score new points on the seeds of the first wave, at the first rung."""
        await self._score(points, self._waves[0], self._rungs[0])

    async def _score(self, points: Sequence[Point], seeds: int, share: float = 1.0) -> None:
        """Train these points on at least so many seeds, for this share of the run, and score them there."""
        start = self._builder.tasks.start

        async def score(point: Point) -> None:
            found = await all_of(start(self._score_trial(trial, share)) for trial in point.trials)
            summary, scores = point.summary, [each for each in found if each]
            scored = [(trial.stage, trial.evaluations) for trial in point.trials if trial.stage and not trial.error]
            summary.seeds, summary.trials = len(found), [stage.ref.key for stage, _ in scored]
            summary.paused = [stage.paused_after(evaluations).ref.key for stage, evaluations in scored if evaluations]
            if len(scores) < len(found):
                point.scores, summary.score = [], None
                summary.error = next(trial.error for trial in point.trials if trial.error)
            else:
                point.scores, summary.score = scores, fmean(score.value for score in scores)
                summary.steps = round(fmean(score.steps for score in scores))

        for point in points:
            for seed in self.seeds[len(point.trials) : seeds]:
                point.trials.append(PlannedTrial(point.setup, self._select, seed, point.cell, is_row=False))
        await all_of(start(score(point)) for point in points)

    async def _score_trial(self, trial: PlannedTrial, share: float) -> Score | None:
        """None if the trial failed."""
        if not (stage := await self._trials.run(trial, share)):
            return None
        finder = trial.stage.finder.key if trial.stage and trial.stage.finder else None
        store = self._builder.store
        # A trial that has run further is scored as it stood, so that what else is stored changes nothing.
        score_by = partial(
            validation_score, store, stage.ref, trial.select, finder=finder, evaluations=trial.evaluations
        )
        score, task = Score(*score_by(self.objective)), self._data.task
        if "balanced" in self._data.metrics["val"]:
            balanced, _, _ = score_by("val_balanced")
            if is_at_chance(balanced, task.classes, len(task.labels["val"])):
                return score._replace(merit=score.merit + _AT_CHANCE)
        return score

    def _mean_score(self, point: Point, column: str) -> float:
        """A validation column at the checkpoints of a point that has run to its end, as the mean over its seeds."""
        scores = []
        for trial in point.trials:
            assert trial.stage
            finder = trial.stage.finder.key if trial.stage.finder else None
            scores.append(validation_score(self._builder.store, trial.stage.ref, trial.select, column, finder)[0])
        return fmean(scores)

    def _objective(self) -> str:
        cell, data = self.cell, self._data
        method = cell.setup.spec.method.kind
        if method.fits_on_validation and (method.trains or len(cell.setup.spec.earlier()) != 1):
            raise InputError(
                f"{self.kind}: {method.name} trains on the validation split, so that cannot rank its settings"
            )
        if not data.metrics["val"]:
            raise InputError(
                f"{self.kind}: this {data.choice.dataset} has no validation split to rank settings by. Give it one, or "
                "hold out training data with data.val_fraction: 20%, and name a score such as search.objective: "
                "val_balanced."
            )
        if cell.search and cell.search.objective:
            return cell.search.objective
        if self._select != LAST:
            return self._select
        if not (auto := data.task.auto_metric()):
            raise InputError(
                f"{self.kind}: the default score needs validation inputs that are known to conflict with the bias, and "
                f"this {data.choice.dataset} has too few. Name a score with search.objective. "
                f"Accepted: {', '.join(f'val_{metric}' for metric in data.metrics['val'])}."
            )
        return f"val_{auto}"


def ranked(points: Sequence[Point], seeds: int | None = None) -> list[Point]:
    """The points from the best down on their first `seeds`, without those that failed. Ties go to the earlier point.

    One that switches an add-on off comes after all that do not, since it would be the host under the add-on's name.
    """

    def place(point: Point) -> tuple[int, float, int]:
        return len(point.setup.switched_off), -point.merit(seeds), point.summary.number

    return sorted((point for point in points if not point.summary.error), key=place)
