"""The built-in recipes preprocess as their papers do."""

import pytest

from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.images.decode import Geometry
from orbis_ray.execution.hardware import hardware_chooser
from orbis_ray.spec.resolve import Resolver
from tests import trees
from tests.readers import load


def resolved(**settings):
    return Resolver(hardware_chooser()).from_settings({"device": "cpu", "data.root": "/data", **settings})


@pytest.mark.parametrize(
    ("changes", "statistics"), [({}, "cifar"), ({"model": "resnet18"}, "cifar"), ({"model": "resnet50"}, "weights")]
)
def test_bar_keeps_the_statistics_of_its_published_network(changes, statistics):
    setup = resolved(dataset="bar", rho="1%", **changes)
    assert (setup.init, setup.spec.train.normalize) == ("pretrained", statistics)


def test_celeba_is_cut_square_and_scored_by_groups(tmp_path):
    assert resolved(dataset="celeba").data.settings.geometry == Geometry(224, "crop")
    assert load("celeba", trees.celeba(tmp_path, count=12)).headline == "unbiased"


@pytest.mark.parametrize("name", DATASETS.names())
def test_every_recipe_is_made_of_valid_settings(name):
    assert resolved(dataset=name, model="linear").data.dataset == name
