"""One run of a command over a sweep: from its file to stored records, views and MLflow runs."""

import contextlib
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from orbis_ray.execution.hardware import hardware_chooser
from orbis_ray.execution.ray_session import RaySession
from orbis_ray.execution.resources import check_trials, check_works
from orbis_ray.execution.scheduler import Scheduler
from orbis_ray.execution.status import Status, StatusMeter
from orbis_ray.graph.code import pin_imported_code
from orbis_ray.planning.counts import Counts, count
from orbis_ray.planning.forecast import Forecast, forecast
from orbis_ray.planning.planner import Planner
from orbis_ray.report.results import Results, load_results
from orbis_ray.report.views import write_views
from orbis_ray.search.studies import write_studies
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.sweep_file import load_sweep_file
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.leases import leased
from orbis_ray.store.plans import save_plan
from orbis_ray.tracking.mirror import Mirror

_MOST_PLANNINGS = 6
"""A damaged entry makes the sweep plan again, and rebuilding it may uncover another beneath it."""
_TO_DEBUG = "To debug it in one process, use `orbis-ray run` with this sweep file."
_SECONDS_FOR_TUNE_TO_END = 8.0
_SECONDS_BETWEEN_SAVES = 2.0
_SHARE_OF_TIME_FOR_SAVES = 0.02


@dataclass(frozen=True)
class Options:
    out: str | None = None
    address: str | None = None
    tracking_uri: str | None = None
    tracks: bool = True
    in_process: bool = False


@dataclass(frozen=True)
class Outcome:
    results: Results
    counts: Counts
    folder: str
    ui_command: str | None
    warnings: list[str]


def default_out(out: str | None) -> str:
    return os.path.expanduser(out or os.environ.get("ORBIS_OUT") or "runs")


class Invocation:
    def __init__(self, sweep: Sweep, store: Store, session: RaySession, options: Options) -> None:
        self.sweep, self.store, self._session, self._options = sweep, store, session, options
        self.id = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:4]}"
        self._began = time.monotonic()
        self._scheduler: Scheduler | None = None
        self._made: set[Ref] = set()
        self._embedded = 0
        self._traces: dict[str, str] = {}
        self._leases = contextlib.ExitStack()

    @classmethod
    @contextlib.contextmanager
    def open(cls, source: str | dict[str, Any], overrides: Sequence[str], options: Options) -> Iterator["Invocation"]:
        """Checks the sweep file. Whatever happens inside, no Ray outlives the block."""
        file = load_sweep_file(source, overrides)
        session = RaySession(None if options.in_process else options.address or os.environ.get("RAY_ADDRESS"))
        invocation = None
        try:
            sweep = Sweep(file, hardware_chooser(session.gpu_types if session.address else None))
            pin_imported_code()
            store = Store(default_out(options.out))
            store.check_format()
            invocation = cls(sweep, store, session, options)
            yield invocation
        finally:
            if invocation:
                invocation._stop_ray()
                invocation._leases.close()
            session.stop()

    def forecast(self) -> Forecast:
        Mirror(self.store, self._options.tracking_uri)
        planner = Planner(self.sweep, self.store, writes=False)
        found = forecast(planner)
        if self._session.started or not self._session.address:
            self._check_resources(planner)
        return found

    def run(self, show: Callable[[Status], None] = lambda status: None) -> Outcome:
        mirror = Mirror(self.store, self._options.tracking_uri) if self._options.tracks else None

        def save(planner: Planner) -> None:
            save_plan(self.store, plan := planner.plan(self.id, wall_seconds=time.monotonic() - self._began))
            if mirror:
                mirror.update(plan)

        try:
            planner = self.complete(Planner.start, show, save)
            show(Status("writing the report"))
            save_plan(self.store, plan := planner.plan(self.id, True, time.monotonic() - self._began))
            if mirror and planner.builder.missing:
                mirror.update(plan)
            if self._scheduler:
                self._scheduler.close(0)
            results = load_results(self.store, plan)
            folder = write_views(results)
            write_studies(planner.searches, folder)
            show(Status("mirroring to MLflow" if mirror else "finishing"))
            self._stop_ray()
            warning = mirror.close(plan) if mirror else None
        finally:
            if mirror:
                mirror.abort()
        counts = count(planner, frozenset(self._made), self._embedded)
        warnings = [
            *(f"\nAn unforeseen error. {_TO_DEBUG}\n{trace}" for trace in self._traces.values()),
            *filter(None, [warning]),
        ]
        return Outcome(results, counts, folder, mirror.ui_command() if mirror else None, warnings)

    def complete(
        self,
        start: Callable[[Planner], None],
        show: Callable[[Status], None],
        save: Callable[[Planner], None] = lambda planner: None,
        raises: bool = False,
    ) -> Planner:
        """Run every stage that `start` asks a planner for. `save` is called every few seconds meanwhile."""
        show(Status("reading the data"))
        for planning in range(_MOST_PLANNINGS):
            planner = Planner(self.sweep, self.store, writes=True)
            self.store.create()
            self._leases.enter_context(leased(self.store))
            start(planner)
            planner.builder.tasks.settle()
            self._check_resources(planner)
            self._drive(planner, show, save, raises)
            if not planner.builder.found_damage() or planning == _MOST_PLANNINGS - 1:
                break
            self._made |= set(filter(planner.builder.has_made, planner.builder.missing))
            self._embedded += planner.pools.embedded()
        return planner

    def _drive(
        self, planner: Planner, show: Callable[[Status], None], save: Callable[[Planner], None], raises: bool
    ) -> None:
        if self._scheduler:
            self._scheduler.close(_SECONDS_FOR_TUNE_TO_END)
        scheduler = self._scheduler = Scheduler(planner.builder, self._session, self.sweep.plugins)
        meter = StatusMeter(planner, scheduler.events)
        next_save = 0.0

        def tick() -> None:
            nonlocal next_save
            if status := meter.read():
                show(status)
            if status and (began := time.monotonic()) >= next_save:
                save(planner)
                next_save = began + max(_SECONDS_BETWEEN_SAVES, (time.monotonic() - began) / _SHARE_OF_TIME_FOR_SAVES)

        if self._options.in_process:
            scheduler.run_in_process(tick, raises)
        else:
            scheduler.run(tick, planner.seconds_left)
        self._traces |= scheduler.events.traces

    def _check_resources(self, planner: Planner) -> None:
        if planner.builder.missing:
            nodes = self._session.nodes()
            check_works(planner.builder.missing.values(), nodes)
            check_trials((rows.cell.setup for rows in planner.cells if not all(t.ended for t in rows.trials)), nodes)

    def _stop_ray(self) -> None:
        """Tune's thread ends first, and no other runs beside this: Ray ends the process if it is used as it stops."""
        if self._scheduler:
            self._scheduler.close(_SECONDS_FOR_TUNE_TO_END)
        self._session.stop()
