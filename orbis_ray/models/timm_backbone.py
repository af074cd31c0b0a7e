"""Any of timm's architectures as a backbone."""

from __future__ import annotations

import math
import re
from functools import cache
from importlib.metadata import version
from typing import Any

from orbis_ray.errors import InputError, StageError, suggestion
from orbis_ray.lazy import nn
from orbis_ray.models.backbone import BACKBONES, Backbone
from orbis_ray.models.cost import Cost, measured_cost, remembered
from orbis_ray.models.shape import InputShape
from orbis_ray.settings import Settings


class TimmBackbone(Backbone):
    """A timm model without its classifier."""

    weights: str
    """timm's full name for the model, with the tag of its published weights if it has any."""
    has_pretrained_weights = True

    def build(self, size: int) -> nn.Module:
        return _module(self.weights, size, pretrained=False)[0]

    def pretrained(self, size: int) -> tuple[nn.Module, Any]:
        try:
            module, config = _module(self.weights, size, pretrained=True)
        except Exception as error:  # the hub's client has many error types
            raise StageError(f"cannot get the pretrained weights of '{self.weights}': {error}") from error
        return module, (config["mean"], config["std"])

    def pretrained_identity(self) -> str:
        return self.weights

    def usual_statistics(self) -> Any:
        import timm

        # A tagged name matches one set of published weights, and an architecture matches all of its own.
        configs: Any = map(timm.get_pretrained_cfg, timm.list_pretrained(self.name))
        published = {(tuple(config.mean), tuple(config.std)) for config in configs}
        return published.pop() if len(published) == 1 else super().usual_statistics()

    def cost(self, shape: InputShape) -> Cost:
        return _cost(self.weights, shape.size)


def timm_backbone(name: str) -> TimmBackbone:
    """The backbone for an architecture, such as `convnext_tiny`, or for tagged weights, such as `resnet18.a1_in1k`."""
    backbone = TimmBackbone(Settings())
    backbone.name = name
    backbone.weights, backbone.has_pretrained_weights = remembered([version("timm"), name], lambda: _look_up(name))
    return backbone


def _look_up(name: str) -> tuple[str, bool]:
    import timm

    architectures, tagged = timm.list_models(), timm.list_models(include_tags=True)
    if name not in architectures and name not in tagged:
        raise InputError(
            f"there is no model '{name}'. {suggestion(name, {*BACKBONES.names(), *architectures, *tagged})} "
            f"Accepted: {', '.join(BACKBONES.names())}, a timm name, or hf:NAME."
        )
    if not (config := timm.get_pretrained_cfg(name)):
        return name, False
    return (f"{name}.{config.tag}" if config.tag and "." not in name else name), bool(config.has_weights)


def _module(name: str, size: int, pretrained: bool) -> tuple[nn.Module, dict[str, Any]]:
    """The model for images of this side, and timm's description of its weights."""
    model = _create(name, size, pretrained)
    stem = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    cuts_patches = stem and stem.kernel_size == stem.stride and stem.padding == (0, 0)
    if not stem or not cuts_patches or size % stem.stride[0] == 0:
        return model, model.pretrained_cfg
    # Whole patches would leave the last rows and columns unseen, so the image is enlarged to the next whole number.
    side = stem.stride[0] * math.ceil(size / stem.stride[0])
    return nn.Sequential(nn.Upsample(side, mode="bilinear"), _create(name, side, pretrained)), model.pretrained_cfg


def _create(name: str, size: int, pretrained: bool) -> Any:
    import timm

    options: dict[str, Any] = {}
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = size
    if re.match(r"resnet\d", name):
        options["zero_init_last"] = False  # as torchvision initialises them, which the published results use
    return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)


@cache
def _cost(name: str, size: int) -> Cost:
    def measure() -> Cost:
        try:
            return measured_cost(lambda: _module(name, size, pretrained=False)[0], InputShape.of(size).zeros(2))
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"timm's {name} cannot take images of {size} px: {error}") from None

    return Cost(*remembered([version("timm"), name, size], measure))
