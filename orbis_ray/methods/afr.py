"""Automatic Feature Reweighting (Qiu et al. 2023), after AndPotap/afr.

A plain model trains on 80% of the training set. On the other 20%, fix w_i ∝ exp(−γ·p_y)/n_y, summing to 1, and from the
old last layer θ₀ run full-batch descent on Σ w_i·CE_i + λ‖θ − θ₀‖², with the gradient's length clipped at 1.

It needs conflicting inputs among that 20% and features that tell them apart, so it does little for a small data set
with a strong shortcut. The descent is the trial's own run, so `select` stops it early, as the authors do by worst-group
validation accuracy. Departure: the 20% is drawn class by class. On a user's own data, w has the floor of
`parts/floor.py`, and the last step goes back to the latest layer that was still accurate on the training set. Where
doubt comes from noise, the descent leads to the opposite of the first model, and validation may be unable to stop it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from orbis_ray.errors import StageError
from orbis_ray.lazy import F, torch
from orbis_ray.methods.parts.floor import FloorSettings, floor_defaults, floored
from orbis_ray.methods.parts.last_layer import split_last_layer
from orbis_ray.methods.parts.rounds import most_confident
from orbis_ray.settings import Count, NonNegative, Positive, PositiveShare, Settings
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec

_KEPT_LEAD = 0.9
"""The share of the first model's lead over chance that the last step keeps, with `floor`."""
_MOST_CHECKED = 2000


class HeldBackSettings(Settings):
    """The `afr.*` settings that the first stage depends on."""

    held_back: Annotated[PositiveShare, Field(lt=1)] = 0.2
    """The share of each class that the first model does not see."""


class AfrSettings(HeldBackSettings, FloorSettings):
    """The `afr.*` settings."""

    gamma: NonNegative = 4.0
    """γ, how much more a doubted input weighs. Published values run from 1 to 20 on images, and to 1e5 on text."""
    lambda_: NonNegative = Field(0.0, alias="lambda")
    """λ, the pull towards the old layer."""
    lr: Positive = 0.01
    """The rate of the descent."""
    steps: Count = 500
    """The steps of the descent."""


def doubt_weights(confidences: torch.Tensor, labels: torch.Tensor, gamma: float) -> torch.Tensor:
    """The [N] weights w, from the probabilities that the first model gives the true classes."""
    return (-gamma * confidences - labels.bincount()[labels].log()).softmax(0)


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


class Afr(Method):
    """A plain model whose last layer is fitted again on the held-back inputs that it doubts."""

    name = "afr"
    Settings = AfrSettings
    trains = False
    cost = 0.1
    not_state = ("old", "_held_back", "_checked", "_least_accuracies")

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        return floor_defaults(cls.name, dataset)

    @classmethod
    def refit_steps(cls, settings: AfrSettings) -> int:
        return settings.steps

    @classmethod
    def earlier(cls, settings: AfrSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        first = spec.with_method(FirstPart, HeldBackSettings(held_back=settings.held_back))
        return {"first": replace(first, addons=spec.addons)}

    def __init__(self, context: Context, settings: AfrSettings) -> None:
        super().__init__(context, settings)
        _, last = split_last_layer(context.earlier_network("first", self.network))
        self.old = [parameter.detach().clone() for parameter in last.parameters()]
        """θ₀, the last layer's weights and bias."""
        self.accurate = [parameter.clone() for parameter in self.old]
        """The latest weights and bias that had `_least_accuracies`."""

    def update(self, batch: Batch) -> Terms:
        features, labels, weights = self._held_back
        settings, (_, last) = self.settings, split_last_layer(self.network)
        parameters = list(last.parameters())
        distance = sum((now - then).square().sum() for now, then in zip(parameters, self.old, strict=True))
        loss = weights @ self.context.task.loss(last(features), labels) + settings.lambda_ * distance
        gradients = torch.autograd.grad(loss, parameters)
        length = torch.stack([gradient.norm() for gradient in gradients]).norm().clamp(min=1)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.detach().sub_(settings.lr * gradient / length)
        if settings.floor:
            self._end_accurately(parameters, is_last=batch.step == settings.steps - 1)
        return {"classification": loss}

    def _end_accurately(self, parameters: Sequence[torch.Tensor], is_last: bool) -> None:
        """Remember an accurate layer, or go back to one at the end. Validation may still choose any earlier step."""
        if (self._accuracies(parameters) >= self._least_accuracies).all():
            self.accurate = [parameter.detach().clone() for parameter in parameters]
        elif is_last:
            for parameter, accurate in zip(parameters, self.accurate, strict=True):
                parameter.detach().copy_(accurate)

    def _accuracies(self, parameters: Sequence[torch.Tensor]) -> np.ndarray:
        """The class-balanced accuracy of this last layer on held-back inputs, and on those of the first model.

        Either alone would flatter it, since each has been fitted.
        """
        found = []
        for features, labels in (self._held_back[:2], self._checked):
            is_right = F.linear(features, *parameters).argmax(1) == labels
            found.append(float((is_right / labels.bincount()[labels]).sum()) / len(labels.unique()))
        return np.array(found)

    @cached_property
    def _least_accuracies(self) -> np.ndarray:
        chance = 1 / self.context.task.classes
        return chance + _KEPT_LEAD * (self._accuracies(self.old) - chance)

    @cached_property
    def _checked(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The features and labels of a sample of the inputs that the first model has seen."""
        seen = np.flatnonzero(_is_seen(self.context, self.settings.held_back))
        return self._examples(np.sort(self.context.rng("afr/checked").permutation(seen)[:_MOST_CHECKED]))

    def _examples(self, rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The features and labels of these training rows."""
        from orbis_ray.data.packed.tensors import SomeTensors

        context, (body, _) = self.context, split_last_layer(self.network)
        with self.evaluation_mode():
            features = context.predict(body, SomeTensors(context.data.inputs, rows))
        return features, context.tensor(context.data.labels.label[rows])

    @cached_property
    def _held_back(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The features, labels and weights w of the inputs that the first model has not seen."""
        context = self.context
        rows = np.flatnonzero(~_is_seen(context, self.settings.held_back))
        if not len(rows):
            raise StageError("afr holds back no input of such small classes. Raise afr.held_back.")
        features, labels = self._examples(rows)
        confidences = torch.exp(-F.cross_entropy(F.linear(features, *self.old), labels, reduction="none"))
        weights = doubt_weights(confidences, labels, self.settings.gamma)
        if self.settings.floor:
            weights = F.normalize(floored(weights, context.task.classes), p=1, dim=0)
        return features, labels, weights
