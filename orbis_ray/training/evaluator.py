"""What a trial keeps from its evaluations: the curve, every prediction, and the chosen and the last weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orbis_ray.evaluation.bounds import bounds_of, columns_of
from orbis_ray.evaluation.history import file_name, parts_of
from orbis_ray.evaluation.inferred import InferredAccuracy
from orbis_ray.evaluation.metric import Answers, Metric
from orbis_ray.evaluation.metric_code import metrics_digest
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.evaluation.rules import (
    INFERRED,
    LAST,
    Point,
    best_point,
    can_rank,
    chosen_fields,
    column,
    inferred_truth,
)
from orbis_ray.lazy import nn
from orbis_ray.models.weights import WEIGHTS_FILE, weights_bytes
from orbis_ray.store.entries import Output
from orbis_ray.store.records import TRAINING_SPLITS, Record
from orbis_ray.training.task import Task

CHOSEN_WEIGHTS_FILE = "chosen.safetensors"
Histories = dict[str, dict[str, list[Predictions | None]]]
"""By split and then by inference rule: the predictions at each evaluation, or None where there are none."""


def measured_point(task: Task, predictions: Mapping[str, Mapping[str, Predictions]]) -> Point:
    """The task's own metrics for one checkpoint's predictions, which are by split and then by inference rule."""
    point: Point = {}
    for inference in dict.fromkeys(name for by_rule in predictions.values() for name in by_rule):
        by_split = {split: each[inference] for split, each in predictions.items() if inference in each}
        for split, answers in task.answers(by_split).items():
            point |= {column(split, name, inference): value for name, value in task.measure(answers).items()}
    return point


def measured_curve(task: Task, curve: Sequence[Point], histories: Histories) -> list[Point]:
    """A curve with its steps and losses as they were, and its metrics computed anew from these predictions."""
    points = []
    for at, point in enumerate(curve):
        predictions = {
            split: {inference: found for inference, history in by_rule.items() if (found := history[at])}
            for split, by_rule in histories.items()
        }
        points.append(_steps_and_losses(point) | measured_point(task, predictions))
    return points


def _steps_and_losses(point: Point) -> Point:
    return {name: value for name, value in point.items() if not name.startswith(("val_", "test_"))}


class Evaluator:
    """The history of one trial's evaluations. `select` says only whose weights to keep beside the last."""

    def __init__(
        self,
        task: Task,
        select: str,
        flagged: np.ndarray | None = None,
        metric: type[Metric] | None = None,
        scored_on: str = "",
    ) -> None:
        """`val_inferred` needs the validation inputs that a finder has `flagged`, and a plug-in's rule its class.

        `scored_on` identifies the test data, which a checkpoint may outlive.
        """
        self._task, self._select = task, select
        self._scored_on, self._measured_by = scored_on, metrics_digest()
        self.splits = [split for split in task.labels if split != "train"]
        """The splits that each evaluation scores."""
        if select == INFERRED:
            metric = InferredAccuracy
        self._metric = metric() if metric else task.every_metric.get(select.removeprefix("val_"))
        self._inferred = None if flagged is None else inferred_truth(task.truths["val"], flagged)
        self.curve: list[Point] = []
        self._scores: list[Point] = []
        """Each evaluation's value of `select`. A finder's or a plug-in's is in no key, so it stays out of `curve`."""
        self._predictions: dict[str, list[np.ndarray]] = {}
        self._weights: dict[int, dict[str, Any] | bytes] = {}
        """By position in the curve: the chosen checkpoint and the latest, as tensors or as their file."""

    def evaluate(
        self, step: int, losses: Point, predictions: Mapping[str, Mapping[str, Predictions]], network: nn.Module
    ) -> Point:
        """`add` a point to the curve, and keep the network's weights for as long as they may be wanted."""
        point = self.add(step, losses, predictions)
        chosen = best_point(self._scores, self._select, self._task.lower_is_better)
        self._weights = {at: weights for at, weights in self._weights.items() if at == chosen}
        self._weights[len(self.curve) - 1] = {
            name: value.detach().to("cpu", copy=True) for name, value in network.state_dict().items()
        }
        return point

    def add(self, step: int, losses: Point, predictions: Mapping[str, Mapping[str, Predictions]]) -> Point:
        """Add a point to the curve from predictions, by split and then by inference rule. No weights are kept."""
        point = {"step": float(step), **losses, **measured_point(self._task, predictions)}
        for split, by_rule in predictions.items():
            for inference, each in by_rule.items():
                for name, array in each.arrays().items():
                    self._predictions.setdefault(file_name(split, inference, name), []).append(array)
        self.curve.append(point)
        val = self._task.answers({"val": predictions["val"][""]})["val"] if "val" in predictions else None
        self._scores.append(self._score(val) if val else {})
        return point

    def output(self, *, data: dict[str, Any], earlier: Mapping[str, str] | None = None, **fields: Any) -> Output:
        """The trial's entry. `data` is the layout of its data, and `fields` are those of `Record` that it lacks."""
        task, last = self._task, len(self.curve) - 1
        scored = [point | score for point, score in zip(self.curve, self._scores, strict=True)]
        select = self._select if can_rank(scored[-1], self._select) else LAST
        names = {at: WEIGHTS_FILE if at == last else CHOSEN_WEIGHTS_FILE for at in self._weights}
        record = Record(
            **chosen_fields(scored, select, data["headline"], task.lower_is_better),
            curve=self.curve,
            weights={name: int(self.curve[at]["step"]) for at, name in names.items()},
            **fields,
        )
        # C order keeps each evaluation in one piece of its file.
        stacked = {name: np.ascontiguousarray(np.stack(each)) for name, each in self._predictions.items()}
        weights = {names[at]: content for at, content in self._weight_files().items()}
        sources = {split: each for split, each in data["sources"].items() if split in ("train", *self.splits)}
        meta = record.model_dump() | {"data": data | {"sources": sources}, "earlier": dict(earlier or {})}
        meta |= {"parts": parts_of(stacked), "measured_by": self._measured_by}
        return Output(meta, {**stacked, **weights})

    def state_dict(self) -> dict[str, Any]:
        """All that a checkpoint must hold."""
        self._weights.update(self._weight_files())  # as bytes, they are written once for all checkpoints
        names = ("curve", "_scores", "_predictions", "_weights", "_scored_on", "_measured_by")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint, which a sweep with another `select` or with other test data may have left."""
        is_same_test = state.get("_scored_on") == self._scored_on
        vars(self).update({"_measured_by": ""} | state)
        if not is_same_test:
            self._drop_tests()

    def _drop_tests(self) -> None:
        """Score no test split in this training. The weights that it keeps are scored afterwards."""
        self.splits, self._scored_on = [split for split in self.splits if split in TRAINING_SPLITS], ""
        self.curve = [{name: each for name, each in p.items() if not name.startswith("test_")} for p in self.curve]
        self._predictions = {name: each for name, each in self._predictions.items() if name.split(".")[1] == "val"}

    def _weight_files(self) -> dict[int, bytes]:
        return {at: each if isinstance(each, bytes) else weights_bytes(each) for at, each in self._weights.items()}

    def _score(self, val: Answers) -> Point:
        if bounds_of(self._select):  # such a rule reads built-in metrics only, which the curve has
            return {name: self.curve[-1][name] for name in columns_of(self._select) if name in self.curve[-1]}
        if self._metric is None or (self._select == INFERRED and not self._inferred):
            return {}
        if self._select == INFERRED and self._inferred:
            val = Answers(self._inferred, val.predictions)
        found = self._task.measure(val, [self._metric])
        return {self._select: found[self._metric.name]} if found else {}
