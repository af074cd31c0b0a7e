"""Correct-n-Contrast (Zhang et al. 2022). With inferred bias labels, as published, it is `cnc+errors`.

An anchor's M positives share its class but not its bias value, and its M negatives its bias value but not its class.
L_con = −mean_p ln[exp(cos_p/κ) / Σ over positives and negatives of exp(cos/κ)] on the backbone's features, plus the
same with a positive as the anchor, as in HazyResearch/correct-n-contrast. The loss is λ·L_con + (1 − λ)·CE over all 4M
inputs of such a set.

Departures: a step takes as many sets as fill `train.batch_size`, where the authors accumulate 32. Anchors are drawn
from all inputs, most of which are aligned, and partners evenly over the suitable groups.
"""

from __future__ import annotations

import numpy as np
from pydantic import Field

from orbis_ray.lazy import F, torch
from orbis_ray.methods.parts.partners import Partners
from orbis_ray.methods.parts.refusals import frozen_backbone
from orbis_ray.settings import Count, Positive, Settings, Share
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec


class CncSettings(Settings):
    """The `cnc.*` settings."""

    m: Count = 4
    """M, the positives and the negatives of each anchor."""
    kappa: Positive = 0.1
    """κ, the temperature."""
    lambda_: Share = Field(0.75, alias="lambda")
    """λ, the contrastive loss's share of the whole."""


def anchored_loss(
    anchors: torch.Tensor, positives: torch.Tensor, negatives: torch.Tensor, kappa: float
) -> torch.Tensor:
    """L_con for [S, D] anchors, each with [M, D] positives and negatives."""
    others = F.normalize(torch.cat([positives, negatives], 1), dim=2)
    cosines = (others * F.normalize(anchors, dim=1)[:, None]).sum(2)
    return -(cosines / kappa).log_softmax(1)[:, : positives.shape[1]].mean()


class Cnc(Method):
    """Training on contrastive sets, in which features must follow the class and not the bias value."""

    name = "cnc"
    Settings = CncSettings
    needs_bias_labels = ("train",)
    not_state = ("partners",)

    @classmethod
    def refusal(cls, settings: CncSettings, spec: TrialSpec) -> str | None:
        return frozen_backbone(cls.name, spec)

    def __init__(self, context: Context, settings: CncSettings) -> None:
        super().__init__(context, settings)
        self.partners = Partners(context.data.labels)

    def losses(self, batch: Batch) -> Terms:
        settings, rng = self.settings, self.context.rng("cnc", batch.step)
        anchors = self.context.on_host(batch.rows)[: max(1, len(batch.rows) // (4 * settings.m))]
        like, positives = (self.partners.draw(anchors, shared, rng, settings.m) for shared in ("group", "class"))
        like[:, 0] = anchors
        negatives = [self.partners.draw(side[:, 0], "bias", rng, settings.m) for side in (like, positives)]
        sets = self.context.batch_of(np.ravel([like, positives, *negatives]), batch.step, "cnc/augment")
        features, logits = self.forward(sets.inputs)
        own, other, against_own, against_other = features.unflatten(0, (4, len(anchors), settings.m))
        forth = anchored_loss(own[:, 0], other, against_own, settings.kappa)
        back = anchored_loss(other[:, 0], own, against_other, settings.kappa)
        return {
            "classification": (1 - settings.lambda_) * self.example_losses(logits, sets).mean(),
            "contrastive": settings.lambda_ * (forth + back),
        }
