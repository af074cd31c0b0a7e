"""How many trials a sweep has, and what became of them."""

from collections import Counter
from dataclasses import dataclass

from orbis_ray.planning.planner import Planner

_REUSED, _TRAINED, _LEFT, _FAILED = range(4)
"""A trial that several rows share has the last of these states that any of them is in."""


@dataclass(frozen=True)
class Counts:
    """The rows of a sweep, and its trials by what became of them."""

    rows: int
    trials: int
    """Distinct ones, those of searches included. While keys are pending, an upper bound."""
    reused: int
    trained: int
    failed: int
    embedded: int
    """Open images embedded now."""
    failed_search_points: int
    """A search goes on without these, so they are in neither `trials` nor `failed`."""

    @property
    def left(self) -> int:
        return self.trials - self.reused - self.trained - self.failed


def count(planner: Planner) -> Counts:
    points = [trial for tuning in planner.tunings for trial in tuning.trials]
    trials = [trial for trial in points if not trial.error]
    trials += [t for rows in planner.cells for t in rows.trials if rows.is_decided or t.error]
    states: dict[object, int] = {}
    for trial in trials:
        state = _FAILED if trial.error else _LEFT if not trial.ended else _TRAINED if trial.trained else _REUSED
        identity = planner.trials.identity(trial)
        states[identity] = max(state, states.get(identity, state))
    found = Counter(states.values())
    return Counts(
        rows=sum(len(rows.trials) for rows in planner.cells),
        trials=len(states) + sum(rows.trials_unasked for rows in planner.cells),
        reused=found[_REUSED],
        trained=found[_TRAINED],
        failed=found[_FAILED],
        embedded=planner.builder.tally.embedded,
        failed_search_points=sum(bool(trial.error) for trial in points),
    )
