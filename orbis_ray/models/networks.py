"""The modules that every method is made of. They give float32 at any precision."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from orbis_ray.models.shape import InputShape

Statistics = tuple[Sequence[float], Sequence[float]]
"""The mean and the standard deviation of each channel of images, or of each column of vectors."""


class FeatureExtractor(nn.Module):
    """Standardises a batch of images in [0, 1] or of vectors, and runs a backbone on it or on tokens: [B, width]."""

    mean: Tensor
    std: Tensor

    def __init__(self, body: nn.Module, shape: InputShape | int, statistics: Statistics | None, precision: str) -> None:
        super().__init__()
        shape = InputShape.of(shape)
        self.body = body
        self._standardises = statistics is not None and shape.kind != "text"
        self._has_gaps = shape.kind == "vector"
        self._bfloat16 = precision == "bf16"
        self._convolves = shape.kind == "image" and any(isinstance(module, nn.Conv2d) for module in body.modules())
        self._frozen: list[nn.Module] = []
        layout = (shape.size,) if shape.kind == "vector" else (3, 1, 1)
        for name, values in zip(("mean", "std"), statistics or ([0] * layout[0], [1] * layout[0]), strict=True):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(layout))
        with torch.no_grad():
            self.width: int = body.eval()(shape.zeros()).shape[1]
        if self._convolves:
            body.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.train()

    def freeze(self, share: float) -> None:
        """Fix the first `share` of the layers, BatchNorm statistics included."""
        layers = [module for module in self.body.modules() if list(module.parameters(recurse=False))]
        self._frozen = list(self.body.modules()) if share == 1 else layers[: int(share * len(layers))]
        for layer in self._frozen:
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._frozen:
            layer.training = False
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        if self._convolves:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        if self._standardises:
            inputs = (inputs - self.mean) / self.std
        if self._has_gaps:
            inputs = inputs.nan_to_num()  # once standardised, a missing value is the training mean
        if not self._bfloat16:
            return self.body(inputs)
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return self.body(inputs).float()


class Classifier(nn.Module):
    """A backbone and a head: a batch of inputs to logits."""

    def __init__(self, backbone: FeatureExtractor, head: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.backbone(inputs))


def classification_head(kind: str, width: int, outputs: int) -> nn.Module:
    """The head that `train.head` names."""
    if kind == "linear":
        return nn.Linear(width, outputs)
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Dropout(0.5), nn.Linear(width, outputs))


def projection_head(width: int, outputs: int = 128) -> nn.Module:
    """The head h of a contrastive loss."""
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, outputs))
