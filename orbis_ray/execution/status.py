"""How far a running sweep has got, and how long the rest should take."""

import time
from collections import Counter
from dataclasses import dataclass

from orbis_ray.execution.events import Events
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
    "embeddings": "embedding",
    "screens": "looking for duplicates",
    "scores": "scoring",
    "galleries": "scoring",
}
_SHORTEST_PERIOD = 0.25
_SHARE_OF_TIME = 0.01
_SECONDS_BEFORE_AN_ESTIMATE = 2.0


@dataclass(frozen=True)
class Status:
    activity: str
    counts: Counts | None = None
    share: float = 0.0
    """Of the work, by its rough cost."""
    seconds_left: float | None = None


class StatusMeter:
    def __init__(self, planner: Planner, events: Events) -> None:
        self._planner, self._events = planner, events
        self._next_reading = 0.0
        self._first: tuple[float, float] | None = None
        """The time, and the work done, when heavy work first made progress."""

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
        activities = Counter(_ACTIVITIES.get(work.stage.ref.kind, "working") for work in running)
        activity = ", ".join(name for name, _ in activities.most_common(2)) or "waiting for workers"
        status = Status(activity, count(self._planner), done / max(done + left, 1e-9), seconds_left)
        self._next_reading = now + max(_SHORTEST_PERIOD, (time.monotonic() - now) / _SHARE_OF_TIME)
        return status
