"""The search of one cell: training its points, scoring them on validation, and successive halving."""

import itertools
import math
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from orbis_ray.errors import InputError, StageError
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import all_of
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.planning.trials import PlannedTrial, Trials
from orbis_ray.search.sampling import PointSampler, Values, as_settings
from orbis_ray.search.studies import Study
from orbis_ray.spec.cells import Cell, Sweep
from orbis_ray.spec.search import combinations
from orbis_ray.spec.setup import Setup
from orbis_ray.store.plans import SearchPoint, SearchSummary
from orbis_ray.training.stored import validation_score

_FIRST_SEED = 1_000_000
"""Far from the seeds that people report, so that adding seeds to a sweep leaves its searches alone."""


@dataclass(eq=False)
class Point:
    """One set of values, with a trial for each of the search's seeds."""

    trials: list[PlannedTrial]
    summary: SearchPoint
    merit: float = -math.inf
    """The score, turned so that higher is better."""


class Search:
    """Finds a cell's best settings. It is a coroutine of the planner, which awaits trials as any row does."""

    def __init__(
        self, cell: Cell, select: str, data: LabelledData, sweep: Sweep, builder: Builder, trials: Trials
    ) -> None:
        assert cell.search
        self.cell, self.settings = cell, cell.search
        self._select, self._data = select, data
        self._sweep, self._builder, self._trials = sweep, builder, trials
        self.objective = _objective(cell, self._data, select)
        self.points: list[Point] = []
        self.winner: Point | None = None
        # A point that is chosen on a seed does better on that seed than it will on others.
        first, reported = _FIRST_SEED + 1000 * self.settings.seed, set(sweep.seeds)
        unreported = (seed % 2**32 for seed in itertools.count(first) if seed % 2**32 not in reported)
        self.seeds = list(itertools.islice(unreported, self.settings.seeds))
        wanted = math.inf if self.settings.sampler == "grid" else self.settings.trials
        self._size = int(min(wanted, combinations(cell.space)))

    @property
    def trials(self) -> list[PlannedTrial]:
        """The trials of the points asked for so far."""
        return [trial for point in self.points for trial in point.trials]

    @property
    def trials_unasked(self) -> int:
        return (self._size - len(self.points)) * len(self.seeds)

    def study(self) -> Study:
        minimises = self._data.task.higher_is_better(self.objective.removeprefix("val_"), 1) < 0
        points = [(p.summary, stage.ref.key if (stage := p.trials[0].stage) else None) for p in self.points]
        return Study(self.cell, self.objective, minimises, points)

    async def run(self) -> dict[str, Any]:
        """The winning values."""
        settings = self.settings
        sampler = PointSampler(self.cell.space, settings, lambda values: repr(self._setup(values).used))
        rungs = sorted({*(settings.rungs if settings.halving else ()), 1.0})
        at_once = self._size if settings.sampler == "grid" else settings.batch
        while left := self._size - len(self.points):
            asked = list(itertools.islice(iter(sampler.ask, None), min(at_once, left)))
            if not asked:
                self._size = len(self.points)
            await self._score(batch := list(map(self._add_point, asked)), rungs[0])
            sampler.tell([point.merit for point in batch])
        survivors = self.points
        for share in rungs[1:]:
            ranked, kept = _ranked(survivors), math.ceil(round(len(survivors) * settings.keep, 9))
            for point in ranked[kept:]:
                point.summary.stopped_early = True
            await self._score(survivors := ranked[:kept], share)
        if not (ranked := _ranked(survivors)):
            cause = next(point.summary.error for point in self.points if point.summary.error)
            raise StageError(f"no point of the search ran to its end. The first to fail: {cause}")
        self.winner = ranked[0]
        return as_settings(self.cell.space, self.winner.summary.values)

    def summary(self, cell: int, finished: bool) -> SearchSummary:
        return SearchSummary(
            cell=cell,
            objective=self.objective,
            seeds=self.seeds,
            points=[point.summary for point in self.points if all(trial.ended for trial in point.trials)],
            winner=self.winner.summary.number if self.winner else None,
            importances=self.study().importances() if finished else {},
        )

    def _setup(self, values: Values) -> Setup:
        """A method that fits on validation cannot be ranked by it, so the trial that it refits is tuned instead."""
        setup = self._sweep.searched(self.cell, as_settings(self.cell.space, values))
        if setup.spec.method.kind.fits_on_validation:
            (first_stage,) = setup.spec.earlier().values()
            return replace(setup, spec=first_stage)
        return setup

    def _add_point(self, values: Values) -> Point:
        setup = self._setup(values)
        summary = SearchPoint(number=len(self.points), values=values, score=None, steps=0)
        trials = [PlannedTrial(setup, self._select, seed, self.cell, is_row=False) for seed in self.seeds]
        self.points.append(Point(trials, summary))
        return self.points[-1]

    async def _score(self, points: list[Point], share: float) -> None:
        """Train these points for this share of the run, and score them there."""
        start = self._builder.tasks.start

        async def score(point: Point) -> None:
            found = await all_of(start(self._score_trial(trial, share)) for trial in point.trials)
            summary, scored = point.summary, [each for each in found if each]
            if len(scored) < len(found):
                point.merit, summary.score = -math.inf, None
                summary.error = next(trial.error for trial in point.trials if trial.error)
            else:
                summary.score, point.merit, steps = map(fmean, zip(*scored, strict=True))
                summary.steps = round(steps)

        await all_of(start(score(point)) for point in points)

    async def _score_trial(self, trial: PlannedTrial, share: float) -> tuple[float, float, int] | None:
        """The objective, its merit and the steps trained; None if the trial failed."""
        if not (stage := await self._trials.run(trial, share)):
            return None
        finder = trial.stage.finder.key if trial.stage and trial.stage.finder else None
        store = self._builder.store
        # A trial that has run further is scored as it stood, so that what else is stored changes nothing.
        return validation_score(store, stage.ref, trial.select, self.objective, finder, trial.evaluations)


def _objective(cell: Cell, data: LabelledData, select: str) -> str:
    assert cell.search
    method = cell.setup.spec.method.kind
    if method.fits_on_validation and (method.trains or len(cell.setup.spec.earlier()) != 1):
        raise InputError(f"search: {method.name} trains on the validation split, so that cannot rank its settings")
    if not data.metrics["val"]:
        raise InputError(
            f"search: this {data.choice.dataset} has no validation split to rank settings by. Give it one, or hold "
            "out training data with data.val_fraction: 20%, and name a score such as search.objective: val_balanced."
        )
    auto = data.task.auto_metric()
    objective = cell.search.objective or (select if select != "last" else auto and f"val_{auto}")
    if not objective:
        raise InputError(
            f"search: the default score needs validation inputs that are known to conflict with the bias, and this "
            f"{data.choice.dataset} has too few. Name a score with search.objective. "
            f"Accepted: {', '.join(f'val_{metric}' for metric in data.metrics['val'])}."
        )
    return objective


def _ranked(points: list[Point]) -> list[Point]:
    """Best first, without those that failed. Ties go to the earlier point."""
    return sorted((p for p in points if not p.summary.error), key=lambda p: (-p.merit, p.summary.number))
