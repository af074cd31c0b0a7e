"""Variance risk extrapolation (Krueger et al. 2021), as in DomainBed, with each bias value as an environment.

The loss is mean_e CE_e + λ·Var_e CE_e, over the environments that the batch has.

It does not remove a shortcut that is equally strong in every environment, as each colour of Colored MNIST is: the
biased model then has the same risk in all of them.
"""

from __future__ import annotations

from pydantic import Field

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.environments import Penalised, PenaltySettings
from orbis_ray.settings import NonNegative
from orbis_ray.training.batch import Batch


class VrexSettings(PenaltySettings):
    """The `vrex.*` settings."""

    lambda_: NonNegative = Field(10.0, alias="lambda")
    """λ, the weight of the variance."""


class Vrex(Penalised):
    """Training for a loss that is the same in every environment."""

    name = "vrex"
    Settings = VrexSettings
    handles_multi_label = True

    def penalty(self, members: torch.Tensor, risks: torch.Tensor, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        return risks.var(correction=0)
