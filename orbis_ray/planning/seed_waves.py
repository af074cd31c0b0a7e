"""The waves of `seeds: auto`: judge every contrast, give seeds to the rows of those still open, and look again."""

from collections.abc import Callable, Sequence
from typing import Any

from orbis_ray.evaluation.looks import next_wave
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.planning.rows import PlannedRows
from orbis_ray.planning.trials import PlannedTrial
from orbis_ray.results.cells import grouped
from orbis_ray.results.rows import Results
from orbis_ray.results.summary import summarise


class SeedWaves:
    """Adds seeds until no contrast is open, or its rows are at the cap.

    A look waits for its whole wave, and reads the store alone. So the seeds that a row gets depend neither on the order
    in which trials end nor on what else is stored, and a sweep that is run again goes through the same waves.
    """

    def __init__(
        self,
        cells: Sequence[PlannedRows],
        cap: int,
        results: Callable[[], Results],
        train: Callable[[PlannedRows, PlannedTrial], Promise[Any]],
    ) -> None:
        self._cells, self._cap, self._results, self._train = cells, cap, results, train
        self.has_ended = False

    async def run(self, first_wave: Sequence[Promise[Any]]) -> None:
        """Take the first look once all tuning and the first seeds are done, and then all the others."""
        await all_of(first_wave)
        twins = self._twins()
        while wave := self._next_wave():
            added = [
                (rows, trial) for at, count in wave.items() for rows in twins[at] for trial in rows.add_seeds(count)
            ]
            await all_of(self._train(rows, trial) for rows, trial in added)
        self.has_ended = True

    def most_further(self) -> list[tuple[PlannedRows, int]]:
        """For each cell that does not repeat another, the most seeds that the waves may yet add to it."""
        if self.has_ended:
            return []
        distinct = dict.fromkeys(same[0] for same in self._twins())
        return [(rows, self._cap - len(rows.trials)) for rows in distinct]

    def _next_wave(self) -> dict[int, int]:
        seeds = {position: len(rows.trials) for position, rows in enumerate(self._cells)}
        contrasts = [[cell.position for cell in cells] for cells in summarise(self._results()).open_contrasts]
        return next_wave(contrasts, seeds, self._cap)

    def _twins(self) -> list[list[PlannedRows]]:
        """For each cell, all the cells that have its very trials. Further seeds for one cost nothing for the others."""

        def trials(rows: PlannedRows) -> object:
            keys = tuple(trial.stage.ref for trial in rows.trials if trial.stage)
            return (keys, rows.cell.setup.data) if len(keys) == len(rows.trials) else rows

        groups = grouped(self._cells, trials)
        return [groups[trials(rows)] for rows in self._cells]
