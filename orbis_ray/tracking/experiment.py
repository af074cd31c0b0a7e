"""One sweep's MLflow experiment. Writes only what differs, so a pass can be cut off anywhere and done again."""

import math
import time
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.entities import Run as MlflowRun

from orbis_ray.store.hashing import content_digest
from orbis_ray.tracking.client import every_page
from orbis_ray.tracking.contents import HOLDS_TAG
from orbis_ray.tracking.destination import Destination
from orbis_ray.tracking.runs import CURVE_PREFIX, ERROR_TAG, NOTE_TAG, STATE_TAG, Curves, MirroredRun, ablation_tags

_IDENTITY_TAG, _PARENT_TAG, _NAME_TAG = "orbis.id", "mlflow.parentRunId", "mlflow.runName"
_WRITER_TAG, _CURVES_TAG, _MOVED_TAG = "orbis.writer", "orbis.curves", "orbis.moved"
_SUPERSEDED = " (superseded)"
_SAME_POINT = partial(math.isclose, rel_tol=1e-4, abs_tol=1e-6)


@dataclass
class _Logged:
    """A run as MLflow has it."""

    id: str
    experiment_id: str
    start_ms: int
    status: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]
    curves: Curves | None
    """The run's curves, or None where they would have to be read back."""

    @classmethod
    def of(cls, run: MlflowRun) -> "_Logged":
        info, data = run.info, run.data
        metrics = {name: value for name, value in data.metrics.items() if not name.startswith(CURVE_PREFIX)}
        curves: Curves | None = {} if len(metrics) == len(data.metrics) else None
        return cls(
            info.run_id, info.experiment_id, info.start_time, info.status, data.params, metrics, data.tags, curves
        )


