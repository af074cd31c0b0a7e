import argparse
import collections
import pathlib

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from orbis_ray.errors import InputError, StageError
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.timm_backbone import timm_backbone
from orbis_ray.models.weights import WEIGHTS_FILE, WeightsFromFile
from orbis_ray.settings import Settings
from orbis_ray.store.hashing import content_digest


def network(blocks=2):
    layer = nn.Sequential(*(nn.Conv2d(4, 4, 1) for _ in range(blocks)))
    return nn.Sequential(
        collections.OrderedDict(stem=nn.Conv2d(3, 4, 1), norm=nn.BatchNorm2d(4), act=nn.ReLU(), layer=layer)
    )


class Small(Backbone):
    name = "small"

    def build(self, size):
        return network()


STATE, OTHER = network().state_dict(), network().state_dict()


def under(prefix, state=STATE):
    return {prefix + name: value for name, value in state.items()}


@pytest.fixture
def loaded(tmp_path):
    def load(checkpoint, prefix=None, backbone=None, size=8, save=torch.save):
        save(checkpoint, path := tmp_path / "weights.pt")
        stage = WeightsFromFile(
            backbone or Small(Settings()), size, str(path), content_digest(path.read_bytes()).hex(), prefix
        )
        output = stage.run(None, None)
        return safetensors.torch.load(output.files[WEIGHTS_FILE]), output.meta["taken"]

    return load


BESIDE = {
    "args": argparse.Namespace(lr=0.1, data=pathlib.Path("data")),
    "best": np.float64(0.9),
    "history": collections.defaultdict(list, loss=[np.zeros(3)]),
}


@pytest.mark.parametrize(
    ("checkpoint", "place"),
    [
        (STATE | {"fc.weight": torch.ones(2, 4)}, "at the top level"),
        ({"epoch": 3, "model_state_dict": STATE}, "under 'model_state_dict'"),
        ({"teacher": under("module.backbone."), **BESIDE}, "under 'teacher.module.backbone'"),
        ({"state_dict": under("net.", nn.Sequential(*network().children()).state_dict())}, "under 'state_dict.net'"),
        ({"model": STATE, "best": STATE}, "under 'best'"),
    ],
)
def test_the_backbone_is_found_under_any_wrapper(loaded, checkpoint, place):
    state, taken = loaded(checkpoint)
    assert taken == f"the small {place}"
    if "state_dict" in checkpoint:
        assert torch.equal(state["layer.1.weight"], checkpoint["state_dict"]["net.3.1.weight"])
    else:
        torch.testing.assert_close(state, dict(STATE), rtol=0, atol=0)


def test_two_copies_need_a_choice(loaded):
    both, save = under("student.") | under("teacher.", OTHER), safetensors.torch.save_file
    with pytest.raises(InputError, match=r"several: 'student', 'teacher'\. Choose one with encoder\.prefix"):
        loaded(both, save=save)
    assert torch.equal(loaded(both, "teacher", save=save)[0]["stem.weight"], OTHER["stem.weight"])
    assert torch.equal(loaded(STATE | {"ema": OTHER}, ".")[0]["stem.weight"], STATE["stem.weight"])
    with pytest.raises(InputError, match="Accepted: 'student', 'teacher'"):
        loaded(both, "ema", save=save)


@pytest.mark.parametrize(
    ("checkpoint", "cause"),
    [
        (network(3).state_dict(), "also has layer.2.bias, layer.2.weight"),
        (nn.Sequential(*network(3).children()).state_dict(), "also has layer.2.bias"),
        (network(1).state_dict(), "lacks layer.1.weight"),
        (STATE | {"stem.bias": torch.ones(5)}, r"stem.bias of shape \(5,\), where \(4,\)"),
        ({"encoder": {"w": torch.ones(1)}}, "its tensors are encoder.w"),
        (network(), "holds torch.nn.modules.*could run code"),
    ],
)
def test_another_architecture_and_pickled_objects_are_refused(loaded, checkpoint, cause):
    with pytest.raises(InputError, match=cause):
        loaded(checkpoint)


def test_a_file_that_changed_since_it_was_keyed_is_not_stored(tmp_path):
    torch.save(STATE, path := tmp_path / "last.pt")
    stage = WeightsFromFile(Small(Settings()), 8, str(path), content_digest(path.read_bytes()).hex())
    torch.save(OTHER, path)
    with pytest.raises(StageError, match="changed during the sweep"):
        stage.run(None, None)


@pytest.mark.parametrize(
    ("name", "mean"),
    [
        ("vit_base_patch16_siglip_224", 0.5),
        ("vit_base_patch16_clip_224.openai", 0.48145466),
        ("vit_small_patch16_224.augreg_in1k", 0.5),
        ("vit_small_patch16_224", 0.485),  # its published weights disagree
    ],
)
def test_a_file_expects_the_statistics_of_the_weights_that_its_model_names(name, mean):
    assert timm_backbone(name).usual_statistics()[0][0] == mean


@pytest.mark.parametrize(("size", "name"), [(32, "pos_embed"), (24, "1.pos_embed")])
def test_a_vision_transformer_loads_at_another_size(loaded, size, name):
    backbone = timm_backbone("test_vit")
    state = backbone.build(64).state_dict()
    state["pos_embed"] = torch.cat([torch.full((1, 1, 64), 7.0), torch.full((1, 16, 64), 2.0)], 1)
    found = loaded(state, backbone=backbone, size=size)[0][name]
    torch.testing.assert_close(found[0, :, 0], torch.tensor([7.0, 2, 2, 2, 2]))
