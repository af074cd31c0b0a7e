"""What `init` does about shortcuts, biases and mirror images."""

import numpy as np
import pandas as pd
import pytest
import torch

from orbis_ray.cli.parts.starter import starter_file
from orbis_ray.data.images.augment import augment
from orbis_ray.data.images.views import ViewSettings
from orbis_ray.training.settings import TrainSettings
from tests import trees
from tests.sweeps import document, sweep_of


def test_it_adds_a_row_without_shortcuts_and_offers_a_bias_that_is_not_yet_named(tmp_path):
    random = np.random.default_rng(0)
    columns = {name: random.choice(["a", "b"], 200) for name in ("website", "Site_ID", "patientSex", "label")}
    pd.DataFrame(columns).assign(age=random.integers(18, 80, 200)).to_csv(path := tmp_path / "t.csv", index=False)
    text = starter_file(str(path), None, str(tmp_path))
    assert "'patientSex' may be a bias. So may 'Site_ID'. To score" in text
    assert document(text)["variants"]["no-shortcut"] == {"method": "vanilla", "without_cues": "auto"}
    assert "may be a bias" not in starter_file(str(path), None, str(tmp_path), ["data.bias_column=patientSex"])


def test_it_mirrors_images_only_if_it_is_told_to(tmp_path):
    table = str(trees.table(tmp_path / "photos"))
    for told, mirrors in (([], False), (["train.mirror=true"], True)):
        base = document(starter_file(table, None, "/elsewhere", ["model=cnn", *told]))["base"]
        spec = sweep_of({"base": base | {"method": "groupdro+committee"}}).cells[0].setup.spec
        assert spec.train.mirror is spec.finder_train.mirror is mirrors


@pytest.mark.parametrize("kind", ["flip", "shift_flip", "resized_crop", "views"])
def test_no_augmentation_mirrors_without_leave(kind):
    ramp = torch.linspace(0, 250, 32).to(torch.uint8).expand(64, 3, 32, 32)
    views = ViewSettings(jitter=0, grey=0, blur=0)
    for mirror in (False, True):
        seen = augment(ramp, kind, views, np.random.default_rng(0), mirror=mirror, min_area=0.7)[:, 0, 16]
        assert bool((seen[:, 8] > seen[:, 24]).any()) is mirror
    assert "mirror" in TrainSettings(augment=kind, mirror=False).describe()
    assert "mirror" not in TrainSettings(augment=kind).describe() | TrainSettings(mirror=False).describe()
