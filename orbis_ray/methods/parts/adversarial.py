"""A classifier and a linear adversary that predicts the domain, taking turns by epoch (Wang et al. 2020)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from orbis_ray.lazy import nn, torch
from orbis_ray.methods.parts.groups import bias_loss
from orbis_ray.settings import Count, NonNegative, Settings
from orbis_ray.training.method import Batch, Method, Terms

if TYPE_CHECKING:
    from orbis_ray.training.context import Context

_CIFAR10S_RECIPE = {
    "train.optimizer": "adam",
    "train.lr": 1e-4,
    "train.weight_decay": 3e-4,
    "train.epochs": 500,
    "train.decay": 1.0,
}


class AdversarialSettings(Settings):
    """The settings of `confusion` and `reversal`."""

    alpha: NonNegative = 1.0
    """α, how hard the classifier works against the adversary."""
    period: Count = 3
    """The classifier trains in one epoch of this many, and the adversary alone in the others. At 1 both always do."""


class Adversarial(Method):
    """A method that trains against the adversary. Rows of unknown bias train the classifier alone."""

    Settings = AdversarialSettings
    needs_bias_labels = ("train",)
    handles_unknown_bias = True
    handles_multi_label = True

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        return dict(_CIFAR10S_RECIPE) if dataset == "cifar10s" else {}

    def __init__(self, context: Context, settings: AdversarialSettings) -> None:
        super().__init__(context, settings)
        self.adversary = context.module("adversary", lambda: nn.Linear(self.exposed_width(), context.task.bias_values))
        self.adversary_optimizer = context.optimizer(self.adversary)

    def exposed_width(self) -> int:
        """The length of what the adversary reads."""
        raise NotImplementedError

    def exposed(self, batch: Batch) -> torch.Tensor:
        """[B, exposed_width] what the adversary reads."""
        raise NotImplementedError

    def classifier_turn(self, batch: Batch) -> Terms:
        """One update in an epoch in which the classifier trains."""
        raise NotImplementedError

    def adversary_turn(self, batch: Batch) -> Terms:
        """One update of the adversary alone."""
        # The network stays in training mode, so its BatchNorm statistics move here too, as in the reference.
        with torch.no_grad():
            exposed = self.exposed(batch).detach()
        loss = bias_loss(self.adversary(exposed), batch)
        self.adversary_optimizer.descend(loss, batch.step)
        return {"adversary": loss}

    def update(self, batch: Batch) -> Terms:
        period = self.settings.period
        # In a run of few epochs a turn is shorter, or the classifier would never meet a trained adversary.
        turn = batch.step // max(1, min(self.context.steps_per_epoch, self.context.steps // (period + 1)))
        return self.adversary_turn(batch) if turn % period else self.classifier_turn(batch)
