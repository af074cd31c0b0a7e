"""One run of a command over a sweep: from its file to stored records, views and MLflow runs."""

import contextlib
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from orbis_ray.execution.callbacks import load_callback
from orbis_ray.execution.events import Events, Watch
from orbis_ray.execution.hardware import hardware_chooser
from orbis_ray.execution.jobs import Update
from orbis_ray.execution.nodes import cluster_gpus, launch_failures
from orbis_ray.execution.ray_session import RaySession
from orbis_ray.execution.resources import check_trials, check_works
from orbis_ray.execution.scheduler import Scheduler
from orbis_ray.execution.status import WAITING, Status, StatusMeter
from orbis_ray.graph.builder import Work
from orbis_ray.graph.code import pin_imported_code
from orbis_ray.planning.counts import Counts, count
from orbis_ray.planning.forecast import Forecast, forecast
from orbis_ray.planning.planner import Planner
from orbis_ray.report.results import Results, load_results
from orbis_ray.report.views import write_views
from orbis_ray.search.search import Search
from orbis_ray.search.studies import write_studies
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.sweep_file import load_sweep_file
from orbis_ray.spec.sweep_names import stored_name
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.leases import leased
from orbis_ray.store.plans import save_plan
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.tracking.mirror import Mirror

_MOST_PLANNINGS = 6
"""A damaged entry makes the sweep plan again, and rebuilding it may uncover another beneath it."""
_TO_DEBUG = "To debug it in one process, use `orbis-ray run` with this sweep file."
_SECONDS_BETWEEN_QUESTIONS = 60.0
_SECONDS_BETWEEN_SAVES = 2.0
_SHARE_OF_TIME_FOR_SAVES = 0.02


@dataclass(frozen=True)
class Options:
    """The command's arguments that say where and how a sweep runs."""

    out: str | None = None
    address: str | None = None
    tracking_uri: str | None = None
    tracks: bool = True
    in_process: bool = False
    rerun: bool = False
    callbacks: Sequence[str] = ()


@dataclass(frozen=True)
class Outcome:
    """What a finished sweep has to show."""

    results: Results
    counts: Counts
    folder: str
    ui_command: str | None
    warnings: list[str]


def default_out(out: str | None) -> str:
    """The folder or bucket that holds the store and the reports."""
    return os.path.expanduser(out or os.environ.get("ORBIS_OUT") or "runs")


