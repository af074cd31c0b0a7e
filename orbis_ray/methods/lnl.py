"""Learning Not to Learn (Kim et al. 2019), after the authors' code (feidfoe/learning-not-to-learn).

A predictor h guesses the bias label from the backbone's features f(x), giving Q. Each batch makes two updates:

1. the network, on CE + λ·Σ Q ln Q, which is least when h is left guessing;
2. h, on CE(Q, b), and the backbone on that same gradient reversed and scaled by μ.

Departures: the code predicts each pixel's colour from a mid-level map, which suits only its own coloured digits; here
h is a two-layer MLP on the pooled features. The code fine-tunes a trained network; here both losses act from the start.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from orbis_ray.lazy import F, torch
from orbis_ray.methods.parts.groups import bias_loss
from orbis_ray.methods.parts.refusals import frozen_backbone
from orbis_ray.settings import NonNegative, Settings
from orbis_ray.training.method import Batch, Method, Terms

if TYPE_CHECKING:
    from orbis_ray.training.context import Context
    from orbis_ray.training.spec import TrialSpec


class LnlSettings(Settings):
    """The `lnl.*` settings."""

    weight: NonNegative = Field(0.01, alias="lambda")
    """λ, the weight of the bias predictor's negative entropy."""
    mu: NonNegative = 0.1
    """μ, the scale of the reversed gradient."""


def negative_entropy(logits: torch.Tensor) -> torch.Tensor:
    """The batch mean of Σ Q ln Q."""
    log_q = F.log_softmax(logits, 1)
    return (log_q.exp() * log_q).sum(1).mean()


def reverse_gradient(features: torch.Tensor, scale: float) -> torch.Tensor:
    """The tensor unchanged, but with a gradient that flows back multiplied by −scale."""
    return features.detach() - scale * (features - features.detach())


class Lnl(Method):
    """Training against a predictor of the bias label that reads the features."""

    name = "lnl"
    Settings = LnlSettings
    needs_bias_labels = ("train",)
    handles_unknown_bias = True
    cost = 2.0

    @classmethod
    def refusal(cls, settings: LnlSettings, spec: TrialSpec) -> str | None:
        return frozen_backbone(cls.name, spec)

    def __init__(self, context: Context, settings: LnlSettings) -> None:
        from orbis_ray.models.networks import projection_head

        super().__init__(context, settings)
        width = self.network.backbone.width
        self.predictor = context.module("lnl", lambda: projection_head(width, context.task.bias_values))
        self.predictor_optimizer = context.optimizer(self.predictor)

    def losses(self, batch: Batch) -> Terms:
        guess = self.predictor(self.outputs(batch)[0])
        return super().losses(batch) | {"negative_entropy": self.settings.weight * negative_entropy(guess)}

    def update(self, batch: Batch) -> Terms:
        return super().update(batch) | {"bias_prediction": self._unlearn(batch)}

    def _unlearn(self, batch: Batch) -> torch.Tensor:
        features = reverse_gradient(self.network.backbone(batch.inputs), self.settings.mu)
        loss = bias_loss(self.predictor(features), batch)
        own = self.optimizer.parameters
        gradients = torch.autograd.grad(loss, own + self.predictor_optimizer.parameters, allow_unused=True)
        self.optimizer.apply(gradients[: len(own)], batch.step)
        self.predictor_optimizer.apply(gradients[len(own) :], batch.step)
        return loss
