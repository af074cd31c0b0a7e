"""Spectral decoupling (Pezeshki et al. 2021), as in DomainBed.

Adds λ·mean(z²) over the host's logits z. A shortcut can then never drive the loss to 0, so the other features keep
receiving a gradient. It is meant to replace weight decay. It does not weaken a shortcut that predicts nearly every
label, and it slows the fitting of the few inputs that conflict with one.
"""

from __future__ import annotations

from pydantic import Field

from orbis_ray.settings import NonNegative, Settings
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.method import AddOn


class SpectralSettings(Settings):
    """The `spectral.*` settings."""

    lambda_: NonNegative = Field(0.1, alias="lambda")
    """λ, the weight of the penalty."""


class Spectral(AddOn):
    """An add-on that penalises the size of the host's logits."""

    name = "spectral"
    Settings = SpectralSettings
    order = 70
    handles_multi_label = True
    only_adds_loss = True
    cost = 0.0

    @classmethod
    def is_inert(cls, settings: SpectralSettings) -> bool:
        return settings.lambda_ == 0

    def losses(self, batch: Batch) -> Terms:
        return {"spectral": self.settings.lambda_ * self.host.outputs(batch)[1].square().mean()}
