"""The driver's side of the mirror. MLflow is slow to import and may be down, so a child process does the writing."""

import contextlib
import json
import os
import queue
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from orbis_ray.store import buckets
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.leases import only_lease_in
from orbis_ray.store.plans import Plan, PlannedRow
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.tracking.claims import claims
from orbis_ray.tracking.contents import look, plan_digest
from orbis_ray.tracking.destination import Destination, find_destination
from orbis_ray.tracking.environment import mlflow_environment
from orbis_ray.tracking.owners import experiment_names

_RESTART_SECONDS = 60
_SECOND_TRY_SECONDS = 5
_SECONDS_TO_END_RUNS = 2
# By default MLflow waits minutes for a server that is down, and a retried request can make a run twice.
_TIME_LIMITS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10", "PGCONNECT_TIMEOUT": "10"}


class _Writer:
    """The child process, and a thread that feeds it, so that sending never waits."""

    def __init__(self, store: Store, destination: Destination) -> None:
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "orbis_ray.tracking.writer"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_TIME_LIMITS | mlflow_environment() | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            process_group=0,  # it outlives a signal to the driver's group just long enough to end its runs
        )
        self._outbox: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        threading.Thread(target=self._feed, daemon=True).start()
        # Not on the command line, which every user of the machine can read.
        self.send({"out": store.out, "destination": asdict(destination)})

    def send(self, message: dict[str, Any]) -> None:
        if self.process.returncode is None:
            self._outbox.put(message)

    def problem(self) -> str | None:
        """Waits for the answer to the last request."""
        assert self.process.stdout
        answer = self.process.stdout.readline()
        return json.loads(answer) if answer else f"its writer ended with status {self.process.wait()}"

    def stop(self) -> None:
        self._outbox.put(None)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_END_RUNS)
        self.process.kill()
        self.process.wait()
        assert self.process.stdout
        self.process.stdout.close()

    def _feed(self) -> None:
        assert self.process.stdin
        # A writer ends at its first failure, and a later one catches up.
        with contextlib.suppress(BrokenPipeError), self.process.stdin as pipe:
            while message := self._outbox.get():
                pipe.write(json.dumps(message, default=float).encode() + b"\n")
                pipe.flush()


class Mirror:
    """Keeps one sweep's MLflow experiment in step with the store, and with the trials that are training."""

    def __init__(self, store: Store, tracking_uri: str | None = None) -> None:
        self._store = store
        self._destination = find_destination(store, tracking_uri)
        self._writer: _Writer | None = None
        self._waits_for_the_end = bool(self._destination.database) and "SLURM_JOB_ID" in os.environ
        """Jobs on several nodes share an SQLite file whose locks may not reach between them. So a job opens it once,
        at its end, when no other job has it open."""

    def update(self, plan: Plan) -> None:
        """Have this saved plan mirrored in the background."""
        if self._waits_for_the_end:
            return
        writer = self._writer
        if writer and writer.process.poll() is not None and time.monotonic() > writer.started + _RESTART_SECONDS:
            self.abort()
        if self._writer or any(map(self._is_pending, plan.rows)) or not self.holds(plan):
            self._request(plan, last=False)

    def started(self, key: str) -> None:
        """Say that the trial with this key has begun to train. Never waits."""
        self.evaluated(key, {})

    def evaluated(self, key: str, point: Mapping[str, float]) -> None:
        """Pass on one point of a trial's curve: `step`, metrics and losses. Never waits, and may be repeated."""
        if writer := self._writer:
            writer.send({"key": key, "point": dict(point)})

    def close(self, plan: Plan) -> str | None:
        """Wait until this saved plan and the files of its folder are mirrored. Returns a warning if that failed."""
        if not self._writer and self.holds(plan):
            return None
        start = time.monotonic()
        problem = self._finish(plan)
        if problem and time.monotonic() < start + _SECOND_TRY_SECONDS:
            problem = self._finish(plan)
        if problem is None:
            return None
        return (
            f"MLflow at {self._destination.shown} is not up to date ({problem}); "
            "the results are stored, and the same command will catch it up."
        )

    def abort(self) -> None:
        """Stop mirroring. Runs that are still RUNNING become KILLED."""
        writer, self._writer = self._writer, None
        if writer:
            writer.stop()

    def ui_command(self) -> str:
        """A shell command, or the address of a server."""
        if self._destination.is_server:
            return self._destination.shown
        uri = [] if self._destination.is_default else ["--tracking-uri", self._destination.shown]
        out = buckets.with_options(self._store.out)
        return shlex.join([sys.executable, "-m", "orbis_ray", "ui", "--out", out, *uri])

    def _is_pending(self, row: PlannedRow) -> bool:
        if row.reused or row.error is not None:
            return False
        return row.key is None or self._store.get(Ref(TRIAL_KIND, row.key)) is None

    def holds(self, plan: Plan) -> bool:
        """Whether a quick look shows that there is nothing to write, not even the end of a killed sweep's runs."""
        digest = plan_digest(plan, self._destination)
        found = (look(self._destination, name) for name in experiment_names(self._store, self._destination, plan.name))
        is_shown = any(each and each.shows(digest) for each in found)
        return is_shown and all(claim.is_alive for claim in claims(self._destination))

    def _finish(self, plan: Plan) -> str | None:
        with only_lease_in(f"{self._destination.lock}.jobs") if self._waits_for_the_end else contextlib.nullcontext():
            try:
                return self._request(plan, last=True).problem()
            finally:
                self.abort()

    def _request(self, plan: Plan, last: bool) -> _Writer:
        self._writer = self._writer or _Writer(self._store, self._destination)
        self._writer.send({"name": plan.name, "invocation": plan.invocation, "last": last})
        return self._writer
