"""The stage that fits an estimator and stores its predictions, as a trial with a single evaluation."""

from __future__ import annotations

import contextlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from orbis_ray.evaluation.metric import plugged_metric
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.evaluation.rules import INFERRED
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.lazy import torch
from orbis_ray.models.hardware import all_seeded, environment
from orbis_ray.store import files
from orbis_ray.store.entries import Entry, Output, Store
from orbis_ray.store.records import TRAINING_SPLITS
from orbis_ray.streams import stream_rng, stream_seed
from orbis_ray.training.estimator import Estimator, Examples, Surroundings
from orbis_ray.training.evaluator import Evaluator
from orbis_ray.training.findings import Findings
from orbis_ray.training.inputs import TrialData
from orbis_ray.training.spec import TrialSpec
from orbis_ray.training.stage import TrainStage
from orbis_ray.training.stored import StoredTrial
from orbis_ray.training.visible import usable_rows, visible_task

NAME_IN_KEYS = "training.fitting"

FITTING_SECONDS = 2.0
"""A guess, since nothing is known of the code that runs. It is long enough for each trial to get a worker."""
_SAVED = "model/"
"""Comes before the name of each file that `save` wrote, in the trial's entry."""


class FitStage(TrainStage):
    """One trial of an estimator. Only its data, settings, seed, device and finder are in its key."""

    device: str

    def __init__(self, spec: TrialSpec, data: TrialData, finder: TrainStage | None = None) -> None:
        self.estimator: type[Estimator] = spec.method.kind
        self.spec = spec if self.estimator.is_fitted_anew() else replace(spec, seed=0)
        self.data, self.finder_stage = data, finder
        self.finder = finder.ref if finder else None
        self.metric = plugged_metric(spec.select)
        self.needs = [*data.stages, finder] if finder else list(data.stages)
        self.label = f"{spec.name}, seed {self.spec.seed}"
        self.device = spec.hardware.device if self.estimator.uses_gpu else "cpu"
        self.is_large = self.estimator.uses_gpu
        self.advice_on_drift = self.estimator.advice_on_drift
        self.steps, self.seconds = 1, FITTING_SECONDS

    def inputs(self) -> dict[str, Any]:
        inputs = {
            "method": self.spec.method.describe(),
            "seed": self.spec.seed,
            "device": self.device,
            "data": self.data.identity,
            "names": self.data.names_digest,
            "earlier": {},
        }
        if self.finder and self.spec.uses_finder:
            inputs["finder"] = self.finder.key
        if of_seed := self.estimator.files_of_seed(self.spec.method.settings, self.spec.seed):
            inputs["seed_files"] = of_seed
        if self.estimator.sees_test_inputs:
            inputs["tests"] = [self.data.sources[split].identity for split in self._test_splits]
        return inputs

    def code_roots(self) -> tuple[str, ...]:
        return (__name__, self.estimator.__module__)

    @classmethod
    def run_together(cls, stages: Sequence[Any], store: Store, progress: Progress) -> Iterator[tuple[Any, Any]]:
        return Stage.run_together(stages, store, progress)  # each by itself, since there are no steps to share

    def run(self, store: Store, progress: Progress) -> Output:
        began = time.perf_counter()
        with self._made(store, progress) as estimator:
            predictions = self._fit_and_predict(estimator, store, self._test_splits)
            saved = _saved_by(estimator)
        flagged = None
        if self.finder and self.spec.select == INFERRED:
            flagged = Findings.load(store[self.finder], "val").conflicting
        evaluator = Evaluator(self.data.load_task(store), self.spec.select, flagged, self.metric)
        evaluator.add(self.steps, {}, {split: {"": each} for split, each in predictions.items()})
        self.curve = evaluator.curve
        progress(self, 1.0)
        output = evaluator.output(
            data=self.data.layout(),
            earlier={"finder": str(self.finder)} if self.finder and self.spec.uses_finder else {},
            steps=self.steps,
            notes={},
            seconds=time.perf_counter() - began,
            environment=environment(torch.device(self.device)),
        )
        return Output(output.meta | {"saved_files": len(saved)}, output.files | saved)

    @property
    def is_fitted_to_predict(self) -> bool:
        """Whether new test inputs mean another fit, since no model was kept."""
        return self.estimator.is_fitted_anew() and not self.estimator.has("load")

    def kept_steps(self, stored: StoredTrial) -> list[int]:
        return [self.steps]

    def predict(
        self, store: Store, stored: StoredTrial, step: int, splits: Sequence[str], progress: Progress
    ) -> dict[str, dict[str, Predictions]]:
        with self._made(store, progress) as estimator, tempfile.TemporaryDirectory() as folder:
            if estimator.has("load"):
                write_saved(stored.entry, folder)
                estimator.load(folder)
                found = {split: self._predict(estimator, store, split) for split in splits}
            else:
                found = self._fit_and_predict(estimator, store, [split for split in splits if split != "val"])
        return {split: {"": found[split]} for split in splits}

    def seconds_to_predict(self, splits: Sequence[str]) -> float:
        return FITTING_SECONDS

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_carried": self._carried}

    @cached_property
    def _carried(self) -> dict[str, bytes]:
        return self.estimator.carried_files(self.spec.method.settings, self.spec.seed)

    @property
    def _test_splits(self) -> list[str]:
        return [split for split in self.data.sources if split not in TRAINING_SPLITS]

    @contextlib.contextmanager
    def _made(self, store: Store, progress: Progress) -> Iterator[Estimator]:
        """A new estimator, with the global generators seeded and the libraries held to this trial's threads."""
        from threadpoolctl import threadpool_limits

        estimator, threads = object.__new__(self.estimator), torch.get_num_threads()
        estimator.settings, estimator.seed, estimator.device = self.spec.method.settings, self.spec.seed, self.device
        estimator.classes, estimator.columns = list(self.data.classes), list(self.data.columns)
        log = f"{store.root}/logs/{self.ref.key}.log"
        estimator.surroundings = Surroundings(
            threads, log, self._carried, self._named or {}, lambda: progress(self, 0.0)
        )
        progress(self, 0.0)
        with all_seeded(stream_seed(self.spec.seed, "fit", 0), torch.device(self.device)), threadpool_limits(threads):
            estimator.__init__()  # type: ignore[misc]
            yield estimator

    def _fit_and_predict(self, estimator: Estimator, store: Store, tests: list[str]) -> dict[str, Predictions]:
        """The predictions for validation, if the data has it, and for these test splits."""
        from orbis_ray.training.examples import plain_inputs

        train, val = self._examples(store)
        shuffled = [plain_inputs(self.data.sources[split], store, self._order(split)) for split in tests]
        splits = ["val", *tests] if val else tests
        found = zip(splits, estimator.fit_and_predict(train, val, shuffled), strict=True)
        return {split: predictions.take(np.argsort(self._order(split))) for split, predictions in found}

    def _predict(self, estimator: Estimator, store: Store, split: str) -> Predictions:
        from orbis_ray.training.examples import plain_inputs

        order = self._order(split)
        return estimator.predictions(plain_inputs(self.data.sources[split], store, order)).take(np.argsort(order))

    def _order(self, split: str) -> np.ndarray:
        """The order in which an estimator gets a held-out split's rows. As read, they are often sorted by class."""
        return stream_rng(0, f"order/{self.data.sources[split].identity}", 0).permutation(
            self.data.sources[split].count
        )

    def _examples(self, store: Store) -> tuple[Examples, Examples | None]:
        from orbis_ray.training.examples import examples

        splits = [split for split in TRAINING_SPLITS if split in self.data.sources]
        findings = {}
        if self.finder and self.spec.uses_finder:
            findings = {split: Findings.load(store[self.finder], split) for split in splits}
        task, given = visible_task(self.data.load_task(store), self.spec, findings), {}
        for split in splits:
            labels = task.labels[split]
            if not findings and split not in self.estimator.needs_bias_labels:
                labels = labels.without_bias()
            rows = usable_rows(task, self.spec) if split == "train" else self._order(split)
            given[split] = examples(self.data.sources[split], store, labels, rows)
        return given["train"], given.get("val")


def _saved_by(estimator: Estimator) -> dict[str, bytes]:
    """The files that the estimator's `save` writes, under their names in the entry."""
    with tempfile.TemporaryDirectory() as folder:
        estimator.save(folder)
        paths = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
        return {f"{_SAVED}{path.relative_to(folder)}": path.read_bytes() for path in paths}


def write_saved(entry: Entry, folder: str) -> int:
    """Write into a folder the files that a stored estimator saved. Returns their number."""
    names = [name for name in entry.sizes if name.startswith(_SAVED)]
    for name in names:
        files.write(f"{folder}/{name.removeprefix(_SAVED)}", entry.read(name))
    return len(names)
