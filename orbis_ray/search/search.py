"""One cell's search. Optuna is asked in batches of a fixed size and told in the order of asking, so a search repeats
exactly whatever finishes first, and resumes or extends by replaying the stored trials.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from orbis_ray.errors import InputError, StageError
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import all_of
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.planning.trials import PlannedTrial, Trials
from orbis_ray.spec.cells import Cell
from orbis_ray.spec.search import Range, SearchSettings
from orbis_ray.store.plans import SearchPoint

if TYPE_CHECKING:
    import optuna

_KEPT_SHARE = 4
_RUNGS = (0.2, 0.4, 1.0)
"""The shares of the run at which successive halving compares points. Any earlier, a strong regulariser still lags."""
_RANDOM_START = 8


@dataclass(eq=False)
class Point:
    trial: PlannedTrial
    summary: SearchPoint
    merit: float = -math.inf
    """The score, turned so that higher is better."""


class Search:
    def __init__(self, cell: Cell, settings: SearchSettings, data: LabelledData, select: str) -> None:
        self.cell, self.settings, self._task = cell, settings, data.task
        self.objective = _objective(cell, settings, data, select)
        self.points: list[Point] = []
        self.winner: Point | None = None

    async def run(
        self, builder: Builder, trials: Trials, at: Callable[[dict[str, Any]], PlannedTrial]
    ) -> dict[str, Any]:
        """The winning values. `at` plans the cell's trial with some values."""
        study, rungs = self._new_study(), _RUNGS if self.settings.halving else _RUNGS[-1:]

        async def score(points: list[Point], share: float) -> None:
            await all_of(builder.tasks.start(self._score(point, share, builder, trials)) for point in points)

        while (left := self.settings.trials - len(self.points)) > 0:
            with warnings.catch_warnings(action="ignore"):  # some of Optuna's samplers call themselves experimental
                asked = [study.ask(self.distributions()) for _ in range(min(self.settings.batch, left))]
            batch = [self._point(each.number, each.params, at) for each in asked]
            self.points += batch
            await score(batch, rungs[0])
            for point in batch:
                study.tell(point.summary.number, point.merit)
        survivors = self.points
        for share in rungs[1:]:
            ranked, kept = _ranked(survivors), math.ceil(len(survivors) / _KEPT_SHARE)
            for point in ranked[kept:]:
                point.summary.stopped_early = True
            await score(survivors := ranked[:kept], share)
        if not (ranked := _ranked(survivors)):
            cause = next(point.summary.error for point in self.points if point.summary.error)
            raise StageError(f"no point of the search ran to its end. The first to fail: {cause}")
        self.winner = ranked[0]
        return self.values(self.winner.summary.values)

    def distributions(self) -> dict[str, "optuna.distributions.BaseDistribution"]:
        return {key: _distribution(span) for key, span in self.cell.space.items()}

    def values(self, sampled: dict[str, Any]) -> dict[str, Any]:
        choices = {key: span.values for key, span in self.cell.space.items() if span.kind == "choice"}
        return sampled | {key: {_choice(v): v for v in values}[sampled[key]] for key, values in choices.items()}

    def _new_study(self) -> "optuna.Study":
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = self.settings.seed
        with warnings.catch_warnings(action="ignore"):
            sampler = {
                "tpe": lambda: optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_START),
                "random": lambda: optuna.samplers.RandomSampler(seed),
                "qmc": lambda: optuna.samplers.QMCSampler(seed=seed, scramble=True),
            }[self.settings.sampler]()
        return optuna.create_study(sampler=sampler, direction="maximize")

    def _point(self, number: int, sampled: dict[str, Any], at: Callable[[dict[str, Any]], PlannedTrial]) -> Point:
        return Point(at(self.values(sampled)), SearchPoint(number=number, values=sampled, score=None, steps=0))

    async def _score(self, point: Point, share: float, builder: Builder, trials: Trials) -> None:
        trial, train = point.trial, point.trial.setup.spec.train
        steps = train.total_steps(len(self._task.labels["train"]))
        total = math.ceil(steps / train.evaluation_period(steps))
        evaluations = max(1, round(share * total))
        stage = await trials.run(trial, evaluations if evaluations < total else None)
        if stage is None:
            point.merit, point.summary.score, point.summary.error = -math.inf, None, trial.error
            return
        # A trial that has run further is scored as it stood, so that what else is stored changes nothing.
        curve = builder.store[stage.ref].meta["curve"][: evaluations if evaluations < total else None]
        chosen = (
            curve[-1] if trial.select == "last" else max(reversed(curve), key=lambda p: self._merit(p, trial.select))
        )
        point.merit = self._merit(chosen, self.objective)
        point.summary.score, point.summary.steps = chosen[self.objective], int(curve[-1]["step"])

    def _merit(self, evaluation: dict[str, float], column: str) -> float:
        return self._task.higher_is_better(column.removeprefix("val_"), evaluation[column])

    @property
    def minimises(self) -> bool:
        return self.objective.removeprefix("val_") in self._task.lower_is_better


def _objective(cell: Cell, settings: SearchSettings, data: LabelledData, select: str) -> str:
    if (method := cell.setup.spec.method.kind).fits_on_validation:
        raise InputError(f"search: {method.name} fits on the validation images, so they cannot rank its settings")
    if not data.metrics["val"]:
        raise InputError(
            f"search: this {data.choice.dataset} has no validation images to rank settings by. Give it a validation "
            "split, or hold out training images with data.val_fraction: 20%, and name a score such as "
            "search.objective: val_balanced."
        )
    auto = data.task.auto_metric()
    objective = settings.objective or (select if select != "last" else auto and f"val_{auto}")
    if not objective:
        raise InputError(
            f"search: the default score needs five validation images of each class that are known to conflict with the "
            f"bias, and this {data.choice.dataset} lacks them. Name a score with search.objective. "
            f"Accepted: {', '.join(f'val_{metric}' for metric in data.metrics['val'])}."
        )
    data.check_validation_metric("search.objective", objective)
    return objective


def _ranked(points: list[Point]) -> list[Point]:
    """Best first, without those that failed. Ties go to the earlier point."""
    return sorted((p for p in points if not p.summary.error), key=lambda p: (-p.merit, p.summary.number))


def _choice(value: Any) -> Any:
    """Optuna stores only scalars."""
    return repr(value) if isinstance(value, list | dict) else value


def _distribution(span: Range) -> "optuna.distributions.BaseDistribution":
    from optuna import distributions

    if span.kind == "choice":
        return distributions.CategoricalDistribution([_choice(value) for value in span.values])
    low, high = span.values
    if span.kind == "int":
        return distributions.IntDistribution(low, high)
    return distributions.FloatDistribution(low, high, log=span.kind == "loguniform")
