"""The stage that scores a stored model on test data that it was not scored on while it trained."""

from __future__ import annotations

from typing import Any

import numpy as np

from orbis_ray.errors import StageError
from orbis_ray.evaluation.history import file_name, inference_rules, parts_of
from orbis_ray.evaluation.metric_code import metrics_digest
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.records import SCORED_KIND, TRAINING_SPLITS, scored_on
from orbis_ray.training.evaluator import Histories, measured_curve
from orbis_ray.training.loop import ModelStage
from orbis_ray.training.stage import TrainStage
from orbis_ray.training.stored import StoredLabels, StoredTrial

NAME_IN_KEYS = "scoring.stage"

_LARGEST_DRIFT = 0.01
"""The mean share of an input's probability that may move. bfloat16 or another card moves far less."""


class ScoringStage(ModelStage):
    """A trial's curve on the test splits, labels and metrics of today, with predictions where the trial has none.

    A split whose inputs are unchanged keeps its predictions at every evaluation. Any other is predicted by each
    checkpoint that was kept. If no split needs that, the stage only measures again, and imports no torch.
    """

    kind = SCORED_KIND
    is_rerun = True

    def __init__(self, trial: TrainStage, model: Stage, splits: list[str]) -> None:
        """`trial` has the data to score on, `model` stores the weights, and `splits` are those to predict."""
        self.trial, self.model, self.splits = trial, model.ref, splits
        self.needs = [model, *trial.needs] if splits else [model, trial.data.labels_stage]
        self.label = f"the scores of {trial.label}"
        if splits:
            self.device, self.is_large = trial.device, trial.is_large
            self.seconds = trial.seconds_to_predict(splits)

    def inputs(self) -> dict[str, Any]:
        return {"model": str(self.model), "test": scored_on(self.trial.data.layout()), "metrics": metrics_digest()}

    def code_roots(self) -> tuple[str, ...]:
        return (*super().code_roots(), *self.trial.code_roots())

    def run(self, store: Store, progress: Progress) -> Output:
        stored = StoredTrial(store[self.model], StoredLabels(store))
        task, length = self.trial.data.load_task(store), len(stored.stored.curve)
        histories = stored.histories([split for split in task.labels if split not in self.splits], task.classes)
        steps = self.trial.kept_steps(stored) if self.splits else []
        positions = [stored.position(step) for step in steps]
        arrays: dict[str, list[np.ndarray]] = {}
        for step, at in zip(steps, positions, strict=True):
            for split, by_rule in self._predict(store, stored, step, histories, progress).items():
                for inference, predictions in by_rule.items():
                    histories.setdefault(split, {}).setdefault(inference, [None] * length)[at] = predictions
                    for name, array in predictions.arrays().items():
                        arrays.setdefault(file_name(split, inference, name), []).append(array)
        stacked = {name: np.ascontiguousarray(np.stack(each)) for name, each in arrays.items()}
        curve = measured_curve(task, stored.stored.curve, histories)
        chosen = curve[stored.position(stored.stored.step)]
        meta = {
            "model": str(self.model),
            "predicted": self.splits,
            "positions": positions,
            "parts": parts_of(stacked),
            "data": self.trial.data.layout(),
            "measured_by": metrics_digest(),
            "curve": curve,
            "metrics": {name: value for name, value in chosen.items() if name.startswith(("val_", "test_"))},
        }
        return Output(stored.entry.meta | meta, {**stacked})

    def _predict(
        self, store: Store, stored: StoredTrial, step: int, histories: Histories, progress: Progress
    ) -> dict[str, dict[str, Predictions]]:
        """One checkpoint's predictions, once it has shown on validation that it is the model that was trained."""
        before = histories["val"][""][stored.position(step)] if "val" in histories else None
        splits = ["val", *self.splits] if before else self.splits
        found = self.trial.predict(store, stored, step, splits, lambda _, share: progress(self, share))
        if before and (drift := _drift(before, found.pop("val")[""])) > _LARGEST_DRIFT:
            raise StageError(
                f"{self.trial.spec.name} does not repeat its stored validation predictions (they differ by "
                f"{drift:.1%}), so new test data would score another model. {self.trial.advice_on_drift}"
            )
        return found


def splits_to_predict(store: Store, stored: StoredTrial, trial: TrainStage) -> list[str]:
    """The test splits of the trial's data for which the stored trial has no predictions that still hold."""
    before, now = stored.layout["sources"], trial.data.layout()["sources"]
    old_labels = store.get(Ref(*stored.layout["labels"].split("/")))

    def holds(split: str) -> bool:
        if split not in before or before[split]["shards"] != now[split]["shards"]:
            return False
        if inference_rules(stored.entry, split) == [""] and not trial.spec.method.kind.rules:
            return True
        # A further inference rule may read the split's bias labels.
        bias = f"{split}.bias"
        return old_labels is not None and old_labels.key_inputs.get(bias) == trial.data.label_digests.get(bias)

    return [split for split in now if split not in TRAINING_SPLITS and not holds(split)]


def _drift(before: Predictions, after: Predictions) -> float:
    """How far two sets of predictions are apart: the mean share of probability that has moved."""
    if before.array("scores") is not None:  # a multi-label task's scores are on any scale
        return float(np.abs(before.scores - after.scores).mean() / max(np.abs(before.scores).mean(), 1e-12))
    if before.array("log_p") is None or after.array("log_p") is None:
        return float(np.mean(before.predicted != after.predicted))
    return float(np.abs(np.exp(before.scores) - np.exp(after.scores)).sum(1).mean() / 2)
