"""The driver's side of Ray Tune: a fit whose searcher suggests the trials that are ready to train.

Tune drops an actor for which no trial is pending, a new one costs seconds, and a sweep is planned in waves. So the
scheduler stops a finished Tune trial only once another can take over its actor, or the actor is in the way.
"""

import os
import time
import uuid
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from orbis_ray.errors import StageError, describe, without_secrets
from orbis_ray.execution.events import Assignment, Events
from orbis_ray.execution.jobs import Job
from orbis_ray.execution.nodes import gpus_up
from orbis_ray.execution.ray_session import RaySession
from orbis_ray.execution.resources import Request, slots, spread
from orbis_ray.execution.trainable import TrialGroup
from orbis_ray.execution.waiting import Waiting
from orbis_ray.graph.builder import Work

_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # they would import torch here
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "100000000",  # a sweep resumes from the store, not from Tune's state
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
}
_IDLE_SECONDS = 60.0
"""How long an idle actor stays, before it goes so that the autoscaler can release its node."""
_WORTH_AN_ACTOR = 0.5
"""The seconds of waiting work for which another actor is asked for."""
_MOST_FAILED_STARTS = 10

# Tune pickles its searcher, scheduler and callbacks, so they hold no state and find the running fit here.
_fit: ContextVar["Fit"] = ContextVar("fit")


class RunningSweep(Protocol):
    """All that a fit asks of the driver's loop, which hands it trials."""

    events: Events
    session: RaySession
    trials: dict[Request, Waiting]
    preparing: set[Work]

    def turn(self, is_tune_at_work: bool = False) -> None: ...
    def is_busy(self) -> bool: ...
    def must_make_way(self) -> bool: ...
    def job(self, groups: list[list[Work]], request: Request) -> Job: ...
    def settings_of(self, work: Work) -> dict[str, Any]: ...


@dataclass(eq=False)
class _Live:
    """A Tune trial that has been suggested and not yet stopped."""

    request: Request
    assignment: Assignment
    has_actor: bool = False
    pid: int | None = None
    finished_at: float | None = None
    gpus: float = 0
    """What it asks of Ray, which is more than its request where workers are spread over the cards."""


class Fit:
    """One `Tuner.fit`. It turns the sweep's loop at each of Tune's steps, and ends when it has no trial left."""

    def __init__(self, sweep: RunningSweep) -> None:
        self.sweep, self.events = sweep, sweep.events
        self.live: dict[str, _Live] = {}
        self.failed_starts = 0

    def run(self, callbacks: Sequence[tune.Callback]) -> None:
        os.environ.update(_TUNE_SETTINGS)
        _fit.set(self)
        try:
            tune.Tuner(
                TrialGroup,
                tune_config=tune.TuneConfig(
                    search_alg=_ReadyTrials(),
                    scheduler=_KeepWarm(),
                    num_samples=-1,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    name=uuid.uuid4().hex[:8],
                    storage_path=f"{self.sweep.session.scratch}/tune",
                    callbacks=[_Listener(), *callbacks],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    verbose=0,
                ),
            ).fit()
        except RuntimeError as error:
            # Tune ends the whole fit at some deaths of an actor, such as one by Ray's memory monitor.
            if not isinstance(death := error.__cause__, ray.exceptions.RayError):
                raise
            cause = describe(death)
            named = [live for live in self.live.values() if f"pid={live.pid}," in cause]
            for live in self.live.values():
                self.events.post(self.events.lose, live.assignment, cause if live in named or not named else None)

    def suggest(self, trial_id: str) -> Any:
        """The config of the next Tune trial, if trials are waiting and the cluster has room for them."""
        for request, waiting in self.sweep.trials.items():
            if not waiting.count or self.sweep.must_make_way():
                continue
            same = [live for live in self.live.values() if live.request == request]
            busy = [live for live in same if not live.finished_at]
            room = max(1, slots(self.sweep.session.nodes(), request))
            if len(busy) >= room or (busy and busy == same and waiting.seconds < _WORTH_AN_ACTOR):
                continue
            seconds = waiting.seconds + sum(work.seconds_left for live in busy for work in live.assignment.left)
            actors = min(room, max(len(same), 1 + int(seconds / _WORTH_AN_ACTOR)))
            if groups := waiting.take(seconds / actors, only_needed=bool(self.sweep.preparing)):
                works = [work for group in groups for work in group]
                workers = min(actors, len(busy) + 1 + waiting.count)
                # Never more than the others ask for, whose actors it could not take over.
                gpus = min(
                    [spread(request, workers, gpus_up() if request.gpus else 0).gpus, *(live.gpus for live in same)]
                )
                self.live[trial_id] = _Live(request, self.events.assign(works), gpus=gpus)
                resources = {"resources.cpus": request.cpus, "resources.gpus": gpus}
                return self._settings(works) | resources | {"job": ray.put(self.sweep.job(groups, request))}
        return None if self.live else Searcher.FINISHED

    def _settings(self, works: list[Work]) -> dict[str, Any]:
        """The settings that these trials share, and under `trials` the others, by each trial's key."""
        each = {work.stage.ref.key: self.sweep.settings_of(work) for work in works}
        first = next(iter(each.values()))
        shared = {name: value for name, value in first.items() if all(s.get(name, ...) == value for s in each.values())}
        return shared | {"trials": {key: {n: s[n] for n in s if n not in shared} for key, s in each.items()}}


class _ReadyTrials(Searcher):
    def suggest(self, trial_id: str) -> Any:
        return _fit.get().suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _KeepWarm(FIFOScheduler):
    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        if not result["finished"]:
            return self.CONTINUE
        _fit.get().live[trial.trial_id].finished_at = time.monotonic()
        return self.NOOP

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        fit = _fit.get()
        trials = {fit.live[t.trial_id]: t for t in tune_controller.get_live_trials() if t.trial_id in fit.live}
        pending = [live for live in fit.live.values() if not live.has_actor]
        for live, trial in trials.items():
            if not live.finished_at:
                continue
            # The newest, since an older one may already have an actor that is starting.
            heirs = (each for each in reversed(pending) if (each.request, each.gpus) == (live.request, live.gpus))
            heir = next(heirs, None)
            is_spare = time.monotonic() - live.finished_at > _IDLE_SECONDS or not fit.sweep.is_busy()
            if pending or is_spare or fit.sweep.must_make_way():
                del fit.live[trial.trial_id]
                tune_controller.stop_trial(trial)
            if heir:
                heir.has_actor = True
                return trials[heir]
        return None


class _Listener(tune.Callback):
    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        fit = _fit.get()
        fit.sweep.turn(is_tune_at_work=any(not live.finished_at for live in fit.live.values()))

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        fit = _fit.get()
        fit.live[trial.trial_id].has_actor, fit.failed_starts = True, 0

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any) -> None:
        fit = _fit.get()
        live = fit.live[trial.trial_id]
        live.pid = result["pid"]
        for update in result.pop("updates"):
            fit.events.post(fit.events.hear, live.assignment, update)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        fit = _fit.get()
        live = fit.live.pop(trial.trial_id)
        # `get_error` reads a copy that is made only when Tune saves its state.
        cause = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
        fit.failed_starts += not live.has_actor
        fit.events.post(fit.events.lose, live.assignment, cause)
        if fit.failed_starts >= _MOST_FAILED_STARTS:
            message = f"workers fail as they start. Is orbis_ray installed on every node? {without_secrets(cause)}"
            fit.events.abort(StageError(message))
