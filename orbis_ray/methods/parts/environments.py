"""What IRM and V-REx share: each bias value is an environment, and a penalty across them sets in after a while."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.groups import domains_of
from orbis_ray.settings import Settings, Share
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method


class PenaltySettings(Settings):
    """The settings that `irm` and `vrex` share."""

    after: Share = 0.1
    """The share of the run that passes before λ applies. The optimiser's moments are then forgotten."""


def memberships(context: Context, batch: Batch, least: int = 1) -> torch.Tensor:
    """float [E, B]: 1 where an input is in an environment, for the environments with `least` inputs in the batch."""
    bias = domains_of(batch)
    values, counts = np.unique(context.on_host(bias), return_counts=True)
    return (context.tensor(values[counts >= least])[:, None] == bias).float()


class Penalised(Method):
    """Minimises the mean over the batch's environments of their mean loss, plus λ times `penalty`."""

    needs_bias_labels = ("train",)
    early_weight: ClassVar[float] = 1.0
    """The penalty's weight until λ applies."""

    def penalty(self, members: torch.Tensor, risks: torch.Tensor, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        """The scalar penalty, from the [E, B] members and [E] mean losses of the environments that the batch has."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> Terms:
        switch = round(self.settings.after * self.context.steps)
        if batch.step == switch:  # the gradient is about to jump, and Adam's moments would blow the step up
            self.optimizer.reset()
        logits, members = self.outputs(batch)[1], memberships(self.context, batch)
        risks = members @ self.example_losses(logits, batch) / members.sum(1)
        weight = self.settings.lambda_ if batch.step >= switch else self.early_weight
        return {"classification": risks.mean(), "penalty": weight * self.penalty(members, risks, logits, batch)}
