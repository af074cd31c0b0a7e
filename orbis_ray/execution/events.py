"""What threads and workers report, taken in on the main thread: progress, ends, failures and lost workers."""

import contextlib
import queue
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from orbis_ray.errors import InputError, StageError
from orbis_ray.execution.jobs import Failure
from orbis_ray.graph.builder import Builder, Work
from orbis_ray.store.entries import DamagedEntry, Ref

_MOST_LOSSES = 4
"""A stage that has had this many workers die under it, without getting further, is taken to be killing them."""


class Events:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.running: dict[Work, bool] = {}
        """Each with whether it shares its worker."""
        self.to_retry: list[Work] = []
        self.traces: dict[str, str] = {}
        """For the user at the end: the traceback of each unforeseen error, by its message, and any loss of workers."""
        self._losses = 0
        self._posted: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def post(self, action: Callable[..., None], *arguments: Any) -> None:
        """From any thread."""
        self._posted.put(partial(action, *arguments))

    def crash(self, error: BaseException) -> None:
        """From any thread: end the sweep with this error."""

        def stop() -> None:
            raise error

        self.post(stop)

    def take_in(self, timeout: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._posted.get(timeout=timeout)()
            while True:
                self._posted.get_nowait()()

    def started(self, works: Collection[Work]) -> None:
        self.running |= dict.fromkeys(works, len(works) > 1)

    def advanced(self, shares: dict[Ref, float]) -> None:
        for ref, share in shares.items():
            if (work := self.builder.missing[ref]) in self.running:
                self.builder.advance(work, share)

    def ended(self, ref: Ref, failure: Failure | None) -> None:
        work = self.builder.missing[ref]
        if work not in self.running:  # Ray Data may repeat a shard
            return
        had_company = self.running.pop(work)
        if failure is None:
            self.builder.finish(work)
        elif failure.kind == "input":
            raise InputError(failure.message)
        elif failure.kind == "memory" and had_company:
            work.alone = True
            self.to_retry.append(work)
        elif failure.kind == "memory":
            self.builder.finish(work, StageError(f"it ran out of memory. {work.stage.memory_advice}"))
        else:
            self.traces |= {failure.message: failure.trace} if failure.trace else {}
            self.builder.finish(work, (DamagedEntry if failure.kind == "damage" else StageError)(failure.message))

    def lost(self, works: Collection[Work], cause: str = "") -> None:
        if works:
            self._losses += 1
            self.traces["lost"] = f"Workers lost: {self._losses:,}. Their work went back to its last checkpoint."
        for work in works:
            del self.running[work]
            work.losses += 1
            work.alone |= work.losses > 1
            if work.losses < _MOST_LOSSES:
                self.to_retry.append(work)
                continue
            message = f"its worker died {work.losses} times at one place, which usually means that memory ran out."
            self.builder.finish(work, StageError(f"{message} {work.stage.memory_advice} {cause}".strip()))
