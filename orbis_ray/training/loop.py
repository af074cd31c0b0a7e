"""The one training loop. It steps any number of runs side by side, and checkpoints them."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, Self, TypeVar

from orbis_ray.errors import StageError
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store.entries import Output, Store
from orbis_ray.training.shared import Shared
from orbis_ray.training.state.checkpoints import Checkpoints, decode
from orbis_ray.training.state.global_state import restore_globals, with_globals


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

    checkpoint_seconds: float = 60.0
    pauses = False
    """Whether the run stops short of its schedule, leaving a checkpoint for a later stage to continue from."""
    recomputes = False
    """Set to run it again after it ran out of memory: activations are then recomputed, which changes no result."""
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
        # Only runs that stand at the same step can share work, and an interrupted group may have been split up.
        cohorts: dict[int, dict[Self, bytes]] = defaultdict(dict)
        for stage in stages:
            step, content = stage.checkpoints(store).latest() or (0, b"")
            cohorts[step][stage] = content
        while cohorts:
            yield from _in_lockstep(cohorts.popitem()[1], store, progress)


S = TypeVar("S", bound=LoopStage)


def _in_lockstep(saved: dict[S, bytes], store: Store, progress: Progress) -> Iterator[tuple[S, Output | Exception]]:
    shared = Shared()
    runs: dict[S, Run] = {}

    def start(stage: S) -> None:
        with shared.joining():
            run = stage.start(store, shared)
            if content := saved.pop(stage):
                run.load_state_dict(restore_globals(decode(content), stage.plugin_globals))
        runs[stage] = run

    def advance(stage: S) -> None:
        run, began = runs[stage], time.perf_counter()
        run.advance()
        run.seconds += time.perf_counter() - began
        stage.curve = run.curve
        progress(stage, run.step / run.stop)

    def save(stage: S) -> None:
        with contextlib.suppress(OSError):  # the run is sound without it, and the next checkpoint may be written
            state = with_globals(runs[stage].state_dict(), stage.plugin_globals)
            stage.checkpoints(store).save(runs[stage].step, state)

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

    period = min(stage.checkpoint_seconds for stage in saved)
    yield from each(start, list(saved))
    last_saved = time.monotonic()
    while runs:
        yield from each(finish, [stage for stage, run in runs.items() if run.step >= run.stop])
        if time.monotonic() - last_saved >= period:
            yield from each(save, list(runs))
            last_saved = time.monotonic()
        yield from each(advance, list(runs))
        shared.end_step()