class Experiment:
    """A sweep's experiment, with what it holds kept in memory. Use it with the destination's lock held."""

    def __init__(
        self, client: MlflowClient, destination: Destination, name: str, writer: str, origin: dict[str, str]
    ) -> None:
        """Open the sweep's experiment. `origin` holds tags for the runs that this process makes."""
        self._client, self._writer, self._origin = client, writer, origin
        self._mark, self._start_ms = f"partial:{uuid.uuid4().hex}", now_ms()
        self.id = self._find_or_create(destination, name)
        client.set_experiment_tag(self.id, HOLDS_TAG, self._mark)
        moved = every_page(partial(client.search_experiments, filter_string=f"tags.`{_MOVED_TAG}` != ''"))
        self._before_moves = {old.experiment_id for old in moved if old.tags[_MOVED_TAG] == name} - {self.id}
        search = partial(client.search_runs, [self.id, *self._before_moves], f"tags.`{_IDENTITY_TAG}` != ''")
        self._logged: dict[str, _Logged] = {}
        for run in list(map(_Logged.of, every_page(search))):  # pages are offsets, which a deletion would shift
            if (kept := self._logged.setdefault(run.tags[_IDENTITY_TAG], run)) is not run:
                # Two machines wrote to one server at once, or a kill came between making a run again and deleting it.
                self._write_tags(kept, _added_by_users(run.tags) | kept.tags)
                client.delete_run(run.id)

    def is_untouched(self) -> bool:
        """Whether no other process has written since this object was made, so that what it remembers is true."""
        found = self._client.get_experiment(self.id)
        return found.lifecycle_stage == "active" and found.tags.get(HOLDS_TAG) == self._mark

    def set_tags(self, tags: dict[str, str]) -> None:
        """Tag the experiment itself."""
        for name, value in tags.items():
            self._client.set_experiment_tag(self.id, name, value)

    def put_early(self, run: MirroredRun) -> str:
        """Write a cell's run that the last pass will complete, and return its ID. Until then it keeps what it has."""
        logged = self._logged.get(run.identity)
        if logged and logged.status == "FINISHED" and self._has_params_of(logged, run):
            return logged.id
        return self.put(run)

    def put(self, run: MirroredRun, parent: str | None = None) -> str:
        """Make MLflow show this run, and return its id."""
        is_running = run.status == "RUNNING"
        tags = run.tags | {_NAME_TAG: run.name}
        if parent:
            tags[_PARENT_TAG] = parent
        if is_running:
            tags[_WRITER_TAG] = self._writer
        digest = content_digest(repr(run.curves).encode()).hex()[:16] if run.curves and not is_running else ""
        if digest:
            tags[_CURVES_TAG] = digest
        logged = self._logged.get(run.identity)
        has_curves = logged and logged.status == "FINISHED" and logged.tags.get(_CURVES_TAG) == digest
        # MLflow can neither change a param nor take a metric or a point away.
        if not (
            logged
            and self._has_params_of(logged, run)
            and logged.metrics.keys() <= run.metrics.keys()
            and (has_curves or not digest or self._curves_fit(logged, run.curves))
        ):
            logged, has_curves = self._create_run(run, tags), False
        outdated = [name for name in ablation_tags(logged.tags) if name not in tags]
        if ERROR_TAG in logged.tags and ERROR_TAG not in tags:
            outdated += filter(logged.tags.__contains__, (NOTE_TAG, ERROR_TAG))
        for name in outdated:
            self._client.delete_tag(logged.id, name)
            del logged.tags[name]
        now = now_ms()
        metrics = [Metric(name, value, now, 0) for name, value in run.metrics.items() - logged.metrics.items()]
        if run.curves and not has_curves:
            known = self._curves(logged)
            new = {place: value for place, value in run.curves.items() if place not in known}
            metrics += [Metric(name, value, now, step) for (name, step), value in new.items()]
            logged.curves = known | new if is_running else None
        params = [Param(*item) for item in run.params.items() - logged.params.items()]
        if params or metrics:
            self._client.log_batch(logged.id, metrics, params, synchronous=True)
        logged.params, logged.metrics = run.params, run.metrics
        self._write_tags(logged, tags)
        if logged.status != run.status and is_running:
            self._client.update_run(logged.id, run.status)
        elif logged.status != run.status:
            self._client.set_terminated(logged.id, run.status, logged.start_ms + round(1000 * run.seconds))
        logged.status = run.status
        return logged.id

    def retire_all_but(self, current: set[str], live_writers: Collection[str]) -> None:
        """Tag the runs that only earlier invocations name, mend the rows' links to cells, and end what nobody will."""
        seats = {identity.rpartition("/")[0] for identity in current}
        for identity, logged in self._logged.items():
            seat, cell = identity.rpartition("/")[0], self._logged.get(identity.partition("/")[0])
            tags = {_PARENT_TAG: cell.id} if seat and cell else {}
            if identity not in current:
                if seat and seat in seats:
                    name = logged.tags[_NAME_TAG].removesuffix(_SUPERSEDED) + _SUPERSEDED
                    tags |= {STATE_TAG: "superseded", _NAME_TAG: name}
                elif logged.tags.get(STATE_TAG) == "current":
                    tags[STATE_TAG] = "earlier"
            if logged.status == "RUNNING" and logged.tags.get(_WRITER_TAG) not in live_writers:
                self._client.set_terminated(logged.id, "KILLED")
            self._write_tags(logged, tags)

    def delete_emptied_experiments(self) -> None:
        """Delete the experiments that a move of the output folder left behind, unless they still hold a run."""
        for old in self._before_moves:
            if not self._client.search_runs([old], max_results=1):
                self._client.delete_experiment(old)

    def _find_or_create(self, destination: Destination, name: str) -> str:
        client, folder = self._client, Path(destination.artifacts)
        # Without this kind, the UI opens on its pages for language models.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        if found := client.get_experiment_by_name(name):
            if found.lifecycle_stage != "active":
                client.restore_experiment(found.experiment_id)  # a deleted one keeps its name taken
            inside = (f"{folder}/", f"{folder.as_uri()}/") if destination.is_default else ""
            if found.artifact_location.startswith(inside):
                return found.experiment_id
            # An experiment's artifact path cannot change, so a copied output folder would write to the original.
            client.set_experiment_tag(found.experiment_id, _MOVED_TAG, name)
            client.rename_experiment(found.experiment_id, f"{name} (before move {found.experiment_id})")
            tags |= _added_by_users(found.tags)
        return client.create_experiment(name, (folder / name).as_uri() if destination.artifacts else None, tags)

    def _has_params_of(self, logged: _Logged, run: MirroredRun) -> bool:
        return logged.experiment_id == self.id and logged.params.items() <= run.params.items()

    def _curves(self, logged: _Logged) -> Curves:
        if logged.curves is None:
            names = [name for name in self._client.get_run(logged.id).data.metrics if name.startswith(CURVE_PREFIX)]
            points = (point for name in names for point in self._client.get_metric_history(logged.id, name))
            logged.curves = {(point.key, point.step): point.value for point in points}
        return logged.curves

    def _curves_fit(self, logged: _Logged, curves: Curves) -> bool:
        """A trial that was trained again, or resumed on a GPU, may have left points that its record lacks."""
        return all(at in curves and _SAME_POINT(value, curves[at]) for at, value in self._curves(logged).items())

    def _create_run(self, run: MirroredRun, tags: dict[str, str]) -> _Logged:
        old = self._logged.get(run.identity)
        added = _added_by_users(self._client.get_run(old.id).data.tags) if old else {}
        tags = added | self._origin | tags | {_IDENTITY_TAG: run.identity}
        created = self._client.create_run(self.id, self._start_ms - run.place, tags, run.name)
        if old:
            self._client.delete_run(old.id)
        self._logged[run.identity] = _Logged.of(created)
        return self._logged[run.identity]

    def _write_tags(self, logged: _Logged, tags: dict[str, str]) -> None:
        if new := [RunTag(*item) for item in tags.items() - logged.tags.items()]:
            self._client.log_batch(logged.id, tags=new, synchronous=True)
            logged.tags = logged.tags | tags


def end_runs_of(client: MlflowClient, sweep: str, writer: str) -> None:
    """Mark as KILLED the runs that a writer has left RUNNING."""
    if found := client.get_experiment_by_name(sweep):
        left = f"attributes.status = 'RUNNING' and tags.`{_WRITER_TAG}` = '{writer}'"
        for run in list(every_page(partial(client.search_runs, [found.experiment_id], left))):
            client.set_terminated(run.info.run_id, "KILLED")


def _added_by_users(tags: dict[str, str]) -> dict[str, str]:
    """The tags that a user has added. A failed row's note is its error, and so ours, as an ablation's tags are."""
    ours = ablation_tags(tags)
    tags = {name: value for name, value in tags.items() if name not in ours}
    note = {NOTE_TAG: tags[NOTE_TAG]} if NOTE_TAG in tags and ERROR_TAG not in tags else {}
    theirs = ("mlflow.sharedViewState.", "mlflow.runColor")
    return note | {k: v for k, v in tags.items() if k.startswith(theirs) or not k.startswith(("orbis.", "mlflow."))}


def now_ms() -> int:
    """The time as MLflow counts it."""
    return time.time_ns() // 1_000_000
