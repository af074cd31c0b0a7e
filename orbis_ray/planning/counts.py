"""How many trials a sweep has, and what became of them."""

from dataclasses import dataclass

from orbis_ray.planning.planner import Planner
from orbis_ray.store.entries import Ref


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


def count(planner: Planner, made_before: frozenset[Ref] = frozenset(), embedded_before: int = 0) -> Counts:
    """The other arguments are what an earlier planning of this invocation made."""
    points = [trial for search in planner.searches for trial in search.trials]
    trials = [trial for trial in points if not trial.error]
    trials += [t for rows in planner.cells for t in rows.trials if not rows.search or rows.searched or t.error]
    ranks: dict[object, int] = {}
    for trial in trials:
        trained = trial.trained or bool(trial.stage and trial.stage.ref in made_before)
        rank = 3 if trial.error else 2 if not trial.ended else int(trained)
        identity = planner.trials.identity(trial)
        ranks[identity] = max(rank, ranks.get(identity, 0))
    reused, trained_now, _, failed = (list(ranks.values()).count(rank) for rank in range(4))
    unasked = sum(rows.trials_unasked for rows in planner.cells)
    return Counts(
        rows=sum(len(rows.trials) for rows in planner.cells),
        trials=len(ranks) + unasked,
        reused=reused,
        trained=trained_now,
        failed=failed,
        embedded=planner.pools.embedded() + embedded_before,
        failed_search_points=sum(bool(trial.error) for trial in points),
    )
