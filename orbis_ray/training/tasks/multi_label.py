"""Any number of attributes per input: binary cross-entropy, and the metrics of Wang et al. 2020."""

from __future__ import annotations

from orbis_ray.evaluation.metric import Metric
from orbis_ray.evaluation.metrics._attributes import (
    AttributeAmplification,
    MeanAveragePrecision,
    ScoredShare,
    WeightedAveragePrecision,
)
from orbis_ray.lazy import F, torch
from orbis_ray.training.task import Task


class MultiLabel(Task):
    """The task in which each input has or lacks each class, independently of the others."""

    name = "multi_label"
    multi_label = True
    beside_headline = ("bias_amplification",)
    scored: int | None = None
    """If set, the metrics cover only the first so many attributes. All are trained on."""

    def loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        targets = labels.to(logits.dtype) * (1 - self.label_smoothing) + self.label_smoothing / 2
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(1)

    def own_metrics(self) -> list[Metric]:
        scored = min(self.classes, self.scored or self.classes)
        kinds = (MeanAveragePrecision, WeightedAveragePrecision, AttributeAmplification, ScoredShare)
        return [kind(scored) for kind in kinds]

    def auto_metric(self) -> str | None:
        return "weighted_map" if "weighted_map" in self.available_metrics("val") else None
