"""A layer that EnD and HEX put before the head. This imports torch, so a method imports it inside its functions."""

import torch.nn.functional as F
from torch import Tensor, nn


class UnitLength(nn.Module):
    """Scales each feature vector to length 1."""

    def forward(self, features: Tensor) -> Tensor:
        return F.normalize(features, dim=1)
