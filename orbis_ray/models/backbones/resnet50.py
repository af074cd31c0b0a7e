"""ResNet-50 (He et al. 2016) with the ImageNet stem, from timm."""

from orbis_ray.models.cost import Cost
from orbis_ray.models.shape import InputShape
from orbis_ray.models.timm_backbone import TimmBackbone


class ResNet50(TimmBackbone):
    """ResNet-50 with torchvision's ImageNet weights, on which the published recipes were tuned."""

    name = "resnet50"
    weights = "resnet50.tv_in1k"

    def cost(self, shape: InputShape) -> Cost:
        return Cost(8.17e9, 23_508_032, 86.0e6).scaled((shape.size / 224) ** 2)
