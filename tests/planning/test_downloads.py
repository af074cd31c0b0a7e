"""`sweep --prepare`, after which a run downloads nothing."""

import json

import pytest

from orbis_ray.models.backbones.cnn import Cnn
from orbis_ray.models.hf_backbone import HfBackbone
from orbis_ray.models.statistics import STATISTICS
from tests.sweeps import brief, forecast, invoke, run, write_sweep
from tests.text_models import tiny_bert


def no_network(*arguments):
    raise ConnectionError("there is no network")


def check_prepared(sweep, folder, monkeypatch, fetchers):
    """Returns the downloads that a dry run named before."""
    file, out = write_sweep(folder / "sweep.yaml", sweep), folder / "out"
    missing = forecast(file, out).downloads
    assert f"Not stored yet: {', '.join(missing)}." in invoke("sweep", file, "--dry-run", "--out", out)
    invoke("sweep", file, "--prepare", "--out", out)
    invoke("gc", "--delete", "--out", out)
    assert not (out / "store" / "trials").exists()
    assert forecast(file, out).downloads == []
    for kind, name in fetchers:
        monkeypatch.setattr(kind, name, no_network)
    counts = run(file, out).counts
    assert (counts.trained, counts.failed) == (1, 0)
    return missing


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "cnn", "init": "pretrained"},
        {"model": "cnn", "init": "encoder", "encoder.name": "cnn", "method": "vanilla+orbis", "orbis.top_k": 50},
    ],
)
def test_a_prepared_sweep_of_images_needs_no_network(tmp_path, monkeypatch, settings):
    def published(self, size):
        return self.build(size), STATISTICS["imagenet"]

    monkeypatch.setattr(Cnn, "has_pretrained_weights", True)
    monkeypatch.setattr(Cnn, "pretrained", published, raising=False)
    sweep = brief(settings | {"train.steps": 2, "encoder.steps": None}, seeds=1)
    assert check_prepared(sweep, tmp_path, monkeypatch, [(Cnn, "pretrained")]) == ["cnn"]


def test_a_prepared_sweep_of_texts_needs_no_network(tmp_path, monkeypatch):
    rows = [{"text": f"{word} film {'very ' * n}", "label": word} for word in ("good", "bad") for n in range(20)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    settings = {"dataset": "table", "data.root": str(tmp_path / "rows.jsonl"), "model": tiny_bert(tmp_path / "bert")}
    sweep = {"base": settings | {"init": "pretrained", "train.steps": 2, "device": "cpu"}, "seeds": 1}
    assert len(check_prepared(sweep, tmp_path, monkeypatch, [(HfBackbone, "_load")])) == 2
