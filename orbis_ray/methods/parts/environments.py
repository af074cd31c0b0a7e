"""What IRM and V-REx share: each bias value is an environment, and a penalty across them sets in after a while."""

from __future__ import annotations

from typing import ClassVar

from orbis_ray.lazy import F, torch
from orbis_ray.methods.parts.groups import domains_of
from orbis_ray.settings import Settings, Share
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.method import Method


class PenaltySettings(Settings):
    """The settings that `irm` and `vrex` share."""

    after: Share = 0.1
    """The share of the run that passes before λ applies. The optimiser's moments are then forgotten."""


def memberships(batch: Batch, environments: int) -> torch.Tensor:
    """float [environments, B]: 1 where the input is in that environment."""
    return F.one_hot(domains_of(batch), environments).T.float()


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
        logits, members = self.outputs(batch)[1], memberships(batch, self.context.task.bias_values)
        members = members[members.any(1)]
        risks = members @ self.example_losses(logits, batch) / members.sum(1)
        weight = self.settings.lambda_ if batch.step >= switch else self.early_weight
        return {"classification": risks.mean(), "penalty": weight * self.penalty(members, risks, logits, batch)}
