"""The bias-contrastive loss, or BiasCon (Hong and Yang 2021).

L = α·CE + a supervised contrastive loss on the backbone's features, whose positives share the class and differ in bias.
It uses a second batch, in two views, drawn at 1/P(b | y) but at most `cap` times as often as the commonest inputs.

Departure: both views use `train.augment`. The authors' include colour jitter, which removes a colour bias by itself.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np
from pydantic import Field

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.groups import domains_of, groups_of
from orbis_ray.methods.parts.refusals import frozen_backbone
from orbis_ray.methods.parts.supervised_contrast import log_neighbour_probabilities
from orbis_ray.settings import Count, NonNegative, Positive, Settings
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec


class BiasConSettings(Settings):
    """The `biascon.*` settings."""

    alpha: NonNegative = 0.01
    """α, the weight of the cross-entropy."""
    kappa: Positive = 0.07
    """κ, the temperature."""
    batch_size: Count = 64
    """The inputs of the second batch."""
    cap: Annotated[float, Field(ge=1)] = 10.0
    """The most that one input may be drawn more often than another."""


def bias_contrastive_loss(
    features: torch.Tensor, labels: torch.Tensor, bias: torch.Tensor, kappa: float
) -> torch.Tensor:
    """The mean over anchors of −mean over positives of ln p. An anchor without a positive adds 0."""
    positive = (labels[:, None] == labels) & (bias[:, None] != bias)
    return -((log_neighbour_probabilities(features, kappa) * positive).sum(1) / positive.sum(1).clamp(min=1)).mean()


class BiasCon(Method):
    """Training that draws together the features of classmates whose bias values differ."""

    name = "biascon"
    Settings = BiasConSettings
    needs_bias_labels = ("train",)
    cost = 2.0
    not_state = ("second",)

    @classmethod
    def refusal(cls, settings: BiasConSettings, spec: TrialSpec) -> str | None:
        return frozen_backbone(cls.name, spec)

    def __init__(self, context: Context, settings: BiasConSettings) -> None:
        super().__init__(context, settings)
        labels, (group, sizes) = context.data.labels.label, groups_of(context.data.labels)
        weights = np.bincount(labels)[labels] / sizes[group]
        capped = weights.clip(max=settings.cap * weights.min())
        self.second = context.sampler("biascon/batches", self.training_rows(), settings.batch_size, capped)

    def views(self, step: int) -> Batch:
        """The second batch of this step, with each input twice."""
        return self.context.batch_of(np.tile(self.second(step), 2), step, "biascon/augment")

    def losses(self, batch: Batch) -> Terms:
        views = self.views(batch.step)
        features = self.network.backbone(views.inputs)
        return {
            "classification": self.settings.alpha * super().losses(batch)["classification"],
            "contrastive": bias_contrastive_loss(features, views.labels, domains_of(views), self.settings.kappa),
        }
