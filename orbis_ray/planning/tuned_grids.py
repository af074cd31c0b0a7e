"""Choosing among the cells of a tuned grid before any row trains, as `seeds: auto` and ablations do."""

from typing import Any

from orbis_ray.errors import StageError
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import all_of
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.planning.searches import Search
from orbis_ray.planning.trials import PlannedTrial, Trials
from orbis_ray.planning.tuning import Tuning
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.layers import Layer
from orbis_ray.spec.search import Range
from orbis_ray.store.plans import SearchSummary

_SEEDS = 3
"""For each cell outside a race, or as many as the sweep reports if those are fewer. One alone can lose three points."""


class TunedGrid(Tuning):
    """A tuning whose points are the cells of a grid. A cell that has a search takes part at that search's winner."""

    kind = "tuned grid"

    def __init__(
        self, cell: Cell, select: str, data: LabelledData, sweep: Sweep, builder: Builder, trials: Trials
    ) -> None:
        super().__init__(cell, select, data, sweep, builder, trials, min(_SEEDS, len(sweep.seeds)))
        self.searches = {
            candidate: Search(candidate, select, data, sweep, builder, trials)
            for candidate in cell.candidates
            if candidate.space
        }
        self._size = len(cell.candidates)
        for key in cell.undecided:
            used = [each.setup.used[key] for each in cell.candidates if key in each.axes and key in each.setup.used]
            if used:
                self.ranges[key] = Range("choice", list({repr(value): value for value in used}.values()))

    @property
    def trials(self) -> list[PlannedTrial]:
        return [*(trial for search in self.searches.values() for trial in search.trials), *super().trials]

    @property
    def trials_unasked(self) -> int:
        return sum(search.trials_unasked for search in self.searches.values()) + super().trials_unasked

    def summary(self, cell: int, finished: bool) -> SearchSummary:
        summary = super().summary(cell, finished)
        summary.searches = [search.summary(cell, finished) for search in self.searches.values()]
        return summary

    def _values(self, given: Layer) -> dict[str, Any]:
        used = self._sweep.resolved(given).used
        return {key: used.get(key) for key in self.cell.undecided}

    async def _try_points(self) -> None:
        candidates = self.cell.candidates
        found = await all_of(self._builder.tasks.start(self._settings(cell)) for cell in candidates)
        for cell, given in zip(candidates, found, strict=True):
            if not isinstance(given, StageError):
                self._add_point(cell, given)
        self._size = len(self.points)
        if not self.points:
            raise next(each for each in found if isinstance(each, StageError))
        await self._first_scores(self.points)

    async def _settings(self, cell: Cell) -> Layer | StageError:
        """What a cell takes part with, or why its search failed. The other cells go on without it."""
        try:
            return await self.searches[cell].run() if cell.space else cell.given
        except StageError as error:
            return error
