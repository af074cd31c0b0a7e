"""The worker's side of Ray Tune: one Tune trial, which stays up and runs one job after another."""

import gc
import importlib
import os
import queue
import threading
import time
from typing import Any

import ray
from ray import tune

from orbis_ray.execution.jobs import Ended, Job
from orbis_ray.graph.stage import Stage
from orbis_ray.store.entries import Ref

_BUSY_REPORT_SECONDS = 0.5
_IDLE_WAIT_SECONDS = (0.02, 0.5)
"""A job is delivered between two steps, so an idle step is short, and lengthens as the wait goes on."""


class News:
    """What happened in one step. Tune would flatten and copy a plain mapping."""

    def __init__(self, ended: list[Ended], shares: dict[Ref, float], actor: Any) -> None:
        self.ended, self.shares, self.actor = ended, shares, actor

    def __deepcopy__(self, memo: Any) -> "News":
        return self


class Worker(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpus"], "GPU": config["gpus"]}])

    def setup(self, config: dict[str, Any]) -> None:
        self._jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._ended: queue.SimpleQueue[Ended] = queue.SimpleQueue()
        self._shares: dict[Ref, float] = {}
        self._unreported = 0
        self._job_over = threading.Event()
        self._idle_since = time.monotonic()
        # One thread for all jobs, since torch keeps its thread count and floating-point mode per thread.
        threading.Thread(target=self._work, daemon=True).start()

    def take(self, job: Job) -> None:
        self._unreported += len(job.refs)
        self._job_over.clear()
        self._jobs.put(job)

    def step(self) -> dict[str, Any]:
        if self.iteration == 0:
            return {"news": News([], {}, ray.get_runtime_context().current_actor)}
        if self._unreported:
            self._job_over.wait(_BUSY_REPORT_SECONDS)
            self._idle_since = time.monotonic()
        else:
            shortest, longest = _IDLE_WAIT_SECONDS
            time.sleep(min(longest, max(shortest, (time.monotonic() - self._idle_since) / 50)))
        ended = [self._ended.get() for _ in range(self._ended.qsize())]
        self._unreported -= len(ended)
        return {"news": News(ended, self._shares.copy(), None)}

    def _work(self) -> None:
        gc.disable()
        importlib.import_module("torch")  # while the first job is on its way
        gc.freeze()  # a trial's parts refer to each other, and collecting them should not walk through all of torch
        gc.enable()
        while True:
            job = self._jobs.get()
            self._job_over.clear()  # the job before may have set it after this one was taken
            try:
                for ended in job.perform(self._note_progress):
                    self._ended.put(ended)
            except BaseException:  # such as a plug-in's `sys.exit`; the driver treats it as a lost worker
                os._exit(1)
            self._shares = {}
            self._job_over.set()

    def _note_progress(self, stage: Stage, share: float) -> None:
        self._shares[stage.ref] = share
