"""Choosing among the cells of a tuned grid before any row trains, as `seeds: auto` and ablations do."""

from orbis_ray.errors import StageError
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import all_of
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.planning.searches import Search
from orbis_ray.planning.trials import PlannedTrial, Trials
from orbis_ray.planning.tuning import Point, Tuning
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.layers import Layer

_SEEDS = 3
"""Choosing on one seed loses up to three points. A sweep that reports fewer seeds than this tunes on as many."""


class TunedGrid(Tuning):
    """A tuning whose points are the cells of a grid. A cell that has a search takes part at that search's winner."""

    kind = "tuned grid"

    def __init__(
        self, cell: Cell, select: str, data: LabelledData, sweep: Sweep, builder: Builder, trials: Trials
    ) -> None:
        is_given = cell.search and "seeds" in cell.search.model_fields_set
        seeds = cell.search.seeds if cell.search and is_given else min(_SEEDS, len(sweep.seeds))
        super().__init__(cell, select, data, sweep, builder, trials, seeds)
        self.searches = {
            candidate: Search(candidate, select, data, sweep, builder, trials)
            for candidate in cell.candidates
            if candidate.space
        }
        self._cells_left = len(cell.candidates)

    @property
    def trials(self) -> list[PlannedTrial]:
        return [*(trial for search in self.searches.values() for trial in search.trials), *super().trials]

    @property
    def trials_unasked(self) -> int:
        return sum(search.trials_unasked for search in self.searches.values()) + self._cells_left * len(self.seeds)

    async def _contenders(self) -> list[Point]:
        candidates = self.cell.candidates
        found = await all_of(self._builder.tasks.start(self._settings(cell)) for cell in candidates)
        self._cells_left = 0
        for cell, given in zip(candidates, found, strict=True):
            if not isinstance(given, StageError):
                used = self._sweep.resolved(given).used
                self._add_point(cell, given, {key: used.get(key) for key in self.cell.undecided})
        if not self.points:
            raise next(each for each in found if isinstance(each, StageError))
        await self._score(self.points)
        return self.points

    async def _settings(self, cell: Cell) -> Layer | StageError:
        """What a cell takes part with, or why its search failed. The other cells go on without it."""
        try:
            return await self.searches[cell].run() if cell.space else cell.given
        except StageError as error:
            return error
