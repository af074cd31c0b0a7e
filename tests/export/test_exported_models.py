import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open

from orbis_ray.cli.predict import predict
from orbis_ray.errors import InputError, StageError
from orbis_ray.export.choice import choose, kept_checkpoint, under_rule
from orbis_ray.export.folder import check_destination, opened, write_model
from orbis_ray.export.predictions import image_locations, predictions
from orbis_ray.export.restored import Restored
from orbis_ray.methods import METHODS
from orbis_ray.models.backbone import BACKBONES
from orbis_ray.store.entries import Store
from orbis_ray.training.method import Method
from tests import trees
from tests.sweeps import ENVIRONMENT, brief, command, run

BASE_METHODS = [name for name in METHODS.names() if issubclass(METHODS[name], Method) and not METHODS[name].finds_bias]
VARIANTS = {name: {"method": name} for name in BASE_METHODS if METHODS[name].__module__.startswith("orbis_ray.")}
VARIANTS |= {"add-ons": {"method": "lff+be+orbis", "orbis.pool": "all"}, "measured": {"train.normalize": "train"}}
MODELS = [name for name in BACKBONES.names() if BACKBONES[name].__module__.startswith("orbis_ray.")] + ["test_vit"]

WITHOUT_THE_PACKAGE = """
import json, runpy, sys
from pathlib import Path

import mlflow.pyfunc
import pandas as pd

sys.modules["orbis_ray"] = None
paths = sorted(Path(sys.argv[1]).glob("*/*"))
truth, found = [path.parent.name for path in paths], {}
for folder in sys.argv[2:]:
    code = runpy.run_path(f"{folder}/model.py")
    best = code["load"]()(code["preprocess"](paths)).argmax(1)
    plain = [code["CLASSES"][number] for number in best]
    served = mlflow.pyfunc.load_model(folder).predict(pd.DataFrame({"image": [path.read_bytes() for path in paths]}))
    assert list(served["prediction"]) == plain
    found[folder] = sum(a == b for a, b in zip(plain, truth)) / len(truth)
print(json.dumps(found))
"""
PLUGIN = """
from orbis_ray.models.backbone import Backbone


class {name}(Backbone):
    name = "{name}"

    def build(self, size):
        import torch
        from torch import nn

        class Body(nn.Module):
            def __init__(self):
                super().__init__()
                self.convolutions = nn.ModuleList([nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect")])
                self.gain = nn.Parameter(torch.ones(4))

            def forward(self, images):
                maps = self.convolutions[0](images)
                maps.relu_()
                return {result}

        return Body()
"""


def exported(out, folder, *filters, name="sweep"):
    store = Store(str(out))
    choice, record, _ = under_rule(store, choose(store, name, filters), None)
    return write_model(choice, Restored(store, choice, kept_checkpoint(store, choice, record)), str(folder))


def trained(sweep, out):
    rows = run(sweep | {"name": "sweep", "seeds": 1}, out).results.rows()
    assert [row["error"] for row in rows] == [None] * len(rows)
    return rows


