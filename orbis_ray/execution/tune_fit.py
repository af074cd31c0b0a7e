"""The driver's side of Ray Tune: one fit, on a thread of its own, whose trials are workers that come and go.

A worker outlives its jobs, because starting one costs seconds and a sweep is planned in waves. Work is handed to a
worker only once it is up, so none waits on a node that the autoscaler has yet to start.
"""

import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ray import tune
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import NodeDiedError, OutOfMemoryError, RayActorError
from ray.tune.search import Searcher

from orbis_ray.execution.resources import Request
from orbis_ray.execution.tune_worker import News, Worker
from orbis_ray.graph.builder import Work

# Tune would silently restart a worker whose node was preempted, and the job that it held would never end.
os.environ["RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE"] = "1"

_stock_task_failed = RayActorManager._actor_task_failed


def _task_failed(manager: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
    """Tune does not know these deaths of an actor, and would end the whole fit when Ray's memory monitor kills one."""
    if isinstance(exception, OutOfMemoryError | NodeDiedError):
        exception = RayActorError(error_msg=str(exception))
    _stock_task_failed(manager, tracked_actor_task, exception)


RayActorManager._actor_task_failed = _task_failed  # type: ignore[method-assign, assignment]


@dataclass(eq=False)
class Lane:
    """One worker, from when it is asked for."""

    request: Request
    actor: Any = None
    """None until it is up."""
    work: set[Work] = field(default_factory=set)
    idle_since: float = field(default_factory=time.monotonic)
    retired: bool = False


# Tune copies its searcher, stopper and callbacks, so they reach live state through this name.
_fits: dict[str, "Fit"] = {}


class Fit:
    """It ends by itself once it has no worker left. The three callbacks are called on its thread."""

    def __init__(
        self,
        scratch: str,
        on_news: Callable[[Lane, News], None],
        on_lost: Callable[[Lane, str], None],
        on_crash: Callable[[BaseException], None],
    ) -> None:
        self.on_news, self.on_lost, self._on_crash = on_news, on_lost, on_crash
        self.lanes: dict[str, Lane] = {}
        """By Tune's trial id."""
        self.closing = False
        self._scratch, self._name = scratch, uuid.uuid4().hex[:8]
        self._asked: deque[Lane] = deque()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def add(self, lane: Lane) -> bool:
        """False if the fit is over, and another is needed."""
        with self._lock:
            if self.closing:
                return False
            self._asked.append(lane)
        if self._thread.ident is None:
            _fits[self._name] = self
            self._thread.start()
        return True

    def close(self, wait: float) -> None:
        self.closing = True
        self._thread.join(wait)

    def suggest(self, trial_id: str) -> Any:
        with self._lock:
            if self._asked and not self.closing:
                lane = self.lanes[trial_id] = self._asked.popleft()
                return lane.request._asdict()
            self.closing |= not self.lanes
            return Searcher.FINISHED if self.closing else None

    def _run(self) -> None:
        try:
            tune.Tuner(
                Worker,
                tune_config=tune.TuneConfig(search_alg=_Searcher(self._name), num_samples=-1),
                run_config=tune.RunConfig(
                    name=self._name,
                    storage_path=f"{self._scratch}/tune",
                    stop=_Stopper(self._name),
                    callbacks=[_Listener(self._name)],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    verbose=0,
                ),
            ).fit()
        except BaseException as error:
            if not self.closing:
                self._on_crash(error)
        finally:
            self.closing = True
            del _fits[self._name]


class _Searcher(Searcher):
    def __init__(self, fit: str) -> None:
        super().__init__()
        self._fit = fit

    def suggest(self, trial_id: str) -> Any:
        return _fits[self._fit].suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Stopper(tune.Stopper):
    def __init__(self, fit: str) -> None:
        self._fit = fit

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return _fits[self._fit].lanes[trial_id].retired

    def stop_all(self) -> bool:
        return _fits[self._fit].closing


class _Listener(tune.Callback):
    def __init__(self, fit: str) -> None:
        self._fit = fit

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any) -> None:
        fit, news = _fits[self._fit], result["news"]
        if news.actor or news.ended or news.shares:
            fit.on_news(fit.lanes[trial.trial_id], news)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        _fits[self._fit].lanes.pop(trial.trial_id, None)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        fit = _fits[self._fit]
        if lane := fit.lanes.pop(trial.trial_id, None):
            # `get_error` reads a copy that is made only when Tune saves its state.
            fit.on_lost(lane, Path(trial.error_file).read_text(errors="replace") if trial.error_file else "")
