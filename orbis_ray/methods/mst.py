"""Multi-stage data-selective retraining, the first half of FG-CCDB (Zhao et al. 2026).

A plain model trains on a random share γ of the training set. Each further round trains another on the share β of each
class that the one before was most confident of. The last model's prediction is the inferred bias label.

Departures: this follows a summary of the paper, which leaves the length of a round open. Each round starts from fresh
weights, confidence is p_y, and the first share is drawn class by class.
"""

from __future__ import annotations

import numpy as np

from orbis_ray.methods.parts.finding import LabelSettings
from orbis_ray.methods.parts.rounds import RoundsFinder, most_confident
from orbis_ray.settings import Count, PositiveShare
from orbis_ray.training.context import Context


class MstSettings(LabelSettings):
    """The `mst.*` settings."""

    first_share: PositiveShare = 0.1
    """γ, the share of the training set that the first model sees."""
    share: PositiveShare = 0.5
    """β, the share of each class that each further model sees."""
    rounds: Count = 4
    """The models, the first included."""
    steps: Count | None = None
    """The updates of each model: by default 1,000, or the recipe's if those are fewer."""


class Mst(RoundsFinder):
    """A finder that flags the errors of a model trained in rounds on each class's easiest inputs."""

    name = "mst"
    Settings = MstSettings
    usual_steps = 1000

    def __init__(self, context: Context, settings: MstSettings) -> None:
        super().__init__(context, settings)
        labels = context.data.labels.label
        self.rows = np.flatnonzero(most_confident(context.rng("mst").random(len(labels)), labels, settings.first_share))

    def kept(self, confidences: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return most_confident(confidences, labels, self.settings.share)
