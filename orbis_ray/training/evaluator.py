"""What a trial keeps from its evaluations: the curve, every prediction, and the chosen and the last weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from orbis_ray.evaluation.history import file_name, parts_of
from orbis_ray.evaluation.metric import Answers, Metric
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.evaluation.rules import INFERRED, LAST, Point, best_point, chosen_fields, column, inferred_truth
from orbis_ray.lazy import nn
from orbis_ray.models.weights import WEIGHTS_FILE, weights_bytes
from orbis_ray.store.entries import Output
from orbis_ray.store.records import Record
from orbis_ray.training.task import Task

CHOSEN_WEIGHTS_FILE = "chosen.safetensors"
INFERRED_METRIC = "conflict_balanced"
"""What `val_inferred` measures on a finder's groups."""


class Evaluator:
    """The history of one trial's evaluations. `select` says only whose weights to keep beside the last."""

    def __init__(
        self,
        task: Task,
        select: str,
        flagged: np.ndarray | None = None,
        metric: type[Metric] | None = None,
    ) -> None:
        """`val_inferred` needs the validation inputs that a finder has `flagged`, and a plug-in's rule its class."""
        self._task, self._select = task, select
        name = INFERRED_METRIC if select == INFERRED else select.removeprefix("val_")
        self._metric = metric() if metric else task.every_metric.get(name)
        self._inferred = None if flagged is None else inferred_truth(task.truths["val"], flagged)
        self.curve: list[Point] = []
        self._scores: list[Point] = []
        """Each evaluation's value of `select`. A finder's or a plug-in's is in no key, so it stays out of `curve`."""
        self._predictions: dict[str, list[np.ndarray]] = {}
        self._weights: dict[int, dict[str, Any]] = {}
        """By position in the curve: the chosen checkpoint and the latest."""

    def evaluate(
        self, step: int, losses: Point, scores: Mapping[str, Mapping[str, np.ndarray]], network: nn.Module
    ) -> Point:
        """Add a point to the curve. `scores` has [N, classes] by split and then by inference rule."""
        multi_label = self._task.multi_label
        predictions = {
            split: {inference: Predictions.of_scores(each, multi_label) for inference, each in by_rule.items()}
            for split, by_rule in scores.items()
        }
        point = self.add(step, losses, predictions)
        chosen = best_point(self._scores, self._select, self._task.lower_is_better)
        self._weights = {at: weights for at, weights in self._weights.items() if at == chosen}
        self._weights[len(self.curve) - 1] = {
            name: value.detach().to("cpu", copy=True) for name, value in network.state_dict().items()
        }
        return point

    def add(self, step: int, losses: Point, predictions: Mapping[str, Mapping[str, Predictions]]) -> Point:
        """Add a point to the curve from predictions, by split and then by inference rule. No weights are kept."""
        task, point, score = self._task, {"step": float(step), **losses}, {}
        for inference in dict.fromkeys(name for by_rule in predictions.values() for name in by_rule):
            by_split = {split: each[inference] for split, each in predictions.items() if inference in each}
            for split, answers in task.answers(by_split).items():
                point |= {column(split, name, inference): value for name, value in task.measure(answers).items()}
                for name, array in answers.predictions.arrays().items():
                    self._predictions.setdefault(file_name(split, inference, name), []).append(array)
                if split == "val" and not inference:
                    score = self._score(answers)
        self.curve.append(point)
        self._scores.append(score)
        return point

    def output(self, *, data: dict[str, Any], earlier: Mapping[str, str] | None = None, **fields: Any) -> Output:
        """The trial's entry. `data` is the layout of its data, and `fields` are those of `Record` that it lacks."""
        task, last = self._task, len(self.curve) - 1
        scored = [point | score for point, score in zip(self.curve, self._scores, strict=True)]
        select = self._select if self._select in scored[-1] else LAST
        names = {at: WEIGHTS_FILE if at == last else CHOSEN_WEIGHTS_FILE for at in self._weights}
        record = Record(
            **chosen_fields(scored, select, data["headline"], task.lower_is_better),
            curve=self.curve,
            weights={name: int(self.curve[at]["step"]) for at, name in names.items()},
            **fields,
        )
        # C order keeps each evaluation in one piece of its file.
        stacked = {name: np.ascontiguousarray(np.stack(each)) for name, each in self._predictions.items()}
        weights = {name: weights_bytes(self._weights[at]) for at, name in names.items()}
        meta = record.model_dump() | {"data": data, "earlier": dict(earlier or {}), "parts": parts_of(stacked)}
        return Output(meta, {**stacked, **weights})

    def state_dict(self) -> dict[str, Any]:
        """All that a checkpoint must hold."""
        return {name: getattr(self, name) for name in ("curve", "_scores", "_predictions", "_weights")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint, which a sweep with another `select` may have left."""
        vars(self).update(state)

    def _score(self, val: Answers) -> Point:
        if self._metric is None or (self._select == INFERRED and not self._inferred):
            return {}
        if self._select == INFERRED and self._inferred:
            val = Answers(self._inferred, val.predictions)
        found = self._task.measure(val, [self._metric])
        return {self._select: found[self._metric.name]} if found else {}
