"""One run of a command over a sweep: from its file to stored records, views and MLflow runs."""

import contextlib
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from orbis_ray.errors import StageError
from orbis_ray.execution.callbacks import load_callback
from orbis_ray.execution.events import Events, Watch
from orbis_ray.execution.hardware import hardware_chooser, hardware_used, local_gpus
from orbis_ray.execution.jobs import Update, perform
from orbis_ray.execution.nodes import cluster_gpus, launch_failures
from orbis_ray.execution.ray_session import RaySession
from orbis_ray.execution.resources import check_trials, check_works
from orbis_ray.execution.scheduler import Scheduler
from orbis_ray.execution.status import WAITING, Status, StatusMeter
from orbis_ray.graph.builder import Builder, Tally, Work
from orbis_ray.graph.code import pin_imported_code
from orbis_ray.planning.counts import Counts, count
from orbis_ray.planning.downloads import download_data, missing_downloads
from orbis_ray.planning.forecast import Forecast, forecast, refuse_missing_scripts
from orbis_ray.planning.planner import Planner
from orbis_ray.report.outputs import write_outputs
from orbis_ray.results.rows import Results, load_results
from orbis_ray.search.studies import write_studies
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.kept_plugins import keep_sources
from orbis_ray.spec.plugins import plugin_location
from orbis_ray.spec.sweep_file import load_sweep_file
from orbis_ray.spec.sweep_names import stored_name
from orbis_ray.store.entries import DamagedEntry, Store
from orbis_ray.store.leases import leased
from orbis_ray.store.plans import Plan, save_plan
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.tracking.mirror import Mirror

_MOST_PLANNINGS = 6
"""A damaged entry makes the sweep plan again, and rebuilding it may uncover another beneath it."""
_TO_DEBUG = "To debug it in one process, use `orbis-ray run` with this sweep file."
_SECONDS_BETWEEN_QUESTIONS = 60.0
_SECONDS_BETWEEN_SAVES = 2.0
_SHARE_OF_TIME_FOR_SAVES = 0.02

