"""Strategic sampling (Wang et al. 2020), as in princetonvisualai/DomainBiasMitigation.

Within each class, every image of a group of n appears ⌊n_largest / n⌋ times in an epoch, so an epoch takes more steps.

No resampling balances many attributes at once, so a multi-label task is reweighted instead: for each attribute, an
image with value v and bias g weighs n(v) / (D·n(v, g)), where D counts the bias values that occur with v. A row of
unknown bias appears once, with weight 1.

Departure: the attributes' losses are averaged, as in `vanilla`, where the reference sums them. Adam is indifferent to
that scale, and an add-on's weight then means the same with either method.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from orbis_ray.lazy import F, torch
from orbis_ray.methods.parts.groups import groups_of
from orbis_ray.settings import Settings
from orbis_ray.training.method import Batch, Method

if TYPE_CHECKING:
    from orbis_ray.data.manifest import Labels
    from orbis_ray.training.context import Context


def copies(labels: Labels) -> np.ndarray:
    """[N] how often each image appears in an epoch."""
    group, sizes = groups_of(labels)
    largest = np.zeros(int(labels.label.max()) + 1, int)
    np.maximum.at(largest, labels.label[labels.known], sizes[group[labels.known]])
    return np.where(labels.known, largest[labels.label] // sizes[group], 1)


def attribute_weights(labels: Labels) -> np.ndarray:
    """float32 [N, attributes] weights that balance the bias values within each value of each attribute."""
    assert labels.bias is not None
    cell = (labels.bias[:, None], labels.label.astype(int), np.arange(labels.label.shape[1]))
    counts = np.zeros((int(labels.bias.max()) + 1, 2, labels.label.shape[1]))  # [bias, value, attribute]
    np.add.at(counts, cell, labels.known[:, None])
    weights = counts.sum(0) / ((counts > 0).sum(0) * counts).clip(min=1)
    return np.where(labels.known[:, None], weights[cell], 1).astype(np.float32)


class Sampling(Method):
    """Plain training on an epoch in which the rare groups of each class are repeated."""

    name = "sampling"
    needs_bias_labels = ("train",)
    handles_multi_label = True
    handles_unknown_bias = True
    allows_mixing = True
    not_state = ("weights",)

    def __init__(self, context: Context, settings: Settings) -> None:
        super().__init__(context, settings)
        self.weights = context.tensor(attribute_weights(context.data.labels)) if context.task.multi_label else None

    def training_rows(self) -> np.ndarray:
        rows = super().training_rows()
        return rows if self.context.task.multi_label else np.repeat(rows, copies(self.context.data.labels))

    def label_losses(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        if self.weights is None:
            return super().label_losses(logits, batch)
        smoothing = self.context.spec.train.label_smoothing
        targets = batch.labels * (1 - smoothing) + smoothing / 2
        return F.binary_cross_entropy_with_logits(logits, targets, self.weights[batch.rows], reduction="none").mean(1)
