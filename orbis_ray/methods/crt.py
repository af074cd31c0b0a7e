"""Classifier re-training (Kang et al. 2020), as in SubpopBench.

Take `vanilla` at its last step, freeze all but its last layer, and train that layer on the training set with the groups
balanced. It can only use what the first stage's features hold, so it does little where a strong shortcut has crowded
the rest out.

Departures: each seed refits its own first stage, where the reference always loads seed 0's. Features are unaugmented,
and the refit is taken at its last step.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from orbis_ray.methods.parts.balancing import BalanceSettings, balancing_weights
from orbis_ray.methods.parts.last_layer import split_last_layer
from orbis_ray.methods.vanilla import Vanilla
from orbis_ray.settings import Count, Positive
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec


class CrtSettings(BalanceSettings):
    """The `crt.*` settings."""

    steps: Count = 500
    """The updates of the last layer, with the recipe's optimiser and batch size."""
    lr: Positive | None = None
    """The last layer's constant learning rate; by default `train.lr`."""


class Crt(Method):
    """A plain model whose last layer is trained again on balanced groups."""

    name = "crt"
    Settings = CrtSettings
    needs_bias_labels = ("train",)
    trains = False

    @classmethod
    def earlier(cls, settings: CrtSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        return {"first": replace(spec.with_method(Vanilla), addons=spec.addons)}

    def finish(self) -> None:
        from orbis_ray.training.optimizer import recipe_optimizer

        context, settings, train = self.context, self.settings, self.context.spec.train
        body, last = split_last_layer(context.earlier_network("first", self.network))
        features, labels = context.predict(body, context.data.inputs), context.tensor(context.data.labels.label)
        weights, draws = balancing_weights(context.data.labels, settings), settings.by == "sampling"
        sampler = context.sampler("crt/batches", self.training_rows(), train.batch_size, weights if draws else None)
        scales = context.tensor(np.ones_like(weights) if draws else weights)
        optimizer = recipe_optimizer(train, lambda step: settings.lr or train.lr, ())
        optimizer.add(last)
        for step in range(settings.steps):
            rows = context.tensor(sampler(step))
            optimizer.descend((scales[rows] * context.task.loss(last(features[rows]), labels[rows])).mean(), step)
