"""One cell's rows while a sweep is planned."""

from dataclasses import dataclass, field
from typing import Any

from orbis_ray.planning.trials import PlannedTrial
from orbis_ray.planning.tuning import Tuning
from orbis_ray.spec.cell import Cell


@dataclass(eq=False)
class PlannedRows:
    """One cell's trials, one per seed. Under `seeds: auto` they grow in number."""

    cell: Cell
    select: str
    trials: list[PlannedTrial]
    tuning: Tuning | None
    """Its own search or tuned grid."""
    searched: dict[str, Any] = field(default_factory=dict)
    """The values that tuning has given its undecided settings."""
    is_decided: bool = True
    """False while its trials wait for tuning to say what they are."""

    @property
    def trials_unasked(self) -> int:
        """How many trials wait for tuning: the coming points of its own, and then the rows."""
        if self.is_decided or self.trials[0].error:
            return 0
        return len(self.trials) + (self.tuning.trials_unasked if self.tuning else 0)

    def add_seeds(self, count: int) -> list[PlannedTrial]:
        """Give it trials for the first `count` seeds, and return the new ones."""
        first, seeds = self.trials[0], range(len(self.trials), count)
        added = [
            PlannedTrial(first.setup, self.select, seed, self.cell, thresholds_for=first.thresholds_for)
            for seed in seeds
        ]
        self.trials += added
        return added
