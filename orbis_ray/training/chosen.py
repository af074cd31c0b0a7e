"""The stage that gives the weights of the checkpoint that a rule chooses from a trial."""

from __future__ import annotations

import copy
from typing import Any

from orbis_ray.errors import StageError
from orbis_ray.evaluation.inferred import InferredAccuracy
from orbis_ray.evaluation.metric import METRICS, plugged_metric
from orbis_ray.evaluation.metric_code import edited_metrics
from orbis_ray.evaluation.rules import INFERRED
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.models.weights import WEIGHTS_FILE
from orbis_ray.store.entries import Output, Store
from orbis_ray.store.records import CHOSEN_KIND
from orbis_ray.training.stored import StoredLabels, StoredTrial

NAME_IN_KEYS = "training.chosen"


class ChosenStage(Stage):
    """A trial's entry, with the weights that `select` chooses as its only ones.

    The trial's key holds no rule, so it is shared with every row that trains the same way. If the sweep that trained it
    had another rule and kept other weights, this trains it once more.
    """

    kind = CHOSEN_KIND
    is_rerun = True

    def __init__(self, trial: Stage, select: str, finder: Stage | None = None) -> None:
        """`trial` keeps the weights of `select` when it runs. `finder` gives the groups of `val_inferred`."""
        finder = finder if select == INFERRED else None
        self.trial, self.select, self.finder = trial, select, finder.ref if finder else None
        self.metric = plugged_metric(select)
        self.needs = [trial, *trial.needs, *([finder] if finder else [])]
        self.label, self.device = f"{trial.label}, by {select}", trial.device

    def inputs(self) -> dict[str, Any]:
        inputs = {"trial": self.trial.ref.key, "select": self.select, "finder": self.finder and self.finder.key}
        if self.select == INFERRED:
            inputs["score"] = InferredAccuracy.version
        return {**inputs, "metrics": edited} if (edited := edited_metrics()) else inputs

    def code_roots(self) -> tuple[str, ...]:
        return (*super().code_roots(), *self.trial.code_roots(), *([self.metric.__module__] if self.metric else []))

    def run(self, store: Store, progress: Progress) -> Output:
        if self.metric:
            METRICS.add(self.metric.name, self.metric)
        stored = StoredTrial(store[self.trial.ref], StoredLabels(store))
        lower = stored.task.lower_is_better if stored.task else ()
        record = stored.record(self.select, stored.layout["headline"], lower, (), self.finder and self.finder.key)
        if record is None:
            raise StageError(f"{self.select} cannot be computed for {self.trial.label}")
        entry = stored.entry
        if name := stored.weights_file(record.step):
            meta: dict[str, Any] = entry.meta | record.model_dump()
            files: dict[str, Any] = {each: entry.read(each) for each in entry.sizes}
        else:
            rerun = self._rerun()
            again = next(rerun.run_together([rerun], store, lambda _, share: progress(self, share)))[1]
            if isinstance(again, Exception):
                raise again
            meta, files = again.meta, again.files
            name = next(name for name, step in meta["weights"].items() if step == meta["step"])
        others = {each: content for each, content in files.items() if each not in meta["weights"]}
        return Output(meta | {"weights": {WEIGHTS_FILE: meta["step"]}}, others | {WEIGHTS_FILE: files[name]})

    def tidy(self, store: Store) -> None:
        self._rerun().tidy(store)

    def _rerun(self) -> Stage:
        """The trial with checkpoints of its own, since those left under another rule hold other weights."""
        rerun = copy.copy(self.trial)
        rerun.key_inputs = {**rerun.key_inputs, "trial": self.ref.key}
        return rerun
