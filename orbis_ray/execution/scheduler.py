"""Sending each stage that can run to the right place, until none is left.

Ray Tune        trials
Ray Train       a stage on several devices
Ray Data        a long pass over images
this process    short work without torch, which is not worth Ray's start
Ray tasks       everything else
"""

import itertools
import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from orbis_ray.errors import describe
from orbis_ray.execution.events import Assignment, Events
from orbis_ray.execution.jobs import Groups, Job, Update, perform_and_tell
from orbis_ray.execution.nodes import gpus_up
from orbis_ray.execution.ray_session import RaySession
from orbis_ray.execution.resources import Request, check_works, request_for, slots, spread
from orbis_ray.execution.waiting import Waiting
from orbis_ray.graph.builder import Work
from orbis_ray.planning.planner import Planner
from orbis_ray.training.loop import LoopStage
from orbis_ray.training.stage import TrainStage

# All in seconds.
_LONGEST_PASS_HERE = 8.0
_SHORTEST_PASS_FOR_A_POOL = 45.0
_START_OF_A_WORKER = 5.0
_TICK = 0.2


class Scheduler:
    """The driver's loop. It takes the stages that the planner has made ready, and has them run.

    `tick` is called several times a second.
    """

    def __init__(self, planner: Planner, events: Events, session: RaySession, tick: Callable[[], None]) -> None:
        self.planner, self.events, self.session = planner, events, session
        self._builder, self._plugins, self._tick = planner.builder, planner.sweep.plugins, tick
        self.trials: dict[Request, Waiting] = defaultdict(lambda: Waiting(self._builder.needed))
        """The trials that are ready for Tune, by what they ask of a node."""
        self.preparing: set[Work] = set()
        """Short work after which more trials can run. Trials wait for it, so that their groups are whole."""
        self._here = ThreadPoolExecutor(2)
        self._outside: dict[Assignment, threading.Thread] = {}
        """What Ray runs outside Tune, each with the thread that listens to it."""
        self._pool: Assignment | None = None
        self._checked = 0
        self._is_closed = False

    def run(self, callbacks: Sequence[Any]) -> None:
        """Run all the stages on Ray, with the user's Tune callbacks."""
        from threadpoolctl import threadpool_limits

        # Ray starts its processes by forking, and OpenBLAS hangs for good if that happens in a threaded product.
        threadpool_limits(1, "blas")
        try:
            self._tick()  # the plan is saved, and MLflow's writer started, before Ray is
            self.turn()
            while self.is_busy():
                will_train = self.trials or self.planner.trials.unfinished
                if will_train and self.session.started and not self.must_make_way():
                    from orbis_ray.execution.ray_tune import Fit  # it takes seconds, best spent while tasks still run

                    if self._has_trials_to_start():
                        Fit(self).run(callbacks)
                self.turn()
        finally:
            self._is_closed = True
            self._here.shutdown(wait=False, cancel_futures=True)
            for thread in self._outside.values():  # Ray ends the process if it is used as it stops
                thread.join(2 * _TICK)

    def run_in_process(self, raises: bool) -> None:
        """Run all the stages on this thread, with no Ray."""

        def tell(assignment: Assignment, update: Update) -> None:
            self.events.hear(assignment, update)
            self._tick()

        waiting = Waiting(self._builder.needed)
        while True:
            for work in self._builder.take_ready():
                waiting.add(work)
            if not (groups := waiting.take(float("inf"))):
                return
            for group in groups:
                threads = request_for(group[0], self.session.nodes()).cpus
                listener = partial(tell, self.events.assign(group, is_here=True))
                perform_and_tell(self._builder.store, _stages([group]), threads, listener, raises)

    def turn(self, is_tune_at_work: bool = False) -> None:
        """Take in what has happened, plan on from there, and start whatever that makes ready.

        It waits a moment for news unless Tune has trials to start or to wait for. Tune's own loop does not block
        without them, and would keep the GIL from the stages in this process.
        """
        waits = self.events.running and not is_tune_at_work and not self._has_trials_to_start()
        self.events.take_in(_TICK if waits else 0)
        self.preparing = {work for work in self.preparing if not work.outcome.done}
        if works := self._builder.take_ready():
            self._route(works)
        self._tick()

    def is_busy(self) -> bool:
        return bool(self.events.running) or any(waiting.count for waiting in self.trials.values())

    def must_make_way(self) -> bool:
        """Whether other work has waited for Tune's resources for as long as it takes to replace an actor.

        A Ray Data pool can use every worker, so it counts as waiting until it ends.
        """
        overdue = time.monotonic() - _START_OF_A_WORKER
        return any((each.waiting_since or overdue) < overdue or each is self._pool for each in self._outside)

    def job(self, groups: list[list[Work]], request: Request) -> Job:
        refs = [work.stage.ref for group in groups for work in group]
        pickled = pickle.dumps(_stages(groups))
        return Job(self._builder.store.out, request.cpus, refs, self._plugins, pickled, groups[0][0].losses > 1)

    def settings_of(self, work: Work) -> dict[str, Any]:
        """A trial's settings by dotted name. One that only serves others, such as a voter, has just a label."""
        trial = self.planner.trials.by_stage.get(work.stage.ref)
        return {"label": trial.label, **trial.setup.used, "seed": trial.seed} if trial else {"label": work.stage.label}

    def _has_trials_to_start(self) -> bool:
        return not self.must_make_way() and any(each.has_ready(bool(self.preparing)) for each in self.trials.values())

    def _route(self, works: list[Work]) -> None:
        light_pass = sum(work.stage.seconds for work in works if work.stage.is_shard and not work.stage.device)
        for_ray = []
        for work in works:
            stage = work.stage
            stays = light_pass <= _LONGEST_PASS_HERE and work.resources.actor_pool != "always"
            if stage.device is None and (stays or not stage.is_shard):
                tell = partial(self.events.post, self.events.hear, self.events.assign([work], is_here=True))
                outcome = self._here.submit(perform_and_tell, self._builder.store, [[stage]], 1, tell)
                outcome.add_done_callback(partial(self.events.post, Future.result))
            else:
                for_ray.append(work)
            if stage.is_shard or (stage.device is None and not stage.is_for_reports):
                self.preparing.add(work)
        if light_pass > 1:  # new images are about to be trained on, so Ray starts while they are read
            self.session.start()
        if for_ray:
            self._send_to_ray(for_ray)

    def _send_to_ray(self, works: list[Work]) -> None:
        self.session.start()
        from orbis_ray.execution.ray_tasks import run_as_task, run_on_pool

        nodes, passes = self.session.nodes(), defaultdict(list)
        check_works(itertools.islice(self._builder.missing.values(), self._checked, None), nodes)
        self._checked = len(self._builder.missing)
        for work in works:
            request = request_for(work, nodes)
            if isinstance(work.stage, TrainStage):
                self.trials[request].add(work)
            elif work.stage.workers > 1:
                from orbis_ray.execution.ray_train import run_on_workers

                job = self.job([[work]], request)
                self._listen([work], run_on_workers(job, request, work.stage.workers, self.session.scratch))
            elif work.stage.is_shard and not work.alone:
                passes[request].append(work)
            else:
                self._listen([work], run_as_task(self.job([[work]], request), request))
        for request, shards in passes.items():
            wish, seconds = shards[0].resources.actor_pool, sum(work.stage.seconds for work in shards)
            count = min(len(shards), 1 + int(seconds / _START_OF_A_WORKER), max(1, slots(nodes, request)))
            request = spread(request, count, gpus_up() if request.gpus else 0)
            wants_pool = wish == "always" or (wish == "auto" and seconds >= _SHORTEST_PASS_FOR_A_POOL)
            if wants_pool and not any(work.losses for work in shards):
                jobs = [self.job([[work]], request) for work in shards]
                self._pool = self._listen(shards, run_on_pool(jobs, request, count))
                continue
            for part in (shards[first::count] for first in range(count)):
                self._listen(part, run_as_task(self.job([[work] for work in part], request), request))

    def _listen(self, works: list[Work], updates: Iterator[Update | None]) -> Assignment:
        """Pass on the updates of work that runs outside Tune. What they leave unfinished has lost its worker."""
        from ray.exceptions import RayError

        def relay() -> None:
            cause = ""
            try:
                for update in itertools.takewhile(lambda _: not self._is_closed, updates):
                    if update:
                        post(self.events.hear, assignment, update)
            except RayError as error:
                cause = describe(error)
            except BaseException as error:
                self.events.abort(error)
            post(self.events.lose, assignment, cause)
            post(self._outside.pop, assignment)

        post, assignment = self.events.post, self.events.assign(works)
        self._outside[assignment] = threading.Thread(target=relay, daemon=True)
        self._outside[assignment].start()
        return assignment


def _stages(groups: list[list[Work]]) -> Groups:
    for work in (work for group in groups for work in group):
        if isinstance(work.stage, LoopStage):
            work.stage.checkpoint_seconds = work.resources.checkpoint_seconds
    return [[work.stage for work in group] for group in groups]
