"""One class per input: cross-entropy, and accuracy overall and by group. `docs/metrics.md` defines the metrics."""

from __future__ import annotations

from typing import ClassVar

from orbis_ray.evaluation.metric import Answers, Metric
from orbis_ray.evaluation.metrics._accuracy import ACCURACIES, TRAIN_WEIGHTED, bias_gaps
from orbis_ray.evaluation.metrics._classes import Auroc, CalibrationError, MacroF1
from orbis_ray.lazy import F, torch
from orbis_ray.store.records import GroupResult
from orbis_ray.training.task import Task

_ENOUGH_CONFLICTING, _ENOUGH_PER_CLASS = 20, 5


class SingleLabel(Task):
    """The usual task, in which each input has exactly one class."""

    name = "single_label"
    beside_headline: ClassVar[tuple[str, ...]] = ("worst_group", "gap_0", "gap_1", "gap_2", "gap_all")

    def loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(logits, labels, reduction="none", label_smoothing=self.label_smoothing)

    def own_metrics(self) -> list[Metric]:
        biases = max((each.biases.shape[1] for each in self.labels.values() if each.biases is not None), default=0)
        several = [TRAIN_WEIGHTED, *bias_gaps(biases)] if biases else []
        return [*ACCURACIES, MacroF1(), Auroc(), CalibrationError(), *several]

    def group_results(self, answers: Answers) -> list[GroupResult]:
        labels, groups = answers.labels, answers.truth.by_bias
        if not len(groups):
            labels, groups = labels.without_bias(), answers.truth.by_class
        overlap = labels.identities is not None
        columns = (groups.label, groups.value, groups.example, groups.sizes, groups.sums(answers.correct))
        return [
            GroupResult(
                label=label,
                bias=None if labels.bias is None or overlap else value,
                identity=value if overlap else None,
                aligned=None if labels.aligned is None or overlap else bool(labels.aligned[row]),
                count=count,
                correct=int(right),
            )
            for label, value, row, count, right in zip(*(each.tolist() for each in columns), strict=True)
        ]

    def auto_metric(self) -> str | None:
        val = self.labels.get("val")
        if val is not None and val.identities is not None:
            return "worst_group"
        if val is None or val.conflicting is None:
            return None
        return "unbiased" if val.conflicting.sum() >= self.enough_conflicting else None

    @property
    def enough_conflicting(self) -> int:
        """The conflicting validation inputs, of any classes, from which `select: auto` trusts validation."""
        return min(_ENOUGH_CONFLICTING, _ENOUGH_PER_CLASS * self.classes)
