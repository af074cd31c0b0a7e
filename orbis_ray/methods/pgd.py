"""Per-sample Gradient-based Debiasing (Ahn et al. 2023), after sumyeongahn/PGD.

A first model trains on the generalised cross-entropy. Each input's score is the length of its cross-entropy's gradient
on that model's last weights, ‖p − onehot(y)‖·‖features‖. The evaluated model starts as a copy of the first, and trains
on batches drawn in proportion to the scores.

Departures: the norm is L2, where the code's default order is 0.7. Both stages use `train.augment`; the authors' second
adds colour jitter and rotation. On a user's own data, the scores have the floor of `parts/floor.py`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from orbis_ray.lazy import F, torch
from orbis_ray.methods.parts.difficulty import generalised_cross_entropy
from orbis_ray.methods.parts.floor import FloorSettings, floor_defaults, floored
from orbis_ray.methods.parts.last_layer import split_last_layer
from orbis_ray.settings import Positive, PositiveShare, Settings
from orbis_ray.training.batch import Batch
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec

_LEAST_SCORE = 1e-8


class FirstSettings(Settings):
    """The `pgd.*` settings that the first stage depends on."""

    q: Positive = 0.7
    """The exponent of the generalised cross-entropy."""


class PgdSettings(FirstSettings, FloorSettings):
    """The `pgd.*` settings."""

    first_share: PositiveShare = 1.0
    """How long the first model trains, as a share of `train.epochs` or `train.steps`."""


def gradient_lengths(features: torch.Tensor, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """[N] lengths of each input's gradient for the weights of the last layer."""
    residuals = logits.softmax(1) - F.one_hot(labels, logits.shape[1])
    return (residuals.norm(dim=1) * features.norm(dim=1)).clamp(min=_LEAST_SCORE)


class Amplified(Method):
    """The first stage: training on the generalised cross-entropy."""

    name = "pgd's first stage"
    Settings = FirstSettings

    def label_losses(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        return generalised_cross_entropy(logits, batch.labels, self.settings.q)


class Pgd(Method):
    """The second stage: the first model trains on, drawing most often the inputs that it fits worst."""

    name = "pgd"
    Settings = PgdSettings
    allows_mixing = True

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        return floor_defaults(cls.name, dataset)

    @classmethod
    def earlier(cls, settings: PgdSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        share, train = settings.first_share, spec.train
        length = {
            "steps": train.steps and max(1, round(share * train.steps)),
            "epochs": train.epochs and share * train.epochs,
        }
        return {"first": spec.with_method(Amplified, FirstSettings(q=settings.q)).with_train(**length)}

    def __init__(self, context: Context, settings: PgdSettings) -> None:
        super().__init__(context, settings)
        context.earlier_network("first", self.network).train()

    def sampling_weights(self) -> np.ndarray:
        context, (body, last) = self.context, split_last_layer(self.network)
        with self.evaluation_mode(), torch.no_grad():
            features = context.predict(body, context.data.inputs)
            scores = gradient_lengths(features, last(features), context.tensor(context.data.labels.label))
        if self.settings.floor:
            scores = floored(scores, context.task.classes)
        return scores.cpu().numpy()
