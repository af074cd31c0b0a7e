"""What a search and a tuned grid have in common: points that train on seeds of their own, ranked on validation."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from orbis_ray.errors import InputError, StageError
from orbis_ray.evaluation.rules import LAST
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import all_of
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.planning.trials import PlannedTrial, Trials
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.layers import Layer
from orbis_ray.spec.setup import Setup
from orbis_ray.store.plans import SearchPoint, SearchSummary
from orbis_ray.training.stored import validation_score

_FIRST_SEED = 1_000_000
"""Far from the seeds that people report, so that adding seeds to a sweep leaves its tuning alone."""


@dataclass(eq=False)
class Point:
    """One set of values, with a trial for each of the tuning seeds."""

    given: Layer
    """All the settings of its cell at these values."""
    trials: list[PlannedTrial]
    summary: SearchPoint
    merit: float = -math.inf
    """The score, turned so that higher is better."""


class Tuning:
    """Finds a cell's best settings before its rows train. It runs in the planner, and awaits trials as rows do.

    A subclass says which points there are, in `_contenders`. Training and ranking them is done here.
    """

    kind = "search"
    """What messages call it."""

    def __init__(
        self, cell: Cell, select: str, data: LabelledData, sweep: Sweep, builder: Builder, trials: Trials, seeds: int
    ) -> None:
        self.cell = cell
        self._select, self._data = select, data
        self._sweep, self._builder, self._trials = sweep, builder, trials
        self.objective = self._objective()
        self.points: list[Point] = []
        self.winner: Point | None = None
        # A point that is chosen on a seed does better on that seed than it will on others.
        first, reported = _FIRST_SEED + 1000 * (cell.search.seed if cell.search else 0), set(sweep.seeds)
        unreported = (seed % 2**32 for seed in itertools.count(first) if seed % 2**32 not in reported)
        self.seeds = list(itertools.islice(unreported, seeds))

    @property
    def trials(self) -> list[PlannedTrial]:
        """The trials of the points asked for so far."""
        return [trial for point in self.points for trial in point.trials]

    @property
    def trials_unasked(self) -> int:
        """How many trials its coming points will have."""
        raise NotImplementedError

    async def run(self) -> Layer:
        """All the settings of the cell at its best point."""
        if not (contenders := ranked(await self._contenders())):
            cause = next(point.summary.error for point in self.points if point.summary.error)
            raise StageError(f"no point of the {self.kind} ran to its end. The first to fail: {cause}")
        self.winner = contenders[0]
        return self.winner.given

    def summary(self, cell: int, finished: bool) -> SearchSummary:
        """What the plan stores of it. `cell` is the position of its cell."""
        return SearchSummary(
            cell=cell,
            objective=self.objective,
            seeds=self.seeds,
            points=[point.summary for point in self.points if all(trial.ended for trial in point.trials)],
            winner=self.winner.summary.number if self.winner else None,
        )

    async def _contenders(self) -> list[Point]:
        """Add the points and have them scored. Returns those that stayed in to the end."""
        raise NotImplementedError

    def _add_point(self, cell: Cell, given: Layer, values: dict[str, Any]) -> Point:
        setup = self._setup(given)
        trials = [PlannedTrial(setup, self._select, seed, cell, is_row=False) for seed in self.seeds]
        self.points.append(
            Point(given, trials, SearchPoint(number=len(self.points), values=values, score=None, steps=0))
        )
        return self.points[-1]

    def _setup(self, given: Layer) -> Setup:
        """A method that fits on validation cannot be ranked by it, so the trial that it refits is tuned instead."""
        setup = self._sweep.resolved(given)
        if setup.spec.method.kind.fits_on_validation:
            (first_stage,) = setup.spec.earlier().values()
            return replace(setup, spec=first_stage)
        return setup

    async def _score(self, points: Sequence[Point], share: float = 1.0) -> None:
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


def ranked(points: Sequence[Point]) -> list[Point]:
    """The points from the best down, without those that failed. Ties go to the earlier point.

    One that switches an add-on off comes after all that do not, since it would be the host under the add-on's name.
    """

    def place(point: Point) -> tuple[int, float, int]:
        return len(point.trials[0].setup.switched_off), -point.merit, point.summary.number

    return sorted((point for point in points if not point.summary.error), key=place)
