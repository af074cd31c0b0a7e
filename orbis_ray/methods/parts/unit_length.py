"""A layer that EnD and HEX put before the head. This imports torch, so a method imports it inside its functions."""

import torch.nn.functional as F
from torch import Tensor, nn

from orbis_ray.models.networks import Classifier


class UnitLength(nn.Module):
    """Scales each feature vector to length 1."""

    def forward(self, features: Tensor) -> Tensor:
        return F.normalize(features, dim=1)


def on_unit_features(network: Classifier) -> Classifier:
    """The classifier, changed so that its head reads features of length 1."""
    network.head = nn.Sequential(UnitLength(), network.head)
    return network
