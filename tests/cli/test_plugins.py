"""Each sweep has a process of its own, since a plug-in stays imported."""

import importlib
import json
import shutil
import subprocess
import sys

import pytest

from tests.sweeps import BRIEF, ENVIRONMENT, ROOT, command, results_csv, summary

IN_PROCESS = (
    "import sys; from tests.sweeps import *; print(run(Path('decoupling.yaml'), 'runs', *sys.argv[1:]).counts.trained)"
)
OVERRIDES = [*(f"{key}={value}" for key, value in BRIEF.items()), "seeds=1"]
FLAGS = [f"--set={override}" for override in OVERRIDES]

OWN_METHOD = "from orbis_ray.training.method import Method\nclass A(Method):\n name = 'mine'"
OWN_DATA_AND_MODEL = """
import numpy as np
from torch import nn
from orbis_ray.data.dataset import Dataset
from orbis_ray.data.images.collection import MadeImages
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.models.backbone import Backbone
from shades import LEVELS

def make(count):
    return np.tile(np.uint8(LEVELS), count // 2).reshape(-1, 1, 1, 1) * np.ones((4, 4, 3), np.uint8)

class Shades(Dataset):
    name = "shades"
    def read(self):
        both = Split(MadeImages.of("shades", 16, make, (16,), None), Labels(np.arange(16) % 2))
        splits = {"train": both.take(np.arange(8)), "test": both.take(np.arange(8, 16))}
        return Manifest(["dark", "light"], splits, "balanced")

class Flat(Backbone):
    name = "flat"
    def build(self, size):
        return nn.Flatten()
"""


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "mine")


def trained(folder, *overrides):
    line = [sys.executable, "-P", "-c", IN_PROCESS, *OVERRIDES, *overrides]
    return int(subprocess.run(line, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE, check=True).stdout)


def test_the_example_reaches_ray_workers_and_its_code_is_in_the_key(folder, tmp_path):
    sweep = (folder / "decoupling.yaml", "--out", folder / "runs", "--no-tracking", *FLAGS)
    assert summary(*sweep, cwd=tmp_path)["trained"] == 4
    assert len({row["test_overall"] for row in results_csv(folder / "runs/decoupling")}) >= 3
    source = (folder / "decoupling.py").read_text()
    (folder / "decoupling.py").write_text(source.replace("Penalises large", "Punishes large") + "# A remark.\n")
    assert summary(*sweep, "--dry-run")["reused"] == 4
    (folder / "decoupling.py").write_text(source.replace(".square()", ".abs()"))
    assert summary(*sweep, "--dry-run")["stages"]["trials"]["reasons"] == {"its code changed": 2}


def test_a_data_set_and_a_model_with_a_module_that_they_import(folder):
    (folder / "own.py").write_text(OWN_DATA_AND_MODEL)
    (folder / "shades.py").write_text("LEVELS = [10, 200]")
    (folder / "decoupling.yaml").write_text(
        "plugins: own.py\nbase: {dataset: shades, model: flat, data.size: 4, train.lr: 0.1}"
    )
    assert trained(folder) == 1
    assert results_csv(folder / "runs/decoupling")[0]["test_balanced"] == "1.0"
    (folder / "shades.py").write_text("LEVELS = [20, 200]")
    assert summary("decoupling.yaml", "--dry-run", *FLAGS, cwd=folder)["reused"] == 0


def test_a_helper_from_another_folder_and_a_library_are_keyed_and_an_installed_plug_in_reaches_workers(tmp_path):
    (installed := tmp_path / "site-packages").mkdir()
    (installed / "lab_method.py").write_text(f"import lab_library, lab_losses\n{OWN_METHOD}")
    (installed / "lab_library.py").touch()
    (about := installed / "lab_library-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: lab_library\nVersion: 1.0")
    (about / "RECORD").write_text("lab_library.py,sha256=first,0")
    (tmp_path / "lab_losses.py").write_text("WEIGHT = 1")
    (tmp_path / "sweep.yaml").write_text("{plugins: lab_method, base: {method: mine}}")
    where = {"cwd": tmp_path, "env": ENVIRONMENT | {"PYTHONPATH": f"{ROOT}:{installed}"}}
    assert summary("sweep.yaml", "--no-tracking", *FLAGS, **where)["trained"] == 1
    (about / "RECORD").write_text("lab_library.py,sha256=second,0")
    reasons = summary("sweep.yaml", "--dry-run", *FLAGS, **where)["stages"]["trials"]["reasons"]
    assert reasons == {"a library that its plug-in imports changed": 1}
    (about / "RECORD").write_text("lab_library.py,sha256=first,0")
    (tmp_path / "lab_losses.py").write_text("WEIGHT = 20")
    reasons = summary("sweep.yaml", "--dry-run", *FLAGS, **where)["stages"]["trials"]["reasons"]
    assert reasons == {"its code changed": 1}


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("own.py", "x = 1\nraise ValueError('oops')", "own.py, line 2"),
        ("own.py", "x = 1", "no subclass of Method"),
        ("own.py", f"{OWN_METHOD}\nclass B(Method): name = 'mine'", "already a method"),
        ("own.py", f"{OWN_METHOD}\n def loss(self, batch): pass", "Did you mean 'losses'"),
        ("json.py", "", "another module named 'json'"),
    ],
)
def test_a_bad_plug_in_is_named(tmp_path, name, source, message):
    (tmp_path / name).write_text(source)
    (tmp_path / "sweep.yaml").write_text(json.dumps({"plugins": [name]}))
    ended = command(tmp_path / "sweep.yaml", "--dry-run")
    assert ended.returncode == 2
    assert message in ended.stderr


def test_what_release_0_1_0_told_plug_ins_to_import_is_still_there():
    documented = {
        "lazy": "F nn torch",
        "settings": "NonNegative Settings",
        "training.method": "AddOn Batch Method Terms",
        "models.backbone": "Backbone",
        "data.dataset": "Dataset",
        "data.manifest": "Labels Manifest Split",
    }
    for module, names in documented.items():
        assert set(names.split()) <= vars(importlib.import_module(f"orbis_ray.{module}")).keys()
