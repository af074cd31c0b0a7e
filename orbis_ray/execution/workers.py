"""Keeping as many Tune workers as the waiting stages can use, and handing them jobs."""

import time
from collections.abc import Callable
from functools import partial

from orbis_ray.errors import StageError, without_secrets
from orbis_ray.execution.events import Events
from orbis_ray.execution.jobs import Job
from orbis_ray.execution.ray_session import RaySession
from orbis_ray.execution.resources import Request, slots
from orbis_ray.execution.tune_fit import Fit, Lane
from orbis_ray.execution.tune_worker import News
from orbis_ray.execution.waiting import Waiting
from orbis_ray.graph.builder import Work

_IDLE_SECONDS = 60.0
"""After this a worker goes, so that the autoscaler can release its node."""
_WORTH_A_WORKER = 0.5
"""In seconds of work."""
_MOST_FAILED_STARTS = 10


class Workers:
    def __init__(self, session: RaySession, events: Events, job: Callable[[list[list[Work]], int], Job]) -> None:
        self._session, self._events, self._job = session, events, job
        self._waiting: dict[Request, Waiting] = {}
        self._lanes: list[Lane] = []
        self._fit: Fit | None = None
        self._failed_starts = 0

    def add(self, work: Work, request: Request) -> None:
        stage = work.stage
        # Unless the thread count could change its result, any worker that is large enough will do.
        if stage.steps == 0 and not stage.group and not (stage.is_shard and stage.device == "cpu"):
            request = next((lane.request for lane in self._lanes if lane.request.covers(request)), request)
        if request not in self._waiting:
            self._waiting[request] = Waiting(self._events.builder.needed)
        self._waiting[request].add(work)

    def dispatch(self, grouped: bool, seconds_to_come: float) -> None:
        """Without `grouped`, trials wait for others of their group. `seconds_to_come` lets workers start ahead."""
        is_first = not self._lanes and not self._session.address  # on a cluster, that could start paid nodes to idle
        for request, waiting in self._waiting.items():
            if not waiting.count:
                continue
            lanes = [lane for lane in self._lanes if lane.request == request]
            busy = [work for lane in lanes for work in lane.work]
            seconds = waiting.seconds + sum(work.stage.seconds * (1 - work.share) for work in busy)
            useful = sum(bool(lane.work) for lane in lanes) + min(waiting.count, 1 + waiting.seconds / _WORTH_A_WORKER)
            useful = max(useful, is_first * seconds_to_come / (10 * _WORTH_A_WORKER))
            for _ in range(int(min(useful, max(1, slots(self._session.nodes(), request)))) - len(lanes)):
                lanes.append(self._open(request))
            for lane in lanes:
                if lane.actor and not lane.work and (groups := waiting.take(seconds / len(lanes), grouped)):
                    lane.work = {work for group in groups for work in group}
                    self._events.started(lane.work)
                    lane.actor.take.remote(self._job(groups, request.cpus))
        # An idle worker may hold just the resources that a worker of another size is waiting for.
        starved = {r for r, waiting in self._waiting.items() if waiting.count and self._lacks_workers(r)}
        self._retire(lambda lane: bool(starved - {lane.request}) or time.monotonic() - lane.idle_since > _IDLE_SECONDS)

    def stand_aside(self) -> None:
        """Release each worker as its job ends, for work that runs outside Tune."""
        self._retire(lambda lane: True)

    def close(self, wait: float) -> None:
        if self._fit:
            self._fit.close(wait)

    def _lacks_workers(self, request: Request) -> bool:
        return any(lane.request == request and not lane.actor for lane in self._lanes)

    def _retire(self, should: Callable[[Lane], bool]) -> None:
        for lane in self._lanes:
            lane.retired = bool(lane.actor) and not lane.work and should(lane)
        self._lanes = [lane for lane in self._lanes if not lane.retired]

    def _open(self, request: Request) -> Lane:
        lane = Lane(request)
        while not (self._fit and self._fit.add(lane)):
            post = self._events.post
            self._fit = Fit(
                self._session.scratch, partial(post, self._hear), partial(post, self._lose), self._events.crash
            )
        self._lanes.append(lane)
        return lane

    def _hear(self, lane: Lane, news: News) -> None:
        if news.actor:
            lane.actor, lane.idle_since, self._failed_starts = news.actor, time.monotonic(), 0
        self._events.advanced(news.shares)
        for ref, failure in news.ended:
            work = self._events.builder.missing[ref]
            lane.work.discard(work)
            lane.idle_since = time.monotonic()
            self._events.ended(ref, failure)

    def _lose(self, lane: Lane, cause: str) -> None:
        if lane in self._lanes:
            self._lanes.remove(lane)
        self._failed_starts += lane.actor is None
        if self._failed_starts >= _MOST_FAILED_STARTS:
            raise StageError(
                f"workers fail as they start. Is orbis_ray installed on every node? {without_secrets(cause)}"
            )
        self._events.lost(lane.work)
