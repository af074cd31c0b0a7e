"""How far a running sweep has got, and how long the rest should take."""

import heapq
import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from orbis_ray.execution.events import Events
from orbis_ray.graph.builder import Work
from orbis_ray.planning.counts import Counts, count
from orbis_ray.planning.planner import Planner

_ACTIVITIES = {
    "trials": "training",
    "paused": "training",
    "simclr": "training SimCLR",
    "weights": "loading weights",
    "packs": "decoding images",
    "labels": "decoding images",
    "fingerprints": "reading images",
    "indexes": "reading open images",
    "embeddings": "embedding",
    "screens": "looking for duplicates",
    "scored": "scoring",
    "scores": "scoring",
    "galleries": "scoring",
}
WAITING = "waiting for workers"
_SHORTEST_PERIOD = 0.25
_SHARE_OF_TIME = 0.01
_SECONDS_BEFORE_AN_ESTIMATE = 2.0
_SECONDS_BEFORE_WAITING = 5.0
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
    """How much of the work is done, by its rough cost."""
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

    def read(self) -> Status | None:
        """The sweep's status, or None if the last reading is still fresh."""
        now, builder, running = time.monotonic(), self._planner.builder, self._events.running
        if now < self._next_reading or not builder.missing:
            return None
        done = sum(work.stage.seconds * work.share for work in builder.missing.values())
        left, seconds_left = self._planner.seconds_left(), None
        if self._first is None and any(work.stage.device and work.share for work in running):
            self._first = (now, done)
        if self._first and now - self._first[0] >= _SECONDS_BEFORE_AN_ESTIMATE and done > self._first[1]:
            seconds_left = left * (now - self._first[0]) / (done - self._first[1])
        begun = [work for work, assignment in running.items() if not assignment.waiting_since]
        if not begun and (heard := self._events.last_heard) and now - heard < _SECONDS_BEFORE_WAITING:
            begun = list(running)  # of a short stage, the start and the end are told together
        activities = Counter(_ACTIVITIES.get(work.stage.ref.kind, "working") for work in begun)
        activity = ", ".join(name for name, _ in activities.most_common(2)) or (WAITING if running else "working")
        trials = (work for work in begun if work.stage.group and work.share)
        slowest = heapq.nlargest(_TRIALS_SHOWN, trials, key=lambda work: work.seconds_left)
        share = done / max(done + left, 1e-9)
        status = Status(activity, count(self._planner), share, seconds_left, tuple(map(self._shown, slowest)))
        self._next_reading = now + max(_SHORTEST_PERIOD, (time.monotonic() - now) / _SHARE_OF_TIME)
        return status

    def _shown(self, work: Work) -> RunningTrial:
        trial, point = self._planner.trials.by_stage.get(work.stage.ref), work.point
        names = [name for name in (trial.select if trial else "", *point) if name.startswith("val_") and name in point]
        return RunningTrial((trial or work.stage).label, work.share, (names[0], point[names[0]]) if names else None)
