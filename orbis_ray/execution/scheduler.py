"""Sending each stage that can run to the right place, until none is left.

this process    short work without torch, which is not worth Ray's start
Ray Data        a long pass over images
Ray Train       a stage on several devices
Ray Tune        everything else
"""

import itertools
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from orbis_ray.data.pack import PackStage
from orbis_ray.execution.events import Events
from orbis_ray.execution.jobs import Ended, Job, perform
from orbis_ray.execution.ray_session import RaySession
from orbis_ray.execution.resources import Request, check_works, request_for, slots
from orbis_ray.execution.waiting import Waiting
from orbis_ray.graph.builder import Builder, Work
from orbis_ray.graph.plugin_code import PluginCode
from orbis_ray.training.loop import LoopStage

if TYPE_CHECKING:
    from orbis_ray.execution.workers import Workers

_LONGEST_PASS_HERE = 8.0
_SHORTEST_PASS_FOR_A_POOL = 45.0
"""In seconds on one core. A pool costs two starts: its own, and that of the Tune workers that it displaces."""
_WORTH_AN_ACTOR = 5.0
_THREADS_HERE = 2
_TICK_SECONDS = 0.2


class Scheduler:
    def __init__(self, builder: Builder, session: RaySession, plugins: PluginCode) -> None:
        self.builder, self._session, self._plugins = builder, session, plugins
        self.events = Events(builder)
        self._open: set[Work] = set()
        self._for_ray: list[Work] = []
        self._here: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._preparing: set[Work] = set()
        """Short work after which more trials can run. Trials wait for it, so that their groups are whole."""
        self._checked = 0
        self._claims: set[Work] = set()
        """Passes that are running and teams that are being placed. Tune's workers make way for both."""
        self._teams: set[Work] = set()
        self._teams_waiting: list[Work] = []
        self._workers: Workers | None = None

    def run(self, tick: Callable[[], None], seconds_to_come: Callable[[], float]) -> None:
        from threadpoolctl import threadpool_limits

        # Ray starts its processes by forking, and OpenBLAS hangs for good if that happens in a threaded product.
        threadpool_limits(1, "blas")
        for _ in range(_THREADS_HERE):
            threading.Thread(target=self._work_here, daemon=True).start()
        try:
            while True:
                retried, self.events.to_retry = self.events.to_retry, []
                self._route(self.builder.take_ready() + retried)
                tick()
                if not self._open:
                    return
                if self._for_ray and (self._workers or not self._is_packing_here()):
                    self._send_to_ray()
                self._start_teams()
                if self._workers and self._claims:
                    self._workers.stand_aside()
                elif self._workers:
                    self._workers.dispatch(not self._preparing, seconds_to_come())
                self.events.take_in(_TICK_SECONDS)
                ended = {work for work in self._open if work.outcome.done}
                self._open -= ended
                self._preparing -= ended
        finally:
            for _ in range(_THREADS_HERE):
                self._here.put(None)

    def close(self, wait: float) -> None:
        if self._workers:
            self._workers.close(wait)

    def run_in_process(self, tick: Callable[[], None], raises: bool) -> None:
        """Every stage on this thread, with no Ray."""
        waiting = Waiting(self.builder.needed)

        def progress(stage: object, share: float) -> None:
            self.events.advanced({stage.ref: share})  # type: ignore[attr-defined]
            tick()

        while True:
            retried, self.events.to_retry = self.events.to_retry, []
            for work in self.builder.take_ready() + retried:
                waiting.add(work)
            if not (groups := waiting.take(float("inf"), grouped=True)):
                return
            for group in groups:
                self.events.started(group)
                threads = request_for(group[0], self._session.nodes()).cpus
                for ended in perform(self.builder.store, _stages([group]), threads, progress, raises):
                    self.events.ended(*ended)

    def _is_packing_here(self) -> bool:
        """That is where an unreadable labelled image shows, and bad input should not have to wait for Ray."""
        return any(isinstance(work.stage, PackStage) for work in self.events.running)

    def _route(self, works: list[Work]) -> None:
        self._open.update(works)
        light_pass = sum(work.stage.seconds for work in works if work.stage.is_shard and not work.stage.device)
        for work in works:
            stage = work.stage
            stays = light_pass <= _LONGEST_PASS_HERE and work.resources.actor_pool != "always"
            if stage.device is None and (stays or not stage.is_shard):
                self.events.started([work])
                self._here.put(work)
            else:
                self._for_ray.append(work)
            if stage.is_shard or (stage.device is None and not stage.is_for_reports):
                self._preparing.add(work)

    def _work_here(self) -> None:
        while work := self._here.get():
            self._report(perform(self.builder.store, [[work.stage]], 1, lambda stage, share: None))

    def _report(self, outcomes: Iterable[Ended]) -> None:
        try:
            for ended in outcomes:
                self.events.post(self.events.ended, *ended)
        except BaseException as error:
            self.events.crash(error)

    def _send_to_ray(self) -> None:
        self._session.start()
        from orbis_ray.execution.workers import Workers

        self._workers = self._workers or Workers(self._session, self.events, self._job)
        nodes, passes = self._session.nodes(), defaultdict(list)
        works, self._for_ray = self._for_ray, []
        check_works(itertools.islice(self.builder.missing.values(), self._checked, None), nodes)
        self._checked = len(self.builder.missing)
        # Workers are asked for in this order, and what others wait for should get the first.
        for work in sorted(works, key=lambda work: work.stage.group is not None):
            if work.stage.workers > 1:
                self._teams_waiting.append(work)
            elif work.stage.is_shard and not work.losses:  # only a Tune worker's death tells which shard caused it
                passes[request_for(work, nodes)].append(work)
            else:
                self._workers.add(work, request_for(work, nodes))
        for request, shards in passes.items():
            wish, seconds = shards[0].resources.actor_pool, sum(work.stage.seconds for work in shards)
            if wish == "always" or (wish == "auto" and seconds >= _SHORTEST_PASS_FOR_A_POOL):
                useful = min(len(shards), max(2, int(seconds / _WORTH_AN_ACTOR)))
                self._start_pass(shards, request, min(useful, max(1, slots(nodes, request))))
            else:
                for work in shards:
                    self._workers.add(work, request)

    def _start_pass(self, shards: list[Work], request: Request, actors: int) -> None:
        from orbis_ray.execution.actor_pool import run_on_pool

        def end() -> None:
            self._claims.remove(shards[0])
            self.events.lost([work for work in shards if work in self.events.running])

        def run() -> None:
            self._report(run_on_pool(jobs, request, actors))
            self.events.post(end)

        jobs = [self._job([[work]], request.cpus) for work in shards]
        for work in shards:
            self.events.started([work])
        self._claims.add(shards[0])
        threading.Thread(target=run, daemon=True).start()

    def _start_teams(self) -> None:
        """A team that the others leave no room for is not asked for yet, as it would keep Tune's workers away."""
        for work in list(self._teams_waiting):
            nodes = self._session.nodes()
            request = request_for(work, nodes)
            if not self._teams or sum(w.stage.workers for w in (*self._teams, work)) <= slots(nodes, request):
                self._teams_waiting.remove(work)
                self._start_team(work, request)

    def _start_team(self, work: Work, request: Request) -> None:
        from orbis_ray.execution.ray_train import ProcessGroupLost, run_on_team

        def advanced(share: float) -> None:
            self._claims.discard(work)
            self.events.advanced({work.stage.ref: share})

        def end(report: Callable[..., None], *arguments: object) -> None:
            self._claims.discard(work)
            self._teams.remove(work)
            report(*arguments)

        def run() -> None:
            post = self.events.post
            try:
                ended = run_on_team(job, request, work.stage.workers, self._session.scratch, partial(post, advanced))
            except ProcessGroupLost as lost:
                post(end, self.events.lost, [work], str(lost))
            except BaseException as error:
                self.events.crash(error)
            else:
                post(end, self.events.ended, *ended)

        job = self._job([[work]], request.cpus)
        self.events.started([work])
        self._claims.add(work)
        self._teams.add(work)
        threading.Thread(target=run, daemon=True).start()

    def _job(self, groups: list[list[Work]], threads: int) -> Job:
        return Job.of(self.builder.store, _stages(groups), threads, self._plugins)


def _stages(groups: list[list[Work]]) -> list[list]:
    for work in (work for group in groups for work in group):
        if isinstance(work.stage, LoopStage):
            work.stage.checkpoint_seconds = work.resources.checkpoint_seconds
    return [[work.stage for work in group] for group in groups]
