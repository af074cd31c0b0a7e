"""The search of one cell: asking a sampler for points, and successive halving."""

import itertools
import math

from orbis_ray.graph.builder import Builder
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.planning.trials import Trials
from orbis_ray.planning.tuning import Point, Tuning, ranked
from orbis_ray.search.sampling import PointSampler, Values, as_settings
from orbis_ray.search.studies import Study
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.layers import Layer
from orbis_ray.spec.search import combinations
from orbis_ray.store.plans import SearchSummary


class Search(Tuning):
    """A tuning whose points come from a sampler."""

    def __init__(
        self, cell: Cell, select: str, data: LabelledData, sweep: Sweep, builder: Builder, trials: Trials
    ) -> None:
        assert cell.search
        super().__init__(cell, select, data, sweep, builder, trials, cell.search.seeds)
        self.settings = cell.search
        wanted = math.inf if self.settings.sampler == "grid" else self.settings.trials
        self._size = int(min(wanted, combinations(cell.space)))

    @property
    def trials_unasked(self) -> int:
        return (self._size - len(self.points)) * len(self.seeds)

    def study(self) -> Study:
        """Its points in the form that Optuna's tools read."""
        minimises = self._data.task.higher_is_better(self.objective.removeprefix("val_"), 1) < 0
        points = [(p.summary, stage.ref.key if (stage := p.trials[0].stage) else None) for p in self.points]
        return Study(self.cell, self.objective, minimises, points)

    def summary(self, cell: int, finished: bool) -> SearchSummary:
        summary = super().summary(cell, finished)
        summary.importances = self.study().importances() if finished else {}
        return summary

    async def _contenders(self) -> list[Point]:
        settings = self.settings
        sampler = PointSampler(self.cell.space, settings, lambda values: repr(self._setup(self._given(values)).used))
        rungs = sorted({*(settings.rungs if settings.halving else ()), 1.0})
        at_once = self._size if settings.sampler == "grid" else settings.batch
        while left := self._size - len(self.points):
            asked = list(itertools.islice(iter(sampler.ask, None), min(at_once, left)))
            if not asked:
                self._size = len(self.points)
            batch = [self._add_point(self.cell, self._given(values), values) for values in asked]
            await self._score(batch, rungs[0])
            sampler.tell([point.merit for point in batch])
        survivors = self.points
        for share in rungs[1:]:
            ranking, kept = ranked(survivors), math.ceil(round(len(survivors) * settings.keep, 9))
            for point in ranking[kept:]:
                point.summary.stopped_early = True
            await self._score(survivors := ranking[:kept], share)
        return survivors

    def _given(self, values: Values) -> Layer:
        return self.cell.at(as_settings(self.cell.space, values))
