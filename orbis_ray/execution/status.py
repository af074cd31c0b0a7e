"""How far a running sweep has got, and how long the rest should take."""

import heapq
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from orbis_ray.execution.events import Events
from orbis_ray.graph.builder import Work
from orbis_ray.planning.counts import Counts, count
from orbis_ray.planning.planner import Planner
from orbis_ray.planning.trials import PlannedTrial

_ACTIVITIES = {
    "trials": "training",
    "paused": "training",
    "simclr": "training SimCLR",
    "weights": "loading weights",
    "packs": "decoding images",
    "labels": "decoding images",
    "fingerprints": "reading images",
    "embeddings": "embedding",
    "screens": "looking for duplicates",
    "scores": "scoring",
    "galleries": "scoring",
}
WAITING = "waiting for workers"
_SHORTEST_PERIOD = 0.25
_SHARE_OF_TIME = 0.01
_SECONDS_BEFORE_AN_ESTIMATE = 2.0
_TRIALS_SHOWN = 3


class RunningTrial(NamedTuple):
    """A trial in training, with the name and value of its latest validation score if it has one."""

    label: str
    share: float
    score: tuple[str, float] | None


@dataclass(frozen=True)
class Status:
    """What a sweep is doing at one moment."""

    activity: str
    counts: Counts | None = None
    share: float = 0.0
    """Of the work, by its rough cost."""
    seconds_left: float | None = None
    slowest: tuple[RunningTrial, ...] = ()
    """The trials in training that have most left to do."""


class StatusMeter:
    """Reads a sweep's status from its planner and events, no more often than costs a hundredth of the time."""

    def __init__(self, planner: Planner, events: Events) -> None:
        self._planner, self._events = planner, events
        self._next_reading = 0.0
        self._first: tuple[float, float] | None = None
        """The time, and the work done, when heavy work first made progress."""
        self._trials: dict[str, tuple[str, PlannedTrial] | None] = {}

    def read(self) -> Status | None:
        """None if the last reading is still fresh."""
        now, builder, running = time.monotonic(), self._planner.builder, self._events.running
        if now < self._next_reading or not builder.missing:
            return None
        done, left, seconds_left = builder.seconds_done, self._planner.seconds_left(), None
        if self._first is None and any(work.stage.device and work.share for work in running):
            self._first = (now, done)
        if self._first and now - self._first[0] >= _SECONDS_BEFORE_AN_ESTIMATE and done > self._first[1]:
            seconds_left = left * (now - self._first[0]) / (done - self._first[1])
        begun = [work for work, assignment in running.items() if not assignment.waiting_since]
        activities = Counter(_ACTIVITIES.get(work.stage.ref.kind, "working") for work in begun)
        activity = ", ".join(name for name, _ in activities.most_common(2)) or WAITING
        trials = (work for work in begun if work.stage.group and work.share)
        slowest = heapq.nlargest(_TRIALS_SHOWN, trials, key=lambda work: work.stage.seconds * (1 - work.share))
        share = done / max(done + left, 1e-9)
        status = Status(activity, count(self._planner), share, seconds_left, tuple(map(self._shown, slowest)))
        self._next_reading = now + max(_SHORTEST_PERIOD, (time.monotonic() - now) / _SHARE_OF_TIME)
        return status

    def settings_of(self, work: Work) -> dict[str, Any]:
        """A trial's settings by dotted name. One that only serves others, such as a voter, has just a label."""
        label, trial = self._planned(work) or (work.stage.label, None)
        return {"label": label} | (trial.setup.used | {"seed": trial.seed} if trial else {})

    def _shown(self, work: Work) -> RunningTrial:
        label, trial = self._planned(work) or (work.stage.label, None)
        point = self._events.running[work].latest.get(work, {})
        names = [name for name in (trial.select if trial else "", *point) if name.startswith("val_") and name in point]
        return RunningTrial(label, work.share, (names[0], point[names[0]]) if names else None)

    def _planned(self, work: Work) -> tuple[str, PlannedTrial] | None:
        key = work.stage.key_inputs.get("trial", work.stage.ref.key)
        if key not in self._trials:
            for rows in self._planner.cells:
                for trial in (*rows.trials, *(rows.search.trials if rows.search else ())):
                    if trial.stage and trial.stage.ref.key not in self._trials:
                        self._trials[trial.stage.ref.key] = (f"{rows.cell.label}, seed {trial.seed}", trial)
        return self._trials.setdefault(key, None)