class Invocation:
    """One command's work on a sweep: planning it, running what is missing, and writing its views."""

    def __init__(self, sweep: Sweep, store: Store, session: RaySession, options: Options) -> None:
        self.sweep, self.store, self._session, self._options = sweep, store, session, options
        self.id = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:4]}"
        self._began = time.monotonic()
        self._made: set[Ref] = set()
        self._embedded = 0
        self.traces: dict[str, str] = {}
        """The traceback of each unforeseen error, by its message."""
        self._workers_lost = 0
        self._callbacks: list[Any] = []
        self._leases = contextlib.ExitStack()

    @classmethod
    @contextlib.contextmanager
    def open(cls, source: str | dict[str, Any], overrides: Sequence[str], options: Options) -> Iterator["Invocation"]:
        """Checks the sweep file. Whatever happens inside, no Ray outlives the block."""
        file = load_sweep_file(source, overrides)
        session = RaySession(None if options.in_process else options.address or os.environ.get("RAY_ADDRESS"))
        if not options.in_process:
            session.prepare()
        invocation = None
        try:
            sweep = Sweep(file, hardware_chooser((lambda: cluster_gpus(session.nodes())) if session.address else None))
            pin_imported_code()
            store = Store(default_out(options.out))
            store.check_format()
            sweep.name = stored_name(store, file)
            invocation = cls(sweep, store, session, options)
            yield invocation
        finally:
            if invocation:
                invocation._leases.close()
            session.stop()

    def forecast(self) -> Forecast:
        """What a run would do. Nothing is run or written."""
        Mirror(self.store, self._options.tracking_uri)
        planner = Planner(self.sweep, self.store, writes=False, rerun=self._options.rerun, search=Search)
        found = forecast(planner)
        if self._session.started or not self._session.address:
            self._check_resources(planner)
        return found

    def run(self, show: Callable[[Status], None] = lambda status: None) -> Outcome:
        """Run what is missing, and write the report and the MLflow runs. `show` is told of the progress."""
        self._callbacks = [load_callback(name) for name in self._options.callbacks]
        mirror = Mirror(self.store, self._options.tracking_uri) if self._options.tracks else None

        def save(planner: Planner) -> None:
            save_plan(self.store, plan := planner.plan(self.id, wall_seconds=time.monotonic() - self._began))
            if mirror:
                mirror.update(plan)

        def watch(work: Work, update: Update) -> None:
            if mirror and update.ref.kind == TRIAL_KIND and not update.ended:
                if work not in started:
                    started.add(work)
                    mirror.started(update.ref.key)
                if update.point:
                    mirror.evaluated(update.ref.key, update.point)

        started: set[Work] = set()
        try:
            planner = self.complete(Planner.start, show, save, watch)
            show(Status("writing the report"))
            save_plan(self.store, plan := planner.plan(self.id, True, time.monotonic() - self._began))
            if mirror and planner.builder.missing:
                mirror.update(plan)
            results = load_results(self.store, plan)
            folder = write_views(results)
            write_studies(planner.searches, folder)
            show(Status("mirroring to MLflow" if mirror else "finishing"))
            self._session.stop()
            warning = mirror.close(plan) if mirror else None
        finally:
            if mirror:
                mirror.abort()
        counts = count(planner, frozenset(self._made), self._embedded)
        warnings = [
            *(f"\nAn unforeseen error. {_TO_DEBUG}\n{trace}" for trace in self.traces.values()),
            *[f"Workers lost: {self._workers_lost:,}. Their work went back to its last checkpoint."]
            * bool(self._workers_lost),
            *filter(None, [warning]),
        ]
        return Outcome(results, counts, folder, mirror.ui_command() if mirror else None, warnings)

    def save_entries(self, planner: Planner, finished: bool = False, *, name: str) -> None:
        """Save a plan without rows under `name`, so that `gc` keeps what was built for a sweep to come."""
        emptied = {"name": name, "cells": [], "rows": [], "searches": []}
        save_plan(self.store, planner.plan(self.id, finished).model_copy(update=emptied))

    def complete(
        self,
        start: Callable[[Planner], None],
        show: Callable[[Status], None] = lambda status: None,
        save: Callable[[Planner], None] = lambda planner: None,
        watch: Watch = lambda work, update: None,
        raises: bool = False,
    ) -> Planner:
        """Run every stage that `start` asks a planner for.

        Meanwhile `save` is called every few seconds, and `watch` with each update of a running stage.
        """
        show(Status("reading the data"))
        for planning in range(_MOST_PLANNINGS):
            planner = Planner(
                self.sweep, self.store, writes=True, rerun=self._options.rerun and not planning, search=Search
            )
            self.store.create()
            self._leases.enter_context(leased(self.store))
            start(planner)
            planner.builder.tasks.settle()
            self._check_resources(planner)
            try:
                self._drive(planner, Events(planner.builder, watch), show, save, raises)
            except BaseException:
                with contextlib.suppress(OSError):
                    save(planner)  # or `gc` would not know of what was stored since the last save
                raise
            if not planner.builder.found_damage() or planning == _MOST_PLANNINGS - 1:
                break
            self._made |= set(filter(planner.builder.has_made, planner.builder.missing))
            self._embedded += planner.pools.embedded()
        return planner

    def _drive(
        self,
        planner: Planner,
        events: Events,
        show: Callable[[Status], None],
        save: Callable[[Planner], None],
        raises: bool,
    ) -> None:
        meter = StatusMeter(planner, events)
        next_save, next_question, reason = 0.0, time.monotonic() + _SECONDS_BETWEEN_QUESTIONS, ""

        def tick() -> None:
            nonlocal next_save, next_question, reason
            if not (status := meter.read()):
                return
            if status.activity == WAITING and (address := self._session.address):
                if time.monotonic() >= next_question:
                    reason, next_question = launch_failures(address), time.monotonic() + _SECONDS_BETWEEN_QUESTIONS
                status = replace(status, activity=f"{WAITING} ({reason or '`ray status` shows what is asked for'})")
            show(status)
            if (began := time.monotonic()) >= next_save:
                with contextlib.suppress(OSError):  # the trials need not end for it, and the last save is checked
                    save(planner)
                next_save = began + max(_SECONDS_BETWEEN_SAVES, (time.monotonic() - began) / _SHARE_OF_TIME_FOR_SAVES)

        scheduler = Scheduler(events, self._session, self.sweep.plugins, tick, meter.settings_of)
        if self._options.in_process:
            scheduler.run_in_process(raises)
        else:
            scheduler.run(self._callbacks)
        self.traces |= events.traces
        self._workers_lost += events.workers_lost

    def _check_resources(self, planner: Planner) -> None:
        if planner.builder.missing:
            nodes = self._session.nodes()
            check_works(planner.builder.missing.values(), nodes)
            check_trials((rows.cell.setup for rows in planner.cells if not all(t.ended for t in rows.trials)), nodes)
