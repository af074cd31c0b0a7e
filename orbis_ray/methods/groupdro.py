"""Group distributionally robust optimisation (Sagawa et al. 2020), as in kohpangwei/group_DRO.

Batches are drawn with replacement, evenly over the groups that have training images. With L_g a group's mean loss in
the batch (0 if it is absent), each step sets q_g ∝ q_g·exp(η·(sg L_g + K/√n_g)) and then minimises Σ_g q_g·L_g.
Rows of unknown bias are in no group, so are not trained on.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.groups import groups_of
from orbis_ray.settings import NonNegative, Settings
from orbis_ray.training.method import Batch, Method, Terms

if TYPE_CHECKING:
    from orbis_ray.training.context import Context


class GroupDroSettings(Settings):
    """The `groupdro.*` settings."""

    eta: NonNegative = 0.01
    """η, how fast weight moves to the groups with the highest loss. At 0 this is training on balanced batches."""
    adjustment: NonNegative = 0.0
    """K, which favours small groups, as they are the first to be overfitted."""


def group_means(losses: torch.Tensor, group: torch.Tensor, groups: int) -> torch.Tensor:
    """[groups] mean losses, with 0 for a group that is absent."""
    return losses.new_zeros(groups).scatter_reduce(0, group, losses, "mean", include_self=False)


class GroupDro(Method):
    """Training on the groups' losses, under weights that move towards the worst of them."""

    name = "groupdro"
    Settings = GroupDroSettings
    needs_bias_labels = ("train",)
    not_state = ("group",)

    def __init__(self, context: Context, settings: GroupDroSettings) -> None:
        super().__init__(context, settings)
        group, sizes = groups_of(context.data.labels)
        self.group = context.tensor(group)
        self.adjustments = context.tensor((settings.adjustment / np.sqrt(sizes)).astype(np.float32))
        self.log_weights = torch.zeros_like(self.adjustments)
        """ln q. A weight that underflowed could never recover."""

    def sampling_weights(self) -> np.ndarray:
        group, sizes = groups_of(self.context.data.labels)
        return 1 / sizes[group]

    def losses(self, batch: Batch) -> Terms:
        losses = self.example_losses(self.outputs(batch)[1], batch)
        by_group = group_means(losses, self.group[batch.rows], len(self.log_weights))
        ascent = self.settings.eta * (by_group.detach() + self.adjustments)
        self.log_weights = (self.log_weights + ascent).log_softmax(0)
        return {"classification": self.log_weights.exp() @ by_group}

    def notes(self) -> dict[str, Any]:
        """The last q, by class and then bias value."""
        return {"groupdro_weights": self.log_weights.softmax(0).tolist()}
