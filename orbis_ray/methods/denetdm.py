"""Debiasing by Network Depth Modulation, or DeNetDM (Sreelatha et al. 2024), after kadarsh22/DeNetDM.

First a deep and a shallow branch train together on CE(W·(h_deep + h_shallow)), and the deep one takes the shortcut.
Then the deep one is frozen, and a new branch and W train on the same loss plus T²·KL from the first stage's W·h_shallow
at temperature T. The new branch alone predicts.

Departures: for any model, the shallow branch is the model itself, and the deep one has `depth` further layers of its
width. The first stage has no weight decay: under the authors' 1e-3, the branches part only after about 100 epochs. It
is taken at its last step, where the authors' code chooses it on test.
"""

from __future__ import annotations

from typing import Any

from orbis_ray.lazy import nn
from orbis_ray.methods.distill import softened_divergence
from orbis_ray.methods.parts.refusals import frozen_backbone
from orbis_ray.settings import Count, NonNegative, Positive, Settings
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec


class DepthSettings(Settings):
    """The `denetdm.*` settings that the first stage depends on."""

    depth: Count = 2
    """The layers that the deep branch has beyond the model's."""
    first_weight_decay: NonNegative = 0.0
    """The first stage's `train.weight_decay`. The authors' is 1e-3."""


class DeNetDmSettings(DepthSettings):
    """The `denetdm.*` settings."""

    temperature: Positive = 2.0
    """T, the temperature of the distillation."""
    weight: NonNegative = 1.0
    """The weight of the distillation."""


def _two_branches(context: Context, depth: int) -> Any:
    """A classifier on the shallow branch, which also holds the deep one as `deep`."""
    network, backbone = context.classifier("shallow"), context.backbone("deep")

    def layers() -> nn.Module:
        pairs = [(nn.Linear(backbone.width, backbone.width), nn.ReLU()) for _ in range(depth)]
        return nn.Sequential(*(layer for pair in pairs for layer in pair))

    network.deep = nn.Sequential(backbone, context.module("deep/layers", layers))
    return network


class TwoDepths(Method):
    """The first stage: one head on the sum of a shallow and a deep branch."""

    name = "denetdm's first stage"
    Settings = DepthSettings
    backbones = 2
    cost = 2.0

    def build_network(self) -> nn.Module:
        return _two_branches(self.context, self.settings.depth)

    def losses(self, batch: Batch) -> Terms:
        logits = self.network.head(self.network.backbone(batch.inputs) + self.network.deep(batch.inputs))
        return {"classification": self.example_losses(logits, batch).mean()}


class DeNetDm(Method):
    """The second stage: a new shallow branch beside the fixed deep one."""

    name = "denetdm"
    Settings = DeNetDmSettings
    backbones = 1.5
    cost = 1.7
    not_state = ("first",)

    @classmethod
    def refusal(cls, settings: DeNetDmSettings, spec: TrialSpec) -> str | None:
        return frozen_backbone(cls.name, spec)

    @classmethod
    def earlier(cls, settings: DeNetDmSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        own = DepthSettings(depth=settings.depth, first_weight_decay=settings.first_weight_decay)
        return {"first": spec.with_method(TwoDepths, own).with_train(weight_decay=settings.first_weight_decay)}

    def __init__(self, context: Context, settings: DeNetDmSettings) -> None:
        super().__init__(context, settings)
        self.first = context.earlier_network("first", _two_branches(context, settings.depth)).requires_grad_(False)
        self.network.head.load_state_dict(self.first.head.state_dict())

    def losses(self, batch: Batch) -> Terms:
        features, logits = self.outputs(batch)
        joint = self.network.head(features + self.first.deep(batch.inputs))
        divergence = softened_divergence(self.first(batch.inputs), logits, self.settings.temperature, sigmoids=False)
        return {
            "classification": self.example_losses(joint, batch).mean(),
            "distillation": self.settings.weight * divergence,
        }
