"""The driver's side of the mirror. MLflow is slow to import and may be down, so a child process does the writing."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from orbis_ray.store import buckets
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.plans import Plan, PlannedRow, save_plan
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.tracking.destination import find_destination
from orbis_ray.tracking.environment import mlflow_environment
from orbis_ray.tracking.runs import plan_digest

_RESTART_SECONDS = 60
_SECOND_TRY_SECONDS = 5
# By default MLflow waits minutes for a server that is down, and a retried request can make a run twice.
_TIME_LIMITS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10", "PGCONNECT_TIMEOUT": "10"}


class Mirror:
    def __init__(self, store: Store, tracking_uri: str | None = None) -> None:
        self._store = store
        self._destination = find_destination(store, tracking_uri)
        self._writer: subprocess.Popen[bytes] | None = None
        self._started = 0.0

    def update(self, plan: Plan) -> None:
        """Have the finished rows of this saved plan mirrored in the background."""
        if self._writer and self._writer.poll() is not None and time.monotonic() > self._started + _RESTART_SECONDS:
            self.abort()
        if self._writer or any(map(self._is_pending, plan.rows)) or not self.holds(plan):
            self._request(plan, last=False)

    def started(self, key: str) -> None:
        """Say that the trial with this key has begun to train. Never waits."""
        self.evaluated(key, {})

    def evaluated(self, key: str, point: Mapping[str, float]) -> None:
        """Pass on one point of a trial's curve: `step`, metrics and losses. Never waits, and may be repeated."""
        if self._writer:
            self._send({"key": key, "point": dict(point)})

    def close(self, plan: Plan) -> str | None:
        """Wait until the plan and the files of its sweep's folder are mirrored. Returns a warning if that failed."""
        if not self._writer and self.holds(plan):
            return None
        if plan.finished:  # otherwise its sweep may have saved a later state by now
            save_plan(self._store, plan)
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
        if self._writer:
            with self._writer as writer:
                writer.kill()
            self._writer = None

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
        seen = self._destination.look(plan.name)
        return seen is not None and seen.holds == plan_digest(plan, self._destination)

    def _finish(self, plan: Plan) -> str | None:
        try:
            writer = self._request(plan, last=True)
            assert writer.stdout
            answer = writer.stdout.readline()
            return json.loads(answer) if answer else f"its writer ended with status {writer.wait()}"
        finally:
            self.abort()

    def _request(self, plan: Plan, last: bool) -> subprocess.Popen[bytes]:
        if not self._writer:
            self._started = time.monotonic()
            self._writer = subprocess.Popen(
                [sys.executable, "-P", "-m", "orbis_ray.tracking.writer"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                env=_TIME_LIMITS
                | mlflow_environment()
                | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
            # Not on the command line, which every user of the machine can read.
            self._send({"out": self._store.out, "destination": asdict(self._destination)})
        self._send({"name": plan.name, "invocation": plan.invocation, "last": last})
        return self._writer

    def _send(self, message: dict[str, Any]) -> None:
        assert self._writer and self._writer.stdin
        with contextlib.suppress(BrokenPipeError):  # a writer ends at its first failure, and a later one catches up
            self._writer.stdin.write(json.dumps(message).encode() + b"\n")
