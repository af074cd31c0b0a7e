"""What each line of the summary cost to train, from the stored records alone. So a rerun reports the same."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from orbis_ray.results.cells import CellResult
from orbis_ray.results.summary import Summary, SummaryLine
from orbis_ray.results.tuning import rivals, with_inner
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.plans import PlannedRow, SearchSummary
from orbis_ray.store.records import CHOSEN_KIND, TRIAL_KIND


class Cost(NamedTuple):
    """Steps and device-seconds of training. Either is None where a record that it needs is not in the store."""

    steps: float | None
    seconds: float | None


@dataclass(frozen=True)
class LineCost:
    """The compute behind one line of the summary."""

    parameters: int | None
    """Those of the network that predicts."""
    trial: Cost
    """One reported trial: the mean over the seeds."""
    earlier: Cost
    """The finders, voters, teachers and first stages of one reported trial."""
    tuning_trials: int
    tuning: Cost
    """All the trials that only served to choose its settings, with the earlier stages that only they needed."""


_UNKNOWN = Cost(None, None)


def line_costs(summary: Summary) -> dict[CellResult, LineCost]:
    """The cost of each line that has a finished seed, by the line's cell."""
    records = _Records(summary.results.store)
    searches = {search.cell: search for search in summary.results.plan.searches}
    return {line.cell: _line_cost(line, searches, records) for line in summary.lines if line.cell.records}


class _Records:
    """The stored records of trainings, each named as `<kind>/<key>`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.meta = cache(self._meta)

    def cost(self, name: str, steps: int | None = None) -> Cost:
        """The cost of one training, or of its first `steps`."""
        meta = self.meta(name)
        if "steps" not in meta:
            return _UNKNOWN
        if steps is not None and steps < meta["steps"]:
            return Cost(steps, meta["seconds"] * steps / meta["steps"])
        return Cost(meta["steps"], meta["seconds"])

    def with_earlier(self, names: Iterable[str]) -> set[str]:
        """These trainings, and all that they rest on."""
        found = set()
        for name in names:
            meta = self.meta(name)
            found |= {meta.get("chosen_from", name), *self.with_earlier(meta.get("earlier", {}).values())}
        return found

    def _meta(self, name: str) -> dict[str, Any]:
        entry = self._store.get(Ref(*name.split("/")))
        if entry is None:
            return {}
        # A checkpoint that a rule chose has a copy of its trial's record, which must not be counted twice.
        is_chosen = entry.ref.kind == CHOSEN_KIND
        return entry.meta | ({"chosen_from": f"{TRIAL_KIND}/{entry.key_inputs['trial']}"} if is_chosen else {})


def _line_cost(line: SummaryLine, searches: dict[int, SearchSummary], records: _Records) -> LineCost:
    trials, earlier, reported = [], [], set()
    for row in line.cell.finished_rows:
        stages = records.with_earlier(_trainings(row))
        trials.append(records.cost(_name(row.key)))
        earlier.append(_total(map(records.cost, stages - {_name(row.key)})))
        reported |= stages
    cells = rivals(line)
    others = [row for cell in cells if cell is not line.cell for row in cell.rows]
    # By name: the steps at which halving stopped it, or None.
    tried: dict[str, int | None] = {_name(row.key): None for row in others if row.key and not row.error}
    finders = [_name(row.finder) for row in others if row.finder]
    unnamed = []  # release 0.2.0 stored the steps of a search's points, and not their keys
    for search in (each for cell in cells if cell.position in searches for each in with_inner(searches[cell.position])):
        for point in search.points:
            for key, paused in itertools.zip_longest(point.trials, point.paused):
                name = f"paused/{paused}" if paused and records.meta(f"paused/{paused}") else _name(key)
                tried[name] = point.steps if paused else None
            if point.seeds is None and not point.error:
                unnamed += [Cost(point.steps, None)] * max(1, len(search.seeds))
    stages = records.with_earlier([*tried, *finders]) - reported
    tuning = _total([*unnamed, *(records.cost(name, tried.get(name)) for name in sorted(stages))])
    # The record of a row with thresholds is that of its predictions, which has no network.
    parameters = records.meta(_name(line.cell.finished_rows[0].key)).get("parameters")
    return LineCost(parameters, _mean(trials), _mean(earlier), len(tried) + len(unnamed), tuning)


def _trainings(row: PlannedRow) -> list[str]:
    """The row's trial, and its finder, which that does not rest on if it only chooses checkpoints."""
    return [_name(key) for key in (row.key, row.finder) if key]


def _name(key: str | None) -> str:
    return f"{TRIAL_KIND}/{key}"


def _total(costs: Iterable[Cost]) -> Cost:
    costs = list(costs)
    return Cost(_sum([cost.steps for cost in costs]), _sum([cost.seconds for cost in costs]))


def _mean(costs: list[Cost]) -> Cost:
    return Cost(*(None if total is None else total / len(costs) for total in _total(costs)))


def _sum(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return math.fsum(known) if len(known) == len(values) else None