def accuracies_without_the_package(images, folders):
    command = [sys.executable, "-I", "-c", WITHOUT_THE_PACKAGE, str(images), *map(str, folders)]
    environment = ENVIRONMENT | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    ended = subprocess.run(command, capture_output=True, text=True, cwd=images, env=environment)
    assert ended.returncode == 0, ended.stderr
    return list(json.loads(ended.stdout).values())


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A table of oblong JPEGs whose three classes are hard to tell apart, so that any change of input shows."""
    root, rng, lines = tmp_path_factory.mktemp("photos"), np.random.default_rng(0), ["path,label,split,bias"]
    for split, count in {"train": 90, "val": 60, "test": 60}.items():
        for number in range(count):
            label, bias = number % 3, number // 3 % 2
            pixels = rng.integers(0, 200, (5, 8, 3)) + 40 * np.eye(3, dtype=int)[label] + 15 * bias
            path = root / split / ("=cat", 'dög "x"', "path")[label] / f"{number:02}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.astype(np.uint8)).resize((64, 40)).save(path)
            text = io.StringIO()
            csv.writer(text).writerow([path.relative_to(root), path.parent.name, split, bias])
            lines.append(text.getvalue().strip())
    (root / "labels.csv").write_text("\n".join(lines), "utf-8")
    return root


def on_photos(photos, settings=(), **top):
    base = {"dataset": "table", "data.root": str(photos / "labels.csv"), "data.fit": "crop", "data.centre": 0.9}
    base |= {"data.size": 8, "model": "mlp", "init": "scratch", "train.batch_size": 16, "train.lr": 0.003}
    return brief(base | dict(settings), **top)


def test_every_method_and_backbone_gives_its_recorded_accuracy_without_the_package(photos, tmp_path):
    few_steps = {"data.size": 16, "train.steps": 2, "train.batch_size": 4}
    variants = VARIANTS | {f"on {model}": {"model": model, **few_steps} for model in MODELS}
    copy = shutil.copytree(photos, tmp_path / "gone")
    settings = {"open.root": str(copy / "train"), "be.steps": 5, "be.threshold": 0.1, "dfr.c": 1, "dfr.fits": 2}
    rows = trained(on_photos(copy, settings, variants=variants), tmp_path / "out")
    shutil.rmtree(copy)
    folders = [tmp_path / "models" / row["variant"] for row in rows]
    for row, folder in zip(rows, folders, strict=True):
        result = exported(tmp_path / "out", folder, f"variant={row['variant']}")
        assert result.measured == result.recorded
    assert accuracies_without_the_package(photos / "test", folders) == [row["test_overall"] for row in rows]
    assert len({row["test_overall"] for row in rows}) > 4

    with opened(str(tmp_path / "models" / "on resnet18")) as code:
        assert type(code.load().backbone.body).__module__ == "timm.models.resnet"
    with safe_open(folders[0] / "model.safetensors", "pt") as weights:
        assert json.loads(weights.metadata()["classes"]) == ["=cat", 'dög "x"', "path"]
        assert json.loads(weights.metadata()["preprocessing"]) == {"size": 8, "fit": "crop", "centre": 0.9}


def test_the_commands_export_a_plug_ins_model_and_predict_with_it(photos, tmp_path):
    plugin = tmp_path / "exported_gain.py"
    plugin.write_text(PLUGIN.format(name="gained", result="maps.view(maps.size(0), 4, -1).mean(2) * self.gain"))
    (row,) = trained(on_photos(photos, {"model": "gained"}, plugins=[str(plugin)]), tmp_path / "runs")
    ended = command("export", row["key"][:8], module="orbis_ray", cwd=tmp_path)
    assert (ended.returncode, ended.stderr) == (0, "") and "(recorded: " in ended.stdout

    (tmp_path / "broken.png").write_text("<html>")
    ended = command(
        "predict", f"sweep-{row['key'][:8]}", photos / "test", "broken.png", module="orbis_ray", cwd=tmp_path
    )
    *lines, broken = csv.DictReader(io.StringIO(ended.stdout))
    assert ended.returncode == 1 and "1 of 61 images" in ended.stderr
    assert broken["path"] == "broken.png" and broken["prediction"] == "" and "HTML" in broken["error"]
    right = [line["prediction"].lstrip("'") == line["path"].split("/")[-2] for line in lines]
    assert np.mean(right) == row["test_overall"]
    assert sum(float(value) for name, value in lines[0].items() if name.startswith("p.")) == pytest.approx(1)

    model, new = str(tmp_path / f"sweep-{row['key'][:8]}"), tmp_path / "new"
    trees.save(new / "a.png")
    (new / "a.png").rename(new / "download")
    for _ in range(2):
        predict(model, [str(new)], str(new / "found.csv"))
    assert (new / "found.csv").read_text().splitlines()[1].startswith(f"{new}/download,")
    (new / "labels.csv").write_text("path,label\n")
    with pytest.raises(InputError, match="left as it is"):
        predict(model, [str(new)], str(new / "labels.csv"))


def test_a_network_that_cannot_be_traced_is_refused_and_nothing_is_written(photos, tmp_path):
    plugin = tmp_path / "exported_branch.py"
    plugin.write_text(PLUGIN.format(name="branching", result="maps.mean((2, 3)) * (2 if maps.sum() > 0 else 1)"))
    trained(on_photos(photos, {"model": "branching"}, plugins=[str(plugin)]), tmp_path / "out")
    with pytest.raises(StageError, match="no branch on a tensor"):
        exported(tmp_path / "out", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_code_that_changed_since_training_is_noticed(photos, tmp_path, monkeypatch):
    trained(on_photos(photos, {"train.steps": 100}), tmp_path / "out")
    monkeypatch.setattr(Method, "class_logits", lambda self, logits: -logits)
    with pytest.raises(StageError, match="the code has changed"):
        exported(tmp_path / "out", tmp_path / "model")


def test_a_multi_label_model_gives_one_score_per_attribute(tmp_path):
    root = tmp_path / "celeba"
    trees.celeba(root)
    settings = {"dataset": "celeba", "data.root": str(root), "data.target": "all", "data.size": 8, "model": "mlp"}
    (row,) = trained(brief(settings | {"method": "discriminative"}), tmp_path / "out")
    assert exported(tmp_path / "out", tmp_path / "model").measured == pytest.approx(row["test_weighted_map"])
    first = next(predictions(str(tmp_path / "model"), [str(root)]))
    assert len(first) == 41 and "prediction" not in first and torch.tensor(first["score.Young"]).isfinite()


def test_only_a_new_folder_or_the_same_trials_export_is_written_to(tmp_path):
    check_destination(str(tmp_path / "new"), "key")
    (tmp_path / "config.json").write_text('{"format": "orbis_ray model 1", "key": "key"}')
    check_destination(str(tmp_path), "key")
    for destination in (tmp_path, tmp_path / "config.json"):
        with pytest.raises(InputError, match="not empty"):
            check_destination(str(destination), "another")
    with pytest.raises(InputError, match="not an exported model"):
        next(predictions(str(tmp_path), []))
    with pytest.raises(InputError, match="no image in"):
        image_locations([str(tmp_path)])
