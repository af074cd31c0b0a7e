"""Invariant Risk Minimization (Arjovsky et al. 2019), as in DomainBed, with each bias value as an environment.

With g_i = Σ_c p_c·z_c − z_y, the slope of the cross-entropy in a scale on the logits, an environment's penalty is the
product of the means of g over its even and its odd inputs. The loss is the mean over environments of CE + λ·penalty.

It does not remove a shortcut that is equally strong in every environment, as each colour of Colored MNIST is: the
biased model is then invariant too, and a large λ holds the network there.

Departures: λ is 1, since DomainBed's 100 stops learning under a strong shortcut. There is no penalty before
`irm.after`, where DomainBed has λ = 1: zero logits have no slope, so the penalty holds a fresh network back. An
environment with one input in the batch has no penalty, in place of NaN.
"""

from __future__ import annotations

from pydantic import Field

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.environments import Penalised, PenaltySettings
from orbis_ray.settings import NonNegative
from orbis_ray.training.batch import Batch


class IrmSettings(PenaltySettings):
    """The `irm.*` settings."""

    lambda_: NonNegative = Field(1.0, alias="lambda")
    """λ, the weight of the penalty."""


def scale_slopes(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """[B] values of g: how each input's cross-entropy changes as its logits are scaled up."""
    return (logits.softmax(1) * logits).sum(1) - logits.gather(1, labels[:, None])[:, 0]


def invariance_penalty(members: torch.Tensor, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The mean penalty of the environments whose [E, B] members are given."""
    slopes = scale_slopes(logits, labels)
    even = members * (members.cumsum(1) % 2)
    first, second = (half @ slopes / half.sum(1).clamp(min=1) for half in (even, members - even))
    return (first * second).mean()


class Irm(Penalised):
    """Training for logits whose scale is the best one in every environment."""

    name = "irm"
    Settings = IrmSettings
    early_weight = 0.0

    def penalty(self, members: torch.Tensor, risks: torch.Tensor, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        return invariance_penalty(members, logits, batch.labels)
