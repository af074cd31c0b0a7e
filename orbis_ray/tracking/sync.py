"""Passes that bring MLflow in line with a plan and the records stored so far."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from orbis_ray.report.tables.summary import leading_markdown
from orbis_ray.results.rows import load_results
from orbis_ray.results.summary import summarise
from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import Plan, PlannedRow
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.tracking.claims import OwnClaim, claims, forget
from orbis_ray.tracking.client import connect, leave_receipt, locked
from orbis_ray.tracking.contents import HOLDS_TAG, Contents, plan_digest
from orbis_ray.tracking.destination import Destination
from orbis_ray.tracking.experiment import Experiment, end_runs_of, now_ms
from orbis_ray.tracking.owners import OWNER_TAG, own_experiment_name, owner_name, user_name
from orbis_ray.tracking.runs import REPORT, Curves, Runs, curves_of, report_run
from orbis_ray.tracking.saved_views import ABLATION_VIEW, SUMMARY_VIEW, VIEW_PREFIX, view_tags


class Sync:
    """Writes one sweep to MLflow: pass by pass while it trains, and in full at its end."""

    def __init__(self, store: Store, destination: Destination) -> None:
        self._store, self._destination = store, destination
        self._experiment: Experiment | None = None
        self._claim: OwnClaim | None = None
        self._ended: set[tuple[object, ...]] = set()
        """The rows whose final state is written."""
        self._news: dict[str, Curves] = defaultdict(dict)
        """The curves, by key, of the trials that have started or been evaluated since their runs were last written."""
        with locked(destination):
            self._client = connect(destination)

    def note(self, key: str, point: Mapping[str, float]) -> None:
        """Keep a trial's evaluation for the next pass. An empty point only says that the trial has started."""
        self._news[key] |= curves_of([point] if point else [])

    def advance(self, plan: Plan) -> None:
        """Mirror the rows that have started, grown or ended since the last pass. Reads no other row's record."""
        stored = set(files.children(f"{self._store.root}/{TRIAL_KIND}"))
        waiting = Counter(row.cell for row in plan.rows if row.error is None and row.key not in stored)
        changed = {
            _mark(row): row
            for row in plan.rows
            if _mark(row) not in self._ended and (row.error is not None or row.key in stored or row.key in self._news)
        }
        complete = {row.cell for row in changed.values() if not waiting[row.cell]}
        needed = [row for row in plan.rows if row.cell in complete or _mark(row) in changed]
        results = load_results(self._store, plan.model_copy(update={"rows": needed, "finished": False}))
        runs = Runs(results, plan.rows)
        with locked(self._destination):
            experiment = self._open(plan)
            for cell, rows in runs.rows_of.items():
                has_ended = cell in complete and all(results.status(row) != "pending" for row in rows)
                parent = experiment.put_early(runs.cell(cell) if has_ended else runs.running_cell(cell))
                for row in (row for row in rows if _mark(row) in changed):
                    if (run := runs.row(row)).status != "RUNNING":
                        experiment.put(run, parent)
                        if row.error is not None or row.key in stored:  # or its cell would never be completed
                            self._ended.add(_mark(row))
                    elif row.key and row.key in self._news:
                        experiment.put(replace(run, curves=self._news[row.key]), parent)
        # A key may be reported before a saved plan names it. One that never becomes a row is dropped once it is stored.
        for key in self._news.keys() & (stored | {row.key for row in needed}):
            del self._news[key]

    def finish(self, plan: Plan) -> None:
        """Mirror all of the plan and the files of its folder, and leave none of this process's runs RUNNING."""
        with locked(self._destination):
            found = self._client.get_experiment_by_name(self._experiment_name(plan))
            is_there = found and found.lifecycle_stage == "active" and not self._news
            digest = plan_digest(plan, self._destination)
            if not (found and is_there and Contents.of(found.experiment_id, found.tags).shows(digest)):
                self._write_all(plan, digest)
        self.stop()

    def stop(self) -> None:
        """Mark as KILLED whatever this process has left RUNNING."""
        with locked(self._destination):
            if self._claim:
                self._claim.drop()
            self._claim = self._experiment = None
            self._end_abandoned_runs()
            leave_receipt(self._client, self._destination)

    def _write_all(self, plan: Plan, digest: str) -> None:
        results = load_results(self._store, plan)
        runs, summary, current = Runs(results, plan.rows), summarise(results), {REPORT}
        experiment = self._open(plan)
        for position, cell in runs.compared_cells(summary).items():
            children = [runs.row(row) for row in runs.rows_of[position]]
            current.update(run.identity for run in (cell, *children))
            if ended := [child for child in children if child.status != "RUNNING"]:
                parent = experiment.put(cell)
                for child in ended:
                    experiment.put(child, parent)
        experiment.retire_all_but(current, {claim.writer for claim in claims(self._destination) if claim.is_alive})
        experiment.set_tags(view_tags(plan, now_ms(), summary.is_tuned))
        saved = self._client.get_experiment(experiment.id).tags
        for view, is_wanted in ((SUMMARY_VIEW, summary.is_tuned), (ABLATION_VIEW, plan.ablation)):
            if not is_wanted and VIEW_PREFIX + view in saved:
                self._client.delete_experiment_tag(experiment.id, VIEW_PREFIX + view)
        self._upload_views(experiment, f"{self._store.out}/{plan.name}", leading_markdown(results))
        experiment.delete_emptied_experiments()
        if all(row.error is not None or results.record(row) for row in plan.rows):
            experiment.set_tags({HOLDS_TAG: digest})

    def _open(self, plan: Plan) -> Experiment:
        if not (self._experiment and self._experiment.is_untouched()):
            self._end_abandoned_runs()
            name = self._experiment_name(plan)
            self._claim = self._claim or OwnClaim(self._destination, name)
            origin = {"mlflow.source.name": plan.source, "mlflow.source.type": "LOCAL"}
            if user := user_name():
                origin["mlflow.user"] = user
            self._experiment = Experiment(self._client, self._destination, name, self._claim.writer, origin)
            if not self._destination.is_default:
                self._experiment.set_tags({OWNER_TAG: owner_name(self._store)})
            self._experiment.set_tags(view_tags(plan, now_ms()))
        return self._experiment

    def _experiment_name(self, plan: Plan) -> str:
        """The sweep's name, unless an experiment of that name shows another store."""
        if self._destination.is_default or not (found := self._client.get_experiment_by_name(plan.name)):
            return plan.name
        if OWNER_TAG in found.tags:
            is_ours = found.tags[OWNER_TAG] == owner_name(self._store)
        else:  # releases before 0.3.0 left no tag
            runs = self._client.search_runs([found.experiment_id], "tags.`orbis.id` != ''", max_results=1)
            is_ours = all(run.data.tags.get("mlflow.user", "") == user_name() for run in runs)
        return plan.name if is_ours else own_experiment_name(self._store, plan.name)

    def _end_abandoned_runs(self) -> None:
        for claim in claims(self._destination):
            if not claim.is_alive:
                end_runs_of(self._client, claim.sweep, claim.writer)
                forget(self._destination, claim)

    def _upload_views(self, experiment: Experiment, folder: str, tables: str) -> None:
        views = {file.location.removeprefix(f"{folder}/"): file.location for file in files.walk(folder)}
        views = {name: location for name, location in views.items() if not os.path.basename(name).startswith(".")}
        if not views:
            return
        run = experiment.put(report_run(tables, views))
        with tempfile.TemporaryDirectory() as copy:
            for name, location in views.items():
                files.write(f"{copy}/{name}", files.read(location))
            self._client.log_artifacts(run, copy)


def _mark(row: PlannedRow) -> tuple[object, ...]:
    return row.cell, row.seed, row.key, row.attempt, row.scoring, row.error
