"""ResNet-18 (He et al. 2016) with the ImageNet stem, from timm."""

from orbis_ray.models.backbone import RESNET18_AT_224
from orbis_ray.models.cost import Cost
from orbis_ray.models.shape import InputShape
from orbis_ray.models.timm_backbone import TimmBackbone


class ResNet18(TimmBackbone):
    """ResNet-18 with torchvision's ImageNet weights, on which the published recipes were tuned."""

    name = "resnet18"
    weights = "resnet18.tv_in1k"

    def cost(self, shape: InputShape) -> Cost:
        return RESNET18_AT_224.scaled((shape.size / 224) ** 2)
