"""The one training loop. It steps any number of runs side by side, and checkpoints them."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol, Self, TypeVar

from orbis_ray.errors import StageError, describe
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store.entries import Output, Store
from orbis_ray.training.memory import Memory
from orbis_ray.training.shared import Shared
from orbis_ray.training.state import notice
from orbis_ray.training.state.checkpoints import Checkpoints
from orbis_ray.training.state.global_state import restore_globals, with_globals

_SHORTEST_PERIOD_SECONDS = 60.0
_SHARE_OF_TIME_FOR_CHECKPOINTS = 0.02
_GUESSED_BYTES_PER_SECOND = 300e6
"""How fast a checkpoint is taken to be written, until one has been timed."""


class Run(Protocol):
    """A training in progress, which the loop steps, saves and restores."""

    step: int
    """The updates made so far."""
    stop: int
    """The step at which this run gives its output."""
    seconds: float

    @property
    def curve(self) -> Sequence[dict[str, float]]:
        """The step, losses and metrics of each evaluation so far."""

    def advance(self) -> None: ...
    def output(self) -> Output: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class ModelStage(Stage):
    """A stage that trains a model or predicts with one, and so gets the CPUs and GPUs of a trial."""

    is_large = False
    """Whether the model is one that fills a GPU, or gains from several threads."""


class LoopStage(ModelStage):
    """A stage that trains something."""

    checkpoint_seconds: float | None = None
    """The time between checkpoints. By default it follows from how long they take."""
    memory = Memory(0, 0)
    pauses = False
    """Whether the run stops short of its schedule, leaving a checkpoint for a later stage to continue from."""
    recomputes = False
    """Set to run it again after it ran out of memory: activations are then recomputed, which changes no result."""
    warning = ""
    """What has gone wrong without ending it, for whoever is told of its progress."""
    curve: Sequence[dict[str, float]] = ()
    """The evaluations so far, for whoever is told of its progress."""

    def start(self, store: Store, shared: Shared) -> Run:
        raise NotImplementedError

    def checkpoints(self, store: Store) -> Checkpoints:
        return Checkpoints(store, self.ref.key)

    def tidy(self, store: Store) -> None:
        if not self.pauses:
            self.checkpoints(store).clear()

    @classmethod
    def run_together(
        cls, stages: Sequence[Self], store: Store, progress: Progress
    ) -> Iterator[tuple[Self, Output | Exception]]:
        waiting = list(stages)
        while waiting:
            # Only runs that stand at the same step can share work, and an interrupted group may have been split up.
            cohorts: dict[int, list[Self]] = defaultdict(list)
            while waiting:
                stage = waiting.pop(0)
                cohorts[stage.checkpoints(store).latest_step()].append(stage)
            for step, cohort in cohorts.items():
                with contextlib.closing(notice.Watch()) as job:
                    yield from _in_lockstep(cohort, step, store, progress, job, waiting.append)


S = TypeVar("S", bound=LoopStage)


def _period(stages: Collection[LoopStage], cost: float) -> float:
    """The seconds until the next checkpoint of these stages, which takes `cost` seconds."""
    asked = [stage.checkpoint_seconds for stage in stages if stage.checkpoint_seconds is not None]
    return min(asked, default=max(_SHORTEST_PERIOD_SECONDS, cost / _SHARE_OF_TIME_FOR_CHECKPOINTS))


def _in_lockstep(
    stages: list[S],
    first_step: int,
    store: Store,
    progress: Progress,
    job: notice.Watch,
    put_back: Callable[[S], None],
) -> Iterator[tuple[S, Output | Exception]]:
    """Run stages whose checkpoints are at `first_step`. One whose checkpoint turns out to be unusable is put back."""
    shared = Shared()
    runs: dict[S, Run] = {}

    def start(stage: S) -> None:
        state = stage.checkpoints(store).load(first_step) if first_step else None
        if first_step and not state:
            put_back(stage)
            return
        with shared.joining():
            run = stage.start(store, shared)
            if state:
                run.load_state_dict(restore_globals(state, stage.plugin_globals))
        runs[stage] = run

    def advance(stage: S) -> None:
        run, began = runs[stage], time.perf_counter()
        run.advance()
        run.seconds += time.perf_counter() - began
        stage.curve = run.curve
        progress(stage, run.step / run.stop)

    def save(stage: S) -> None:
        run = runs[stage]
        if run.step == first_step:
            return
        try:
            stage.checkpoints(store).save(run.step, with_globals(run.state_dict(), stage.plugin_globals))
        except OSError as error:  # the run is sound without it, and the next checkpoint may be written
            reason = os.strerror(error.errno) if error.errno else describe(error)
            stage.warning = f"A checkpoint could not be written to {store.out}, so an interruption costs more: {reason}"
            progress(stage, run.step / run.stop)
        else:
            notice.note_progress()

    def finish(stage: S) -> Output:
        if stage.pauses:
            save(stage)
        run = runs.pop(stage)
        evaluations, output = len(run.curve), run.output()
        if len(run.curve) > evaluations:
            stage.curve = run.curve
            progress(stage, 1.0)
        return output

    def each(action: Callable[[S], Output | None], stages: list[S]) -> Iterator[tuple[S, Output | Exception]]:
        """An error ends only the run that raised it."""
        for stage in stages:
            try:
                with stage.turn():
                    result: Output | Exception | None = action(stage)
            except (Exception, SystemExit) as error:
                runs.pop(stage, None)
                result = error if isinstance(error, Exception) else StageError(f"it called sys.exit({error.code!r})")
            if result is not None:
                yield stage, result

    yield from each(start, stages)
    cost = sum(stage.memory.weights for stage in runs) / _GUESSED_BYTES_PER_SECOND
    due = time.monotonic() + _period(runs, cost)
    while runs:
        yield from each(finish, [stage for stage, run in runs.items() if run.step >= run.stop])
        is_last_call = job.has_given_notice()
        if (began := time.monotonic()) >= due or is_last_call:
            yield from each(save, list(runs))
            due = time.monotonic() + _period(runs, time.monotonic() - began)
        if is_last_call:
            job.close()
        yield from each(advance, list(runs))
        shared.end_step()
