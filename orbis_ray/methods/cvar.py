"""Conditional value at risk, or CVaR DRO (Levy et al. 2020).

Each step minimises the mean of the largest share α of the batch's losses: the first ⌊αB⌋ weigh 1/(αB) each, and the
next takes what is left of 1. It needs no bias labels, and so cannot tell a conflicting input from any other hard one.
Once the conflicting inputs are memorised it is plain training, so it does little against a strong shortcut.
"""

from __future__ import annotations

from orbis_ray.lazy import torch
from orbis_ray.settings import PositiveShare, Settings
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.method import Method


class CvarSettings(Settings):
    """The `cvar.*` settings."""

    alpha: PositiveShare = 0.1
    """α, the share of the batch that counts."""


def value_at_risk(losses: torch.Tensor, alpha: float) -> torch.Tensor:
    """The mean of the largest share `alpha` of [B] losses."""
    counted = alpha * len(losses)
    weights = (counted - torch.arange(len(losses), device=losses.device)).clamp(0, 1) / counted
    return losses.sort(descending=True, stable=True).values @ weights


class Cvar(Method):
    """Training on the largest losses of each batch."""

    name = "cvar"
    Settings = CvarSettings
    handles_multi_label = True
    allows_mixing = True

    def losses(self, batch: Batch) -> Terms:
        return {
            "classification": value_at_risk(self.example_losses(self.outputs(batch)[1], batch), self.settings.alpha)
        }
