"""A committee of biased networks, after the voters of BiasEnsemble (Lee et al. 2023).

M networks train briefly on the generalised cross-entropy (1 − p_y^q)/q, which favours easy inputs. Then M fresh ones
train only on the inputs whose true class the first gave a mean probability above `threshold`. Those are nearly all
aligned, so the second networks know nothing but the shortcut. Their mean prediction is the inferred bias label.

Departures: BiasEnsemble counts votes, and trains LfF's biased network on the result. Here each class keeps at least
its most confident half, so that none is lost where the networks are unsure.
"""

from __future__ import annotations

import numpy as np

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.difficulty import generalised_cross_entropy
from orbis_ray.methods.parts.finding import LabelSettings
from orbis_ray.methods.parts.rounds import RoundsFinder, most_confident
from orbis_ray.settings import Count, Positive, Share
from orbis_ray.training.context import Context

_LEAST_KEPT = 0.5


class CommitteeSettings(LabelSettings):
    """The `committee.*` settings."""

    members: Count = 3
    """M, the networks of each round."""
    rounds: Count = 2
    """How many times the networks start afresh."""
    steps: Count | None = None
    """The updates of each network: by default 400, or the recipe's if those are fewer."""
    q: Positive = 0.7
    """The exponent of the generalised cross-entropy."""
    threshold: Share = 0.9
    """The mean probability of its true class above which an input goes on to the next round."""


class Committee(RoundsFinder):
    """A finder that flags the errors of networks that have seen only easy inputs."""

    name = "committee"
    Settings = CommitteeSettings
    usual_steps = 400
    cost = 3.0

    def __init__(self, context: Context, settings: CommitteeSettings) -> None:
        super().__init__(context, settings, settings.members)

    def kept(self, confidences: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (confidences > self.settings.threshold) | most_confident(confidences, labels, _LEAST_KEPT)

    def round_losses(self, logits: torch.Tensor, labels: torch.Tensor, number: int) -> torch.Tensor:
        if number:  # from a fresh start, the generalised cross-entropy can leave a whole class unlearnt
            return super().round_losses(logits, labels, number)
        return generalised_cross_entropy(logits, labels, self.settings.q)
