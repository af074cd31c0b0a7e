"""Deep CORAL (Sun and Saenko 2016) and MMD (Li et al. 2018), as in DomainBed: features alike under every bias value.

The loss is CE + γ × the mean, over pairs of bias values, of a distance between their features. CORAL's is the mean
squared difference of their means plus that of their covariances. MMD's uses the kernel Σ_k exp(−k‖u − v‖²).

Where the bias nearly equals the class, aligning bias values also erases the classes, so it does not suit a strong
shortcut. Departure: a bias value with one input in the batch is left out, in place of NaN.
"""

from __future__ import annotations

from typing import Literal

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.environments import memberships
from orbis_ray.methods.parts.refusals import frozen_backbone
from orbis_ray.settings import NonNegative, Settings
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec

_BANDWIDTHS = (1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3)


class CoralSettings(Settings):
    """The `coral.*` settings."""

    gamma: NonNegative = 1.0
    """γ, the weight of the distance."""
    distance: Literal["moments", "mmd"] = "moments"
    """CORAL's means and covariances, or the maximum mean discrepancy."""


def mean_distance(features: torch.Tensor, members: torch.Tensor, distance: str) -> torch.Tensor:
    """The mean distance between the sets whose [E, B] members are given, two or more each; 0 if there is no pair."""
    if (sets := len(members)) < 2:
        return features.new_zeros(())
    sizes = members.sum(1, keepdim=True)
    shares = members / sizes
    # Each distance is ‖a_e − a_f‖² for some vector a_e, so all pairs follow from the [E, E] products of those.
    if distance == "mmd":
        squares = features.square().sum(1)
        squared = (squares[:, None] + squares - 2 * features @ features.T).clamp(min=0)
        products = shares @ torch.stack([torch.exp(-k * squared) for k in _BANDWIDTHS]).sum(0) @ shares.T
    else:
        means, width = shares @ features, features.shape[1]
        centred, unbiased = features - members.T @ means, members / (sizes - 1)
        products = means @ means.T / width + unbiased @ (centred @ centred.T).square() @ unbiased.T / width**2
    return 2 * (sets * products.trace() - products.sum()) / (sets * (sets - 1))


class Coral(Method):
    """Plain training with a penalty on the distance between the features of different bias values."""

    name = "coral"
    Settings = CoralSettings
    needs_bias_labels = ("train",)
    handles_multi_label = True

    @classmethod
    def refusal(cls, settings: CoralSettings, spec: TrialSpec) -> str | None:
        return frozen_backbone(cls.name, spec)

    def losses(self, batch: Batch) -> Terms:
        members = memberships(self.context, batch, least=2)
        distance = mean_distance(self.outputs(batch)[0], members, self.settings.distance)
        return super().losses(batch) | {"alignment": self.settings.gamma * distance}
