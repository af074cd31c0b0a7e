"""The interface of a task, which owns the classification loss and the metrics."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.evaluation.groups import Truth
from orbis_ray.evaluation.metric import METRICS, Answers, Metric
from orbis_ray.evaluation.predictions import KEPT_CLASSES, Predictions
from orbis_ray.lazy import torch
from orbis_ray.registry import Registry
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.records import GroupResult


class Task:
    """A kind of classification problem on one data set's labels: how it is trained on, and how it is scored."""

    name: ClassVar[str]
    multi_label: ClassVar[bool] = False
    beside_headline: ClassVar[tuple[str, ...]] = ()
    """Metrics that tables show beside the data set's headline, where the test split gives them."""
    label_smoothing = 0.0
    """The share of each target that `loss` spreads evenly. The recipe sets it."""

    def __init__(self, classes: int, bias_values: int, labels: dict[str, Labels], positive: int = 1) -> None:
        self.classes = classes
        self.bias_values = bias_values
        self.labels = labels
        """The labels of each split."""
        self.truths = {split: Truth(each, classes, bias_values, positive) for split, each in labels.items()}

    def loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """[B] losses from [B, classes] logits."""
        raise NotImplementedError

    def own_metrics(self) -> Sequence[Metric]:
        """The metrics that every evaluation computes."""
        raise NotImplementedError

    def group_results(self, answers: Answers) -> list[GroupResult]:
        """Results by group."""
        return []

    def auto_metric(self) -> str | None:
        """The validation metric that `select: auto` uses, or None where validation cannot support a choice."""
        return None

    @cached_property
    def _own(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in self.own_metrics()}

    @property
    def every_metric(self) -> dict[str, Metric]:
        """The task's own metrics and those of plug-ins, by name."""
        return self._own | {name: METRICS[name]() for name in METRICS.names()}

    @property
    def lower_is_better(self) -> tuple[str, ...]:
        """The names of the metrics that are minimised."""
        return tuple(name for name, metric in self.every_metric.items() if metric.lower_is_better)

    @property
    def also_shown(self) -> tuple[str, ...]:
        """The metrics that tables show beside the headline: the task's choice, and then those of plug-ins."""
        available = self.available_metrics("test")
        return tuple(name for name in dict.fromkeys([*self.beside_headline, *METRICS.names()]) if name in available)

    def uses_bias_labels(self, metric: str) -> bool:
        """Whether choosing by this metric, with or without its `val_`, needs true bias labels."""
        found = self.every_metric.get(metric.removeprefix("val_"))
        return found is not None and found.uses_bias_labels

    def higher_is_better(self, metric: str, value: float) -> float:
        """A metric's value, turned so that more is better."""
        return -value if metric in self.lower_is_better else value

    def answers(self, predictions: Mapping[str, Predictions]) -> dict[str, Answers]:
        """One checkpoint's predictions joined with the labels, both by split."""
        train = self.truths.get("train")
        val = Answers(self.truths["val"], predictions["val"], train) if "val" in predictions else None
        return {split: Answers(self.truths[split], each, train, val) for split, each in predictions.items()}

    def measure(self, answers: Answers, metrics: Sequence[Metric] | None = None) -> dict[str, float]:
        """These metrics, by default the task's own, leaving out what cannot be computed."""
        values = {metric.name: metric.value(answers) for metric in (self._own.values() if metrics is None else metrics)}
        return {name: float(value) for name, value in values.items() if value is not None and math.isfinite(value)}

    def available_metrics(self, split: str) -> list[str]:
        """The names of the metrics that a split can give."""
        if split not in self.labels:
            return []
        perfect = self.answers({name: self._perfect(name) for name in {split, "val"} & self.labels.keys()})[split]
        return [name for name, metric in self.every_metric.items() if metric.applies(perfect)]

    def memberships(self, split: str) -> np.ndarray:
        """Boolean [N, classes]: whether each input of the split has each class."""
        label = self.labels[split].label
        return label.astype(bool) if self.multi_label else label[:, None] == np.arange(self.classes)

    def _perfect(self, split: str) -> Predictions:
        if self.multi_label or self.classes <= KEPT_CLASSES:
            return Predictions.of_scores(self.memberships(split), self.multi_label)
        label = self.labels[split].label
        return Predictions.of_classes(label, np.ones(len(label)), self.classes)


TASKS: Registry[Task] = Registry("task", "orbis_ray.training.tasks")


def stored_labels(store: Store, ref: Ref) -> dict[str, Labels]:
    """The labels of each split, from a `labels` entry."""
    entry = store[ref]
    arrays: dict[str, dict[str, Any]] = {}
    for name in entry.sizes:
        split, _, field = name.partition(".")
        arrays.setdefault(split, {})[field] = entry.array(name)
    return {split: Labels(**fields) for split, fields in arrays.items()}
