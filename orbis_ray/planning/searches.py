"""The search of one cell: asking a sampler for points."""

import itertools
import math
from dataclasses import replace
from typing import Any

from orbis_ray.evaluation.bounds import score_of
from orbis_ray.graph.builder import Builder
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.planning.trials import Trials
from orbis_ray.planning.tuning import Tuning
from orbis_ray.search.sampling import PointSampler, Values, as_settings, as_values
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
        super().__init__(cell, select, data, sweep, builder, trials, seeds=1)
        wanted = math.inf if self.settings.sampler == "grid" else self.settings.trials
        self._size = int(min(wanted, combinations(cell.space)))

    def study(self) -> Study:
        """Its points in the form that Optuna's tools read."""
        minimises = self._data.task.higher_is_better(score_of(self.objective).removeprefix("val_"), 1) < 0
        points = [(p.summary, stage.ref.key if (stage := p.trials[0].stage) else None) for p in self.points]
        return Study(replace(self.cell, space=self.ranges), self.objective, minimises, points)

    def summary(self, cell: int, finished: bool) -> SearchSummary:
        summary = super().summary(cell, finished)
        summary.importances = self.study().importances() if finished else {}
        return summary

    async def _try_points(self) -> None:
        settings = self.settings
        sampler = PointSampler(self.cell.space, settings, lambda values: repr(self._setup(self._given(values)).used))
        at_once = self._size if settings.sampler == "grid" else settings.batch
        while left := self._size - len(self.points):
            asked = list(itertools.islice(iter(sampler.ask, None), min(at_once, left)))
            if not asked:
                self._size = len(self.points)
            batch = [self._add_point(self.cell, self._given(values)) for values in asked]
            await self._first_scores(batch)
            sampler.tell([point.merit() for point in batch])

    def _may_widen(self, key: str) -> bool:
        return key in self.cell.shipped if self.settings.widen is None else self.settings.widen

    def _values(self, given: Layer) -> dict[str, Any]:
        return as_values({key: given[key].written for key in self.cell.space})

    def _given(self, values: Values) -> Layer:
        return self.cell.at(as_settings(self.cell.space, values))
