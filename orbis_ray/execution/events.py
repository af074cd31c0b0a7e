"""What threads and workers report, taken in on the main thread: progress, ends, failures and lost workers."""

import contextlib
import queue
import sys
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from orbis_ray.errors import InputError, StageError, without_secrets
from orbis_ray.execution.failures import Failure
from orbis_ray.execution.jobs import Update
from orbis_ray.graph.builder import Builder, Work
from orbis_ray.store.entries import DamagedEntry
from orbis_ray.training.loop import LoopStage

_MOST_LOSSES = 4
"""A stage fails when this many workers have died under it without its getting further."""

Watch = Callable[[Work, Update], None]


@dataclass(eq=False)
class Assignment:
    """The stages that were handed together to one thread, task, pool or Tune trial."""

    left: set[Work]
    is_shared: bool
    waiting_since: float | None
    """When the work was handed over, or None once a worker has begun on it."""


class Events:
    """The record of which stages are running, and of what becomes of each: done, failed or to be tried again."""

    def __init__(self, builder: Builder, watch: Watch) -> None:
        self.builder, self._watch = builder, watch
        self.running: dict[Work, Assignment] = {}
        self.last_heard: float | None = None
        """When a worker last told of any stage."""
        self._posted: queue.SimpleQueue[Callable[[], Any]] = queue.SimpleQueue()

    def post(self, action: Callable[..., Any], *arguments: Any) -> None:
        """Have `take_in` call this. Any thread may post."""
        self._posted.put(partial(action, *arguments))

    def take_in(self, timeout: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._posted.get(timeout=timeout)()
            while True:
                self._posted.get_nowait()()

    def abort(self, error: BaseException) -> None:
        """End the sweep with this error. Any thread may."""

        def stop() -> None:
            raise error

        self.post(stop)

    def assign(self, works: Collection[Work], is_here: bool = False) -> Assignment:
        assignment = Assignment(set(works), len(works) > 1, None if is_here else time.monotonic())
        self.running |= dict.fromkeys(works, assignment)
        return assignment

    def hear(self, assignment: Assignment, update: Update) -> None:
        """Record a stage's progress, or its end."""
        work = self.builder.missing[update.ref]
        if work not in assignment.left:  # Ray repeats work whose worker it restarted
            return
        assignment.waiting_since, self.last_heard = None, time.monotonic()
        self._watch(work, update)
        if update.warning and update.warning not in self.builder.tally.warnings:
            self.builder.tally.warnings.add(update.warning)
            print(update.warning, file=sys.stderr, flush=True)  # now, while there is time to make room
        if update.ended:
            assignment.left.remove(work)
            del self.running[work]
            self._end(work, update.failure, assignment.is_shared)
        else:
            work.point = update.point or work.point
            if update.share > work.share:
                work.share, work.losses = update.share, 0

    def lose(self, assignment: Assignment, cause: str | None) -> None:
        """Try again what is left of an assignment whose worker is gone. With no `cause`, another was at fault."""
        self.builder.tally.workers_lost += bool(assignment.left and cause is not None)
        while assignment.left:
            del self.running[work := assignment.left.pop()]
            work.losses += cause is not None
            work.alone |= work.losses > 1
            if work.losses < _MOST_LOSSES:
                self.builder.ready.append(work)
            elif "OutOfMemoryError" in str(cause):
                self._end(work, Failure("memory", ""), had_company=False)
            else:
                reason = without_secrets(str(cause)).strip().splitlines()[-1:]
                message = f"its worker was lost {work.losses} times at one place. {''.join(reason)}"
                self._end(work, Failure("stage", message), had_company=False)

    def _end(self, work: Work, failure: Failure | None, had_company: bool) -> None:
        if failure is None:
            self.builder.finish(work)
        elif failure.kind == "input":
            raise InputError(failure.message)
        elif failure.kind == "memory":
            self._try_with_more_memory(work, had_company)
        else:
            if failure.trace:
                self.builder.tally.traces[failure.message] = failure.trace
            self.builder.finish(work, (DamagedEntry if failure.kind == "damage" else StageError)(failure.message))

    def _try_with_more_memory(self, work: Work, had_company: bool) -> None:
        """Run it alone on a whole GPU, then with its activations recomputed, and only then let it fail."""
        stage = work.stage
        may_have_shared_a_card = stage.device == "cuda" and not work.ran_out_of_memory
        if isinstance(stage, LoopStage) and not stage.recomputes and not had_company:
            stage.recomputes = True
        elif not had_company and not may_have_shared_a_card:
            self.builder.finish(work, StageError(f"it ran out of memory. {stage.memory_advice}"))
            return
        work.alone = work.ran_out_of_memory = True
        self.builder.ready.append(work)
