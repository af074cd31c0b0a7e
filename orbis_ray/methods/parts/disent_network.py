"""Disent's network. This imports torch, so a method imports it inside its functions."""

import torch
from torch import Tensor, nn


class TwoEncoders(nn.Module):
    """Disent's evaluated network: its head reads the intrinsic features, then the bias features."""

    def __init__(self, backbone: nn.Module, bias_backbone: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.bias_backbone = bias_backbone
        self.head = head

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(torch.cat([self.backbone(inputs), self.bias_backbone(inputs)], 1))
