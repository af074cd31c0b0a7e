"""ResNet-18 for 32 px images: a 3 × 3 stem of stride 1 and no max-pooling, as the CIFAR-10S results use."""

from __future__ import annotations

from orbis_ray.lazy import nn
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.cost import Cost
from orbis_ray.models.shape import InputShape


class ResNet18Cifar(Backbone):
    """ResNet-18 with the stem for small images. It has no published weights."""

    name = "resnet18_cifar"

    def build(self, size: int) -> nn.Module:
        import timm

        network = timm.create_model("resnet18", num_classes=0, zero_init_last=False)
        network.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
        nn.init.kaiming_normal_(network.conv1.weight, mode="fan_out", nonlinearity="relu")
        network.maxpool = nn.Identity()
        return network

    def cost(self, shape: InputShape) -> Cost:
        return Cost(1.11e9, 11_168_832, 4.69e6).scaled((shape.size / 32) ** 2)
