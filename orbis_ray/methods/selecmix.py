"""SelecMix (Hwang et al. 2022), after iwhwang/SelecMix: mixup between contradicting pairs.

An auxiliary network trains alongside on a supervised contrastive loss whose terms −ln p_ij are weighted by
q·sg(p_ij)^q, so that its similarities follow the bias. A coin then gives every input a partner from the last few
batches: the least similar of its class, or the most similar of another. The evaluated network trains on
λ·x + (1 − λ)·x_partner, λ ~ U(0, 0.5), with the partner's label.

Departures: the authors draw four batches at once, and their auxiliary network is always a ResNet-18, where ours has the
trial's model and recipe. This is their version on plain training, not that on LfF. On a user's own data, one input in
C, for C classes, is its own partner, for the reason in `parts/floor.py`.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from orbis_ray.lazy import F, nn, torch
from orbis_ray.methods.parts.floor import FloorSettings, floor_defaults
from orbis_ray.methods.parts.supervised_contrast import log_neighbour_probabilities
from orbis_ray.settings import Count, Positive
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method


class SelecMixSettings(FloorSettings):
    """The `selecmix.*` settings."""

    q: Positive = 0.7
    """The exponent that favours pairs that are alike already."""
    kappa: Positive = 0.2
    """κ, the temperature."""
    batches: Count = 4
    """How many batches partners are chosen from. At a small ρ, one batch has no conflicting input of most classes."""


def generalised_contrastive_loss(features: torch.Tensor, labels: torch.Tensor, kappa: float, q: float) -> torch.Tensor:
    """The mean over anchors of the mean over their classmates of −q·sg(p)^q·ln p."""
    logs = log_neighbour_probabilities(features, kappa)
    positive = (labels[:, None] == labels).fill_diagonal_(False)
    return -((q * torch.exp(q * logs.detach()) * logs * positive).sum(1) / positive.sum(1).clamp(min=1)).mean()


def contradicting_partners(features: torch.Tensor, labels: torch.Tensor, count: int, in_class: bool) -> torch.Tensor:
    """[count] places: the partner of each of the first `count` inputs. One without a candidate is its own partner."""
    unit = F.normalize(features, dim=1)
    merits = (-unit[:count] if in_class else unit[:count]) @ unit.T
    return merits.masked_fill((labels[:count, None] == labels) != in_class, -torch.inf).fill_diagonal_(-2).argmax(1)


class SelecMix(Method):
    """Training on blends of the pairs in which an auxiliary network finds class and bias at odds."""

    name = "selecmix"
    Settings = SelecMixSettings
    input_kinds = ("image", "vector")
    input_reason = "blends inputs"
    backbones = 2
    cost = 2.0
    not_state = ("held",)

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        return floor_defaults(cls.name, dataset)

    def __init__(self, context: Context, settings: SelecMixSettings) -> None:
        from orbis_ray.models.networks import projection_head

        super().__init__(context, settings)
        backbone = context.backbone("auxiliary")
        self.auxiliary = nn.Sequential(backbone, context.module("auxiliary", lambda: projection_head(backbone.width)))
        self.auxiliary_optimizer = context.optimizer(self.auxiliary)
        self.recent: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []
        """The rows, labels and auxiliary features of the last batches, the newest first."""
        self.held: list[Batch] = []
        """The same batches, unaugmented. They stay on the device, so the host need not learn which are partners."""

    def losses(self, batch: Batch) -> Terms:
        context, settings, rng = self.context, self.settings, self.context.rng("selecmix", batch.step)
        features = self.auxiliary(batch.inputs)
        auxiliary_loss = generalised_contrastive_loss(features, batch.labels, settings.kappa, settings.q)
        self.auxiliary_optimizer.descend(auxiliary_loss, batch.step)
        self.recent = [(batch.rows, batch.labels, features.detach()), *self.recent][: settings.batches]
        _, labels, recent_features = map(torch.cat, zip(*self.recent, strict=True))
        places = contradicting_partners(recent_features, labels, len(features), bool(rng.random() < 0.5))
        if settings.floor:
            places[:: context.task.classes] = torch.arange(0, len(places), context.task.classes, device=places.device)
        partner = self._candidates(batch).take(places)
        partner.inputs = context.augmented(partner.raw, "selecmix/augment", batch.step)
        shares = context.tensor(rng.uniform(0, 0.5, len(features)).astype(np.float32))
        logits = self.network(batch.mixed_with(partner, shares).inputs)
        return {"classification": self.example_losses(logits, partner).mean(), "auxiliary": auxiliary_loss.detach()}

    def _candidates(self, batch: Batch) -> Batch:
        """The batches of `recent` as one, whose inputs are as they are stored."""
        self.held = [replace(batch, inputs=batch.raw), *self.held][: self.settings.batches]
        for rows, _, _ in self.recent[len(self.held) :]:  # a resumed run has only their rows
            self.held.append(self.context.batch_of(rows.cpu().numpy(), batch.step, "selecmix/augment"))
        names = ("labels", "rows", "raw") if batch.bias is None else ("labels", "rows", "raw", "bias")
        joined: dict[str, Any] = {name: torch.cat([getattr(each, name) for each in self.held]) for name in names}
        return replace(batch, inputs=joined["raw"], **joined)
