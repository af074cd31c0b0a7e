"""Automatic Feature Reweighting (Qiu et al. 2023), after AndPotap/afr.

A plain model trains on 80% of the training set. On the other 20%, fix w_i ∝ exp(−γ·p_y)/n_y, summing to 1, and from the
old last layer θ₀ run full-batch descent on Σ w_i·CE_i + λ‖θ − θ₀‖², with the gradient's length clipped at 1.

It needs conflicting inputs among that 20% and features that tell them apart, so it does little for a small data set
with a strong shortcut. Departures: the 20% is drawn class by class, and the refit is taken at its last step, where the
authors stop it by worst-group validation accuracy.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from orbis_ray.errors import StageError
from orbis_ray.lazy import F, nn, torch
from orbis_ray.methods.parts.last_layer import Refitting
from orbis_ray.methods.parts.rounds import most_confident
from orbis_ray.settings import Count, NonNegative, Positive, PositiveShare, Settings
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec


class HeldBackSettings(Settings):
    """Those of the `afr.*` settings that the first stage depends on."""

    held_back: Annotated[PositiveShare, Field(lt=1)] = 0.2
    """The share of each class that the first model does not see."""


class AfrSettings(HeldBackSettings):
    gamma: NonNegative = 4.0
    """γ, how much more an input weighs if the first model doubts it. Published values run from 1 to 20."""
    lambda_: NonNegative = Field(0.0, alias="lambda")
    """λ, the pull towards the old layer."""
    lr: Positive = 0.01
    """The rate of the descent."""
    steps: Count = 500
    """The steps of the descent."""


def doubt_weights(confidences: torch.Tensor, labels: torch.Tensor, gamma: float) -> torch.Tensor:
    """The [N] weights w, from the probabilities that the first model gives the true classes."""
    weights = torch.exp(-gamma * confidences) / labels.bincount()[labels]
    return weights / weights.sum()


def _is_seen(context: Context, held_back: float) -> np.ndarray:
    labels = context.task.labels["train"].label
    return most_confident(context.rng("afr").random(len(labels)), labels, 1 - held_back)


class FirstPart(Method):
    """The first stage: plain training without the held-back inputs. One serves every γ."""

    name = "afr's first stage"
    Settings = HeldBackSettings
    allows_mixing = True

    def training_rows(self) -> np.ndarray:
        held_back = np.flatnonzero(~_is_seen(self.context, self.settings.held_back))
        return np.delete(super().training_rows(), held_back)


class Afr(Refitting):
    """A plain model whose last layer is fitted again on the held-back inputs that it doubts."""

    name = "afr"
    Settings = AfrSettings

    @classmethod
    def earlier(cls, settings: AfrSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        first = spec.with_method(FirstPart, HeldBackSettings(held_back=settings.held_back))
        return {"first": replace(first, addons=spec.addons)}

    def refit(self, last: nn.Linear, features: torch.Tensor, labels: torch.Tensor) -> None:
        settings = self.settings
        if not len(rows := self.context.tensor(np.flatnonzero(~_is_seen(self.context, settings.held_back)))):
            raise StageError("afr holds back no input of such small classes. Raise afr.held_back.")
        features, labels, parameters = features[rows], labels[rows], list(last.parameters())
        old = [parameter.detach().clone() for parameter in parameters]
        confidences = torch.exp(-F.cross_entropy(last(features).detach(), labels, reduction="none"))
        weights = doubt_weights(confidences, labels, settings.gamma)
        for _ in range(settings.steps):
            distance = sum((now - then).square().sum() for now, then in zip(parameters, old, strict=True))
            loss = weights @ self.context.task.loss(last(features), labels) + settings.lambda_ * distance
            gradients = torch.autograd.grad(loss, parameters)
            length = torch.stack([gradient.norm() for gradient in gradients]).norm().clamp(min=1)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.detach().sub_(settings.lr * gradient / length)
