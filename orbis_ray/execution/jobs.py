"""What a worker is handed, how it does it, and what it reports. Every way of running stages goes through `perform`."""

import gc
import importlib
import os
import pickle
import queue
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeVar

from orbis_ray.execution.failures import Failure, perform_in_child
from orbis_ray.graph.plugin_code import PluginCode
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.lazy import torch
from orbis_ray.store import buckets
from orbis_ray.store.entries import Ref, Store
from orbis_ray.training.loop import LoopStage
from orbis_ray.training.state.notice import note_progress

REAL_HOME = "ORBIS_REAL_HOME"
"""A private Ray starts under a home folder of its own, and its workers find the user's here."""
_SECONDS_BETWEEN_UPDATES = 0.5

T = TypeVar("T")
Groups = Sequence[Sequence[Stage]]
"""The stages of each group run together, and the groups one after another."""


class Update(NamedTuple):
    """One message about a running stage: how far it has got, an evaluation, or its end."""

    ref: Ref
    share: float = 0.0
    point: dict[str, float] | None = None
    """An evaluation: its step, losses and validation metrics."""
    ended: bool = False
    failure: Failure | None = None
    warning: str = ""


Tell = Callable[[Update], None]


def perform(
    store: Store, groups: Groups, threads: int, progress: Progress, raises: bool = False
) -> Iterator[tuple[Ref, Failure | None]]:
    """Run and store each stage. With `raises`, an error goes on up as it is, for a debugger."""

    def failure(error: BaseException) -> Failure:
        if raises:
            raise error
        found = Failure.of(error)
        if found.kind == "memory" and "torch" in sys.modules:
            from orbis_ray.data.packed.tensors import free_device_memory

            traceback.clear_frames(error.__traceback__)  # they hold the activations, whoever holds the error
            free_device_memory()
            gc.collect()
        return found

    def attempt(action: Callable[..., T], *arguments: Any) -> T | Exception:
        """The result of `action`, or its error: one in beginning or storing a stage is no fault of its neighbours."""
        try:
            return action(*arguments)
        except Exception as error:
            return error

    for group in groups:
        left = {}
        for stage in group:
            if (begun := attempt(stage.begin, store)) is True:
                left[stage.ref] = stage
            else:
                yield stage.ref, failure(begun) if isinstance(begun, Exception) else None
        try:
            if group[0].device:
                torch.set_num_threads(threads)
            if not left:
                continue
            for stage, result in type(group[0]).run_together(list(left.values()), store, progress):
                error = result if isinstance(result, Exception) else attempt(stage.commit, store, result)
                if error is None:
                    note_progress()
                yield stage.ref, None if error is None else failure(error)
                del left[stage.ref]
        except (Exception, SystemExit) as shared:
            yield from ((ref, failure(shared)) for ref in left)
        finally:
            for stage in group:
                stage.end()
        if group[0].device == "cuda" and "torch" in sys.modules:
            gc.collect()
            torch.cuda.empty_cache()  # other workers may share this GPU


def perform_and_tell(store: Store, groups: Groups, threads: int, tell: Tell, raises: bool = False) -> None:
    """`perform`, with an update for each evaluation, for each end, and twice a second in between."""
    points_told: Counter[Ref] = Counter()
    due: dict[Ref, float] = {}

    def progress(stage: Stage, share: float) -> None:
        for point in getattr(stage, "curve", ())[points_told[stage.ref] :]:
            points_told[stage.ref] += 1
            tell(Update(stage.ref, share, without_test(point)))
        if isinstance(stage, LoopStage) and stage.warning:
            tell(Update(stage.ref, share, warning=stage.warning))
            stage.warning = ""
        if (now := time.monotonic()) >= due.get(stage.ref, 0):
            due[stage.ref] = now + _SECONDS_BETWEEN_UPDATES
            tell(Update(stage.ref, share))

    for ref, failure in perform(store, groups, threads, progress, raises):
        tell(Update(ref, ended=True, failure=failure))


def without_test(point: dict[str, float]) -> dict[str, float]:
    """The part of an evaluation that a scheduler or a searcher may see."""
    return {name: value for name, value in point.items() if name.startswith(("step", "loss", "val_"))}


def in_background(work: Callable[[Tell], None], waits: bool = False) -> Generator[Update, None, None]:
    """The updates of `work`, which runs on a thread. Closing the generator ends the work at its next update.

    With `waits`, the work goes on from an update only when the next one is asked for.
    """
    updates: queue.SimpleQueue[Update | None] = queue.SimpleQueue()
    asked, closed = threading.Semaphore(0), threading.Event()

    def tell(update: Update) -> None:
        updates.put(update)
        if waits and not closed.is_set():
            asked.acquire()
        if closed.is_set():
            raise KeyboardInterrupt  # which no stage takes for a failure of its own

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(work, tell)
        outcome.add_done_callback(lambda _: updates.put(None))
        try:
            while update := updates.get():
                yield update
                asked.release()
        finally:
            closed.set()
            asked.release()
    outcome.result()


def restore_home() -> None:
    """Give a worker of a private Ray the user's home folder, with its caches and credentials."""
    if REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME]


@cache
def _import_torch() -> None:
    gc.disable()
    importlib.import_module("torch")
    gc.freeze()  # a trial's parts refer to each other, and collecting them should not walk through all of torch
    gc.enable()


@dataclass(frozen=True)
class Job:
    """Groups of stages for another process, with all that it needs to read them."""

    out: str
    threads: int
    refs: list[Ref]
    plugins: PluginCode
    pickled: bytes
    """The groups, readable only once the plug-ins are in place. They go from driver to worker, and are never stored."""
    is_suspect: bool = False
    """Whether workers keep dying under it. It then runs in a child process, so that the worker sees how it ends."""
    bucket_access: dict[str, str] = field(default_factory=buckets.access, repr=False)

    def open(self) -> tuple[Store, Groups]:
        buckets.adopt(self.bucket_access)
        restore_home()
        self.plugins.install()
        return Store(self.out), pickle.loads(self.pickled)

    def perform(self, tell: Tell) -> None:
        def tell_or_die(update: Update) -> None:
            # CUDA stays broken in this process, and blames whichever stage called it next. Retries find the culprit.
            if update.failure and update.failure.kind == "device":
                os._exit(1)
            tell(update)

        tell(Update(self.refs[0]))
        if not self.is_suspect:
            self._perform_here(tell_or_die)
        elif crash := perform_in_child(self._perform_here, tell):
            self._fail(crash, tell)

    def _perform_here(self, tell: Tell) -> None:
        try:
            store, groups = self.open()
        except Exception as error:
            self._fail(Failure.of(error), tell)
        else:
            if groups[0][0].device:
                _import_torch()
            perform_and_tell(store, groups, self.threads, tell)

    def _fail(self, failure: Failure, tell: Tell) -> None:
        for ref in self.refs:
            tell(Update(ref, ended=True, failure=failure))
