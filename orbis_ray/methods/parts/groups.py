"""What the methods that read bias labels have in common. A group is a class with one bias value, or domain."""

from __future__ import annotations

import numpy as np

from orbis_ray.data.manifest import UNKNOWN, Labels
from orbis_ray.lazy import F, torch
from orbis_ray.training.method import Batch, Method


def groups_of(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """[N] group numbers, and [groups] sizes. Empty groups get no number, and rows of unknown bias get −1."""
    assert labels.bias is not None
    group, known = np.full(len(labels), UNKNOWN), labels.known
    cell = labels.label.astype(np.int64) * (int(labels.bias.max()) + 1) + labels.bias
    _, group[known], sizes = np.unique(cell[known], return_inverse=True, return_counts=True)
    return group, sizes


def domains_of(batch: Batch) -> torch.Tensor:
    """The batch's [B] bias labels."""
    assert batch.bias is not None
    return batch.bias


def bias_loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """The mean cross-entropy of [B, D] guesses at the bias, over the rows where it is known; 0 if there are none."""
    bias = domains_of(batch)
    return F.cross_entropy(logits, bias, ignore_index=UNKNOWN, reduction="sum") / (bias != UNKNOWN).sum().clamp(min=1)


class OutputsPerDomain(Method):
    """A method whose head has an output for each class in each domain, at position d·C + y."""

    needs_bias_labels = ("train",)
    handles_multi_label = True
    allows_mixing = True

    def build_network(self) -> torch.nn.Module:
        return self.context.classifier(outputs=self.context.task.bias_values * self.context.task.classes)

    def by_domain(self, logits: torch.Tensor) -> torch.Tensor:
        """The [B, D·C] logits as [B, D, C], with one row for each domain."""
        return logits.unflatten(1, (-1, self.context.task.classes))
