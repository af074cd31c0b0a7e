import subprocess
import sys

import pytest
import torch

from orbis_ray.errors import InputError
from orbis_ray.models.backbone import BACKBONES
from orbis_ray.models.cost import measured_cost
from orbis_ray.models.shape import InputShape
from orbis_ray.models.timm_backbone import timm_backbone
from orbis_ray.models.weights import PretrainedWeights
from tests.sweeps import ROOT


def built_in(name):
    return BACKBONES[name](BACKBONES[name].Settings())


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        *[(name, InputShape("image", 96)) for name in ("resnet18", "resnet50", "resnet18_cifar", "cnn", "mlp")],
        ("mlp", InputShape("vector", 30)),
    ],
)
def test_the_stated_cost_is_what_torch_counts(name, shape):
    counted = measured_cost(lambda: built_in(name).build_for(shape), shape.zeros(8))
    stated = built_in(name).cost(shape)
    assert stated.parameters == counted.parameters
    assert stated == pytest.approx(counted, rel=0.02)


def test_a_model_that_reads_its_values_is_counted_too():
    class Reading(torch.nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs) * inputs.max().item()

    assert measured_cost(lambda: Reading(5, 3), torch.ones(2, 5))[:2] == (2 * 5 * 3, 5 * 3 + 3)


def test_a_timm_model_has_its_own_cost_and_a_rerun_imports_neither_timm_nor_torch():
    cost = timm_backbone("vit_large_patch16_224").cost(InputShape("image", 224))
    tokens, width = 197, 1024
    # Attention's own products are 3% of this, and the oldest torch that we accept does not count them.
    assert cost.flops == pytest.approx(2 * 24 * tokens * (12 * width**2 + 2 * tokens * width), rel=0.04)
    assert cost.parameters == pytest.approx(24 * 12 * width**2, rel=0.01)
    again = (
        "import sys; from orbis_ray.models.timm_backbone import timm_backbone;"
        "assert timm_backbone('vit_large_patch16_224').is_large(224) and not {'timm', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", again], check=True, cwd=ROOT)


def test_the_tag_of_the_weights_is_in_their_key():
    backbones = [built_in("resnet18"), built_in("resnet50"), timm_backbone("vit_small_patch14_dinov2")]
    tags = [PretrainedWeights(backbone, 224).inputs()["weights"] for backbone in backbones]
    assert tags == ["resnet18.tv_in1k", "resnet50.tv_in1k", "vit_small_patch14_dinov2.lvd142m"]


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(InputError, match=r"Did you mean 'resnet34\.tv_in1k'"):
        timm_backbone("resnet34.tv_in1")


def test_every_pixel_reaches_a_vision_transformer():
    images = torch.rand(1, 3, 40, 40, requires_grad=True)
    timm_backbone("test_vit").build(40)(images)[0, 0].backward()
    assert (images.grad.abs().sum(1) > 0).all()