T = TypeVar("T")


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

    planner: Planner
    """The latest one that `complete` has made."""

    def __init__(self, sweep: Sweep, store: Store, session: RaySession, options: Options) -> None:
        self.sweep, self.store, self._session, self._options = sweep, store, session, options
        self.id = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:4]}"
        self.tally = Tally()
        self._began = time.monotonic()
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
        try:
            sweep = Sweep(file, hardware_chooser((lambda: cluster_gpus(session.nodes())) if session.address else None))
            pin_imported_code()
            store = Store(default_out(options.out))
            store.check_format()
            sweep.name = stored_name(store, file)
            invocation = cls(sweep, store, session, options)
            with invocation._leases:
                yield invocation
        finally:
            session.stop()

    def forecast(self) -> Forecast:
        """What a run would do. Nothing is run or written."""
        Mirror(self.store, self._options.tracking_uri)  # which refuses a wrong URI
        found = forecast(planner := Planner(self.sweep, Builder(self.store, self._options.rerun, writes=False)))
        if not self._session.address:  # a cluster's nodes may have files that this machine lacks
            refuse_missing_scripts(planner)
        if self._session.started or not (self._session.address or self.is_for_another_machine()):
            self._check_resources(planner)
        return found

    def is_for_another_machine(self) -> bool:
        """Whether the sweep needs a GPU and this machine has none, as on a cluster's login node."""
        needs_gpu = any(hardware.device == "cuda" for hardware in hardware_used(self.sweep))
        return needs_gpu and not self._session.address and not local_gpus()

    def prepare(self) -> list[str]:
        """Fetch all that a run would download, in this process. Returns the names of the weights that were fetched."""
        stages = missing_downloads(self.sweep, self.store)
        self.store.create()
        with leased(self.store):
            download_data(self.sweep, self.store)
            for _, failure in perform(self.store, [[stage] for stage in stages], 1, lambda stage, share: None):
                if failure:
                    raise StageError(failure.message)
            if stages:  # a plan without rows, so that `gc` keeps them
                empty: dict[str, Any] = {
                    part: [] for part in ("overrides", "axes", "variant_settings", "data", "cells", "rows")
                }
                name, entries = f"{self.sweep.name}-downloads", [str(stage.ref) for stage in stages]
                plan = Plan(
                    name=name,
                    invocation=self.id,
                    source=self.sweep.file.source,
                    baseline=None,
                    entries=entries,
                    finished=True,
                    **empty,
                )
                save_plan(self.store, plan)
        return [stage.label for stage in stages]

    def run(self, show: Callable[[Status], None] = lambda status: None) -> Outcome:
        """Run what is missing, and write the report and the MLflow runs. `show` is told of the progress."""
        self._callbacks = [load_callback(name) for name in self._options.callbacks]
        mirror = Mirror(self.store, self._options.tracking_uri) if self._options.tracks else None

        def save() -> None:
            save_plan(self.store, plan := self.planner.plan(self.id, wall_seconds=time.monotonic() - self._began))
            if mirror:
                mirror.update(plan)

        def watch(work: Work, update: Update) -> None:
            if mirror and update.ref.kind == TRIAL_KIND and not update.ended and (update.point or not work.share):
                mirror.evaluated(update.ref.key, update.point) if update.point else mirror.started(update.ref.key)

        try:
            planner = self.complete(Planner.start, show, save, watch)
            show(Status("writing the report"))
            save_plan(self.store, plan := planner.plan(self.id, True, time.monotonic() - self._began))
            if mirror and planner.builder.missing:
                mirror.update(plan)
            results = load_results(self.store, plan)
            folder = write_outputs(results)
            write_studies([search.study() for search in planner.searches], folder)
            show(Status("mirroring to MLflow" if mirror else "finishing"))
            self._session.stop()
            warning = mirror.close(plan) if mirror else None
        finally:
            if mirror:
                mirror.abort()
        warnings = [f"\nAn unforeseen error. {_TO_DEBUG}\n{trace}" for trace in self.tally.traces.values()]
        if lost := self.tally.workers_lost:
            warnings.append(f"Workers lost: {lost:,}. Their work went back to its last checkpoint.")
        warnings += filter(None, [warning])
        return Outcome(results, count(planner), folder, mirror.ui_command() if mirror else None, warnings)

    def save_entries(self, name: str, finished: bool = False) -> None:
        """Save a plan without rows under `name`, so that `gc` keeps what was built for a sweep to come."""
        emptied = {"name": name, "cells": [], "rows": [], "searches": []}
        save_plan(self.store, self.planner.plan(self.id, finished).model_copy(update=emptied))

    def complete(
        self,
        start: Callable[[Planner], T],
        show: Callable[[Status], None] = lambda status: None,
        save: Callable[[], None] = lambda: None,
        watch: Watch = lambda work, update: None,
        raises: bool = False,
    ) -> T:
        """Run every stage that `start` asks a planner for, and return what `start` gave, such as a promise.

        Meanwhile `save` is called every few seconds, and `watch` with each update of a running stage.
        """
        show(Status("reading the data"))
        for _ in range(_MOST_PLANNINGS):
            builder = Builder(self.store, self._options.rerun, tally=self.tally)
            self.planner = Planner(self.sweep, builder)
            self.store.create()
            keep_sources(self.store, [plugin_location(given) for given in self.sweep.file.plugins])
            self._leases.enter_context(leased(self.store))
            started = start(self.planner)
            builder.tasks.settle()
            self._check_resources(self.planner)
            try:
                self._drive(Events(builder, watch), show, save, raises)
            except BaseException:
                with contextlib.suppress(OSError):
                    save()  # or `gc` would not know of what was stored since the last save
                raise
            if DamagedEntry not in builder.tasks.error_types:
                break
        return started

    def _drive(self, events: Events, show: Callable[[Status], None], save: Callable[[], None], raises: bool) -> None:
        meter = StatusMeter(self.planner, events)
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
                    save()
                next_save = began + max(_SECONDS_BETWEEN_SAVES, (time.monotonic() - began) / _SHARE_OF_TIME_FOR_SAVES)

        scheduler = Scheduler(self.planner, events, self._session, tick)
        if self._options.in_process:
            scheduler.run_in_process(raises)
        else:
            scheduler.run(self._callbacks)

    def _check_resources(self, planner: Planner) -> None:
        if planner.builder.missing:
            nodes = self._session.nodes()
            check_works(planner.builder.missing.values(), nodes)
            check_trials(dict.fromkeys(trial.setup for trial in planner.trials.unfinished), nodes)
