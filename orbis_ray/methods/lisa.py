"""LISA, or selective mixup (Yao et al. 2022).

With probability p a batch blends each input with one of its class and another bias value, and otherwise with one of its
bias value and another class. Each pair's share is drawn from Beta(α, α), and the labels are blended alike.

Departure: both inputs are drawn by group from the whole training set. SubpopBench pairs within a plain batch, which
under a strong bias has no such pair and stays unmixed.
"""

from __future__ import annotations

import numpy as np

from orbis_ray.methods.parts.balancing import BalanceSettings, balancing_weights
from orbis_ray.methods.parts.partners import Partners
from orbis_ray.settings import Positive, Settings, Share
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method


class LisaSettings(Settings):
    """The `lisa.*` settings."""

    alpha: Positive = 2.0
    """α, of the Beta distribution of the shares."""
    same_class: Share = 0.5
    """p, the share of the batches that blend within classes."""


class Lisa(Method):
    """Training on blends of two inputs that share their class or their bias value, but not both."""

    name = "lisa"
    Settings = LisaSettings
    input_kinds = ("image", "vector")
    input_reason = "blends inputs"
    needs_bias_labels = ("train",)
    not_state = ("partners",)

    def __init__(self, context: Context, settings: LisaSettings) -> None:
        super().__init__(context, settings)
        self.partners = Partners(context.data.labels)

    def sampling_weights(self) -> np.ndarray:
        return balancing_weights(self.context.data.labels, BalanceSettings())

    def losses(self, batch: Batch) -> Terms:
        context, settings, rng = self.context, self.settings, self.context.rng("lisa", batch.step)
        shared = "class" if rng.random() < settings.same_class else "bias"
        rows = self.partners.draw(context.on_host(batch.rows), shared, rng)[:, 0]
        shares = context.tensor(rng.beta(settings.alpha, settings.alpha, len(rows)).astype(np.float32))
        mixed = batch.mixed_with(context.batch_of(rows, batch.step, "lisa/augment"), shares)
        return {"classification": self.example_losses(self.forward(mixed.inputs)[1], mixed).mean()}
