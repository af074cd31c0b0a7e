"""Logit Correction (Liu et al. 2023), after shengliu66/LC.

A biased network trains alongside on the generalised cross-entropy. A running mean of its softmax at temperature T gives
each input a guessed bias â, and M[y, a] is a running mean of its true-class entry over the inputs of that cell. The
evaluated network trains on CE(z + ln(M[·, â] + 1e-4), y) with M's columns normalised, and predicts from z. Group MixUp
blends each input, and its column, with one of its class in the batch whose â is not its class, if there is one. The
input keeps a share U(1 − 2r, 1 − r), where r = 0.5·exp(−5·(1 − min(1, t/ramp))²).

Departures: the ramp is a share of the run, and the columns are normalised on every data set. The authors' code keeps
only each input's latest softmax, and averages M in one of three ways, by data set: input by input, over the current
batch alone, or over batches with an absent cell counted as 0. Here a cell moves towards its mean in the batch, and an
absent cell stays as it is. On a user's own data, no entry of M falls below the biased network's mean probability of a
wrong class, for the reason in `parts/floor.py`.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from orbis_ray.lazy import F, torch
from orbis_ray.methods.parts.difficulty import generalised_cross_entropy
from orbis_ray.methods.parts.floor import FloorSettings, floor_defaults
from orbis_ray.methods.parts.refusals import smoothed_labels
from orbis_ray.settings import Positive, PositiveShare
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec

_TINY = 1e-4


class LcSettings(FloorSettings):
    """The `lc.*` settings."""

    q: Positive = 0.7
    """The exponent of the generalised cross-entropy."""
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """The share of its earlier value that a running mean keeps."""
    temperature: Positive = 1.0
    """T, the temperature of the biased network's softmax."""
    biased_lr: Positive = 0.1
    """The biased network's learning rate, as a multiple of the recipe's."""
    ramp: PositiveShare | None = 0.2
    """The share of the run over which Group MixUp sets in; null for none of it."""


def minority_partners(labels: torch.Tensor, is_minority: torch.Tensor) -> torch.Tensor:
    """[B] places in the batch: for each input a random one of its class, from the minority if the class has any."""
    merits = torch.rand(len(labels), len(labels), device=labels.device) + is_minority
    return merits.masked_fill(labels[:, None] != labels, -1).argmax(1)


class Lc(Method):
    """Training on logits that are corrected by a biased network's guesses at the bias."""

    name = "lc"
    Settings = LcSettings
    input_kinds = ("image", "vector")
    input_reason = "blends inputs"
    backbones = 2
    cost = 2.0

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        return floor_defaults(cls.name, dataset)

    @classmethod
    def refusal(cls, settings: LcSettings, spec: TrialSpec) -> str | None:
        return smoothed_labels(cls.name, spec)

    def __init__(self, context: Context, settings: LcSettings) -> None:
        super().__init__(context, settings)
        self.biased = context.classifier("biased")
        self.biased_optimizer = context.optimizer(self.biased, lr_scale=settings.biased_lr)
        classes = context.task.classes
        self.guesses = torch.zeros(len(context.data), classes, device=context.device)
        """Each input's running mean of the biased network's softmax; all 0 until it is first seen."""
        self.cells = torch.zeros(classes * classes, device=context.device)
        """The table M, flattened: M[y, a] is at position a·C + y."""

    def losses(self, batch: Batch) -> Terms:
        logits = self.biased(batch.inputs)
        biased_loss = generalised_cross_entropy(logits, batch.labels, self.settings.q).mean()
        self.biased_optimizer.descend(biased_loss, batch.step)
        guessed, columns = self._guess(logits.detach(), batch)
        if self.settings.floor:  # the guesses are surer than the shortcut is reliable
            doubt = 1 - logits.detach().softmax(1).gather(1, batch.labels[:, None])
            columns = columns.maximum(doubt.mean() / (self.context.task.classes - 1))
        inputs = batch.inputs
        if ramp := self.settings.ramp:
            r = 0.5 * np.exp(-5 * (1 - min(1, batch.step / (ramp * self.context.steps))) ** 2)
            share = float(self.context.rng("lc", batch.step).uniform(1 - 2 * r, 1 - r))
            partners = minority_partners(batch.labels, guessed != batch.labels)
            inputs, columns = (torch.lerp(each[partners], each, share) for each in (inputs, columns))
        corrected = self.network(inputs) + (columns + _TINY).log()
        return {"classification": self.example_losses(corrected, batch).mean(), "biased": biased_loss.detach()}

    def _guess(self, logits: torch.Tensor, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """[B] guessed biases â, and their [B, classes] columns of M."""
        ema, classes, seen = self.settings.ema, self.context.task.classes, self.guesses[batch.rows]
        now = (logits / self.settings.temperature).softmax(1)
        self.guesses[batch.rows] = running = torch.where(seen.any(1, keepdim=True), torch.lerp(now, seen, ema), now)
        guessed, confidences = running.argmax(1), running.gather(1, batch.labels[:, None])[:, 0]
        means = self.cells.scatter_reduce(0, guessed * classes + batch.labels, confidences, "mean", include_self=False)
        self.cells = torch.lerp(means, self.cells, ema)
        return guessed, F.normalize(self.cells.view(classes, classes)[guessed], p=1, dim=1)
