"""ReBias's biased networks. This imports torch, so a method imports it inside its functions."""

from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn


def pointwise_network(widths: Sequence[int]) -> nn.Module:
    """1 × 1 convolutions and average pooling: it sees which colours an image has, and nothing of where."""
    layers = [layer for pair in pairwise((3, *widths)) for layer in (*_convolution(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def bagnet18() -> nn.Module:
    """ResNet-18's layout with all but two kernels cut to 1 × 1, so that a feature sees a patch of 5 × 5 pixels."""
    layers: list[nn.Module] = [nn.Conv2d(3, 64, 1, bias=False), *_convolution(64, 64, 3), nn.ReLU(inplace=True)]
    for inputs, outputs, kernel, stride in ((64, 64, 3, 2), (64, 128, 1, 2), (128, 256, 1, 2), (256, 512, 1, 1)):
        layers += [_BagBlock(inputs, outputs, kernel, stride), _BagBlock(outputs, outputs, 1, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class _BagBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_convolution(inputs, outputs, kernel, stride), nn.ReLU(inplace=True), *_convolution(outputs, outputs)
        )
        keeps_shape = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if keeps_shape else nn.Sequential(*_convolution(inputs, outputs, 1, stride))

    def forward(self, maps: Tensor) -> Tensor:
        branch = self.branch(maps)
        return F.relu(branch + self.shortcut(maps)[..., : branch.shape[2], : branch.shape[3]])


def _convolution(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, bias=False), nn.BatchNorm2d(outputs)]
