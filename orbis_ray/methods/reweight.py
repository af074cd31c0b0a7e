"""Group reweighting (Idrissi et al. 2022; Yang et al. 2023).

An input of a group of n_g weighs 1/n_g, so that every group counts the same. The weights either draw the batches, with
replacement, or scale the loss.

Departure: SubpopBench scales loss weights to a mean of 1 over the groups, which shrinks the loss. Here that mean is
over the inputs, so that a learning rate means the same as without them.
"""

from __future__ import annotations

import numpy as np

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.balancing import BalanceSettings, balancing_weights
from orbis_ray.training.batch import Batch
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method


class Reweight(Method):
    """Plain training in which every group counts the same."""

    name = "reweight"
    Settings = BalanceSettings
    needs_bias_labels = ("train",)
    allows_mixing = True
    not_state = ("weights",)

    def __init__(self, context: Context, settings: BalanceSettings) -> None:
        super().__init__(context, settings)
        self.weights = context.tensor(balancing_weights(context.data.labels, settings))

    def sampling_weights(self) -> np.ndarray | None:
        return self.weights.cpu().numpy() if self.settings.by == "sampling" else None

    def label_losses(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        losses = super().label_losses(logits, batch)
        return losses * self.weights[batch.rows] if self.settings.by == "loss" else losses
