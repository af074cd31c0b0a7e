"""Gradient extrapolation, or GERNE (Asaad et al. 2025).

Each step draws two class-balanced batches: a biased one at P(b | y), and a less biased one at (1 − c)·P(b | y) + c/A,
for a class with A bias values. The loss is L₂ + β·(L₂ − L₁), which goes on past the second in the direction away from
the first. At c·(β + 1) = 1 it equals `reweight` in expectation; beyond that, common groups weigh less than nothing.

Departures: this follows VB-Mitigator's port and a summary of the paper. BatchNorm's statistics are not frozen.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np
from pydantic import Field

from orbis_ray.data.manifest import Labels
from orbis_ray.methods.parts.groups import groups_of
from orbis_ray.settings import PositiveShare, Settings
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method


class GerneSettings(Settings):
    """The `gerne.*` settings."""

    c: PositiveShare = 0.5
    """c, how far the second batch is from the training set towards balance."""
    beta: Annotated[float, Field(ge=-1)] = 1.0
    """β, how far the loss is extrapolated. Much above 1/c − 1, training diverges."""


def drawing_weights(labels: Labels, c: float) -> np.ndarray:
    """[N] weights under which classes are equally likely, and b has the probability (1 − c)·P(b | y) + c/A."""
    group, sizes = groups_of(labels)
    values_in_class = np.bincount(labels.label, 1 / sizes[group])
    return (1 - c) / np.bincount(labels.label)[labels.label] + c / (values_in_class[labels.label] * sizes[group])


class Gerne(Method):
    """Training on a loss that is extrapolated from a biased batch's past a less biased one's."""

    name = "gerne"
    Settings = GerneSettings
    needs_bias_labels = ("train",)
    cost = 2.0
    not_state = ("biased",)

    def __init__(self, context: Context, settings: GerneSettings) -> None:
        super().__init__(context, settings)
        weights = drawing_weights(context.data.labels, 0)
        self.biased = context.sampler("gerne/batches", self.training_rows(), context.spec.train.batch_size, weights)

    def sampling_weights(self) -> np.ndarray:
        return drawing_weights(self.context.data.labels, self.settings.c)

    def losses(self, batch: Batch) -> Terms:
        biased = self.context.batch(self.biased, batch.step, "gerne/augment")
        first = self.example_losses(self.network(biased.inputs), biased).mean()
        second = super().losses(batch)["classification"]
        return {"classification": second, "extrapolation": self.settings.beta * (second - first)}
