"""What is embedded, skipped and selected, through whole sweeps in this process."""

import shutil
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from safetensors.torch import load, save_file

from orbis_ray.cli.parts.selecting import select_open_images
from orbis_ray.models.backbone import BACKBONES
from orbis_ray.models.statistics import STATISTICS
from orbis_ray.openset.scores import ScoreStage
from orbis_ray.planning import scans, trials
from orbis_ray.runner import Invocation, Options
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.garbage import find_garbage
from tests import readers, trees
from tests.sweeps import run
from tests.text_models import WORDS, tiny_bert

SIZE = 16


@pytest.fixture
def network(tmp_path):
    torch.manual_seed(0)
    network = BACKBONES["cnn"](BACKBONES["cnn"].Settings()).build(SIZE).eval()
    save_file(network.state_dict(), tmp_path / "cnn.safetensors")
    return network


@pytest.fixture
def sweep(tmp_path, network):
    trees.table(tmp_path / "data")
    trees.open_folder(tmp_path / "open", 40)
    base = {
        "dataset": "table",
        "method": "vanilla+orbis",
        "model": "mlp",
        "device": "cpu",
        "data": {"root": str(tmp_path / "data/labels.csv"), "size": 8},
        "open.root": str(tmp_path / "open"),
        "train.steps": 1,
        "encoder": {"name": str(tmp_path / "cnn.safetensors"), "model": "cnn", "size": SIZE},
    }
    return {"base": base, "seeds": 1}


def pool_of(outcome):
    [row] = outcome.results.plan.rows
    assert row.error is None
    return row.pool


def vectors_by_digest(out):
    store, found = Store(str(out)), {}
    for folder in out.glob("store/embeddings/*/*"):
        entry = store[Ref("embeddings", f"{folder.parent.name}/{folder.name}")]
        found |= {d: v.tobytes() for d, v in zip(entry.array("digests"), entry.array("vectors"), strict=True)}
    return found


def test_scores_are_cosines_with_the_nearest_class_mean(sweep, network, tmp_path):
    def features(paths):
        pixels = np.stack([Image.open(path).resize((SIZE, SIZE), Image.Resampling.BILINEAR) for path in paths])
        mean, deviation = STATISTICS["imagenet"]
        with torch.no_grad():
            return network(torch.tensor((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2).float())

    centroids = torch.stack([features((tmp_path / "data/train" / name).iterdir()).mean(0) for name in ("cat", "dog")])
    images = readers.open_set(tmp_path / "open")
    opened = features(images.locations[np.argsort(images.digests)])
    best, nearest = torch.cosine_similarity(opened[:, None], centroids, dim=2).max(1)

    pool = pool_of(run(sweep, tmp_path / "out", "orbis.top_k=7"))
    scores = Store(str(tmp_path / "out"))[Ref("scores", pool.scores)]
    np.testing.assert_allclose(scores.array("best"), best, atol=1e-5)
    assert scores.array("nearest").tolist() == nearest.tolist()
    assert (pool.selected, pool.threshold) == (7, pytest.approx(best.topk(7).values[-1].item(), abs=1e-5))


def test_unreadable_images_and_copies_are_left_out_and_listed(sweep, tmp_path):
    opened, (held_out, *_) = tmp_path / "open", sorted((tmp_path / "data/test/cat").iterdir())
    (opened / "empty.jpg").touch()
    (opened / "page.jpg").write_text("<html>Not found</html>")
    (opened / "cut.png").write_bytes((opened / "00000.png").read_bytes()[:200])
    shutil.copy(opened / "00001.png", opened / "twice.png")
    shutil.copy(held_out, opened / "same.png")
    ImageOps.mirror(Image.open(held_out)).resize((90, 70)).save(opened / "mirror.jpg", quality=90)

    pool = pool_of(run(sweep, tmp_path / "out", "orbis.top_k=100%"))
    assert (pool.selected, pool.skipped, pool.leaked) == (40, 3, 2)
    listed = Store(str(tmp_path / "out"))[Ref("screens", pool.screen)].meta
    assert [name for name, _ in listed["skipped"]] == [str(opened / n) for n in ("cut.png", "empty.jpg", "page.jpg")]
    assert listed["leaked"] == [[str(opened / name), str(held_out)] for name in ("mirror.jpg", "same.png")]

    moved = run(sweep, tmp_path / "out", "orbis.top_k=100%", f"open.root={opened.rename(tmp_path / 'moved')}")
    listed = Store(str(tmp_path / "out"))[Ref("screens", pool_of(moved).screen)].meta
    assert (moved.counts.reused, listed["skipped"][0][0]) == (1, str(tmp_path / "moved/cut.png"))


@pytest.mark.parametrize("pool", ["relevant", "random"])
def test_more_images_than_there_are_is_not_taken_for_all(sweep, tmp_path, pool):
    (row,) = run(sweep, tmp_path / "out", "orbis.top_k=41", f"orbis.pool={pool}").results.plan.rows
    assert "only 40 open images" in row.error


def test_gc_keeps_what_an_interrupted_selection_has_embedded(sweep, tmp_path, monkeypatch):
    monkeypatch.setattr(ScoreStage, "run", mock.Mock(side_effect=KeyboardInterrupt))
    options = Options(str(tmp_path / "out"), in_process=True)
    with pytest.raises(KeyboardInterrupt), Invocation.open(sweep, (), options) as invocation:
        select_open_images(invocation, lambda status: None)
    assert vectors_by_digest(tmp_path / "out")
    assert not [item for item in find_garbage(invocation.store) if item.path.startswith(("embeddings", "weights"))]


def test_only_new_open_images_are_ever_embedded(sweep, tmp_path):
    def embedded(*overrides):
        counts = run(sweep, tmp_path / "out", *overrides).counts
        assert not counts.failed
        return counts.embedded

    assert embedded() == 40
    assert embedded("orbis.tau=0.1") == 0
    other = ["dataset=bffhq", f"data.root={trees.bffhq(tmp_path / 'bffhq', trees.RATIOS[:2], aligned=3)}"]
    assert embedded(*other, "rho=0.5%") == embedded(*other, "rho=1%") == 0
    trees.open_folder(tmp_path / "open/more", 5)
    (tmp_path / "open/00003.png").rename(tmp_path / "open/renamed.png")
    (tmp_path / "open/00004.png").unlink()
    assert embedded() == 5


def test_an_embedding_does_not_depend_on_the_images_beside_it(sweep, tmp_path, monkeypatch):
    trees.open_folder(tmp_path / "open/more", 260)
    whole = run(sweep, tmp_path / "whole")
    monkeypatch.setattr(scans, "LARGEST_SEGMENT", 1)
    run(sweep, tmp_path / "parts", f"open.root={trees.open_folder(tmp_path / 'some/more', 3)}")
    parts = run(sweep, tmp_path / "parts")
    assert len(list(tmp_path.glob("parts/store/embeddings/*/*"))) > len(list(tmp_path.glob("whole/*/embeddings/*/*")))
    assert vectors_by_digest(tmp_path / "parts") == vectors_by_digest(tmp_path / "whole")
    assert parts.results.rows() == whole.results.rows()


def test_simclr_never_sees_a_held_out_copy_and_keeps_its_key(sweep, tmp_path):
    sweep["base"]["encoder"] = {"name": "simclr", "size": SIZE, "steps": 1, "batch_size": 8}
    run(sweep, tmp_path / "out")
    Image.open(next((tmp_path / "data/test/cat").iterdir())).save(tmp_path / "open/copy.jpg", quality=90)
    assert pool_of(run(sweep, tmp_path / "out")).leaked == 1
    assert len(list(tmp_path.glob("out/store/simclr/*"))) == 1


def test_a_random_pool_has_a_gallery(sweep, tmp_path):
    pool = pool_of(run(sweep, tmp_path / "out", "orbis.pool=random", "orbis.top_k=5"))
    gallery = Store(str(tmp_path / "out"))[Ref("galleries", pool.gallery)]
    assert (len(gallery.array("open")), gallery.meta["open_labels"]) == (5, [-1] * 5)


@pytest.fixture
def frozen(sweep):
    changes = {"method": "vanilla", "model": "cnn", "init": "encoder", "data": sweep["base"]["data"] | {"size": SIZE}}
    recipe = {"train.steps": 20, "train.freeze": "backbone", "train.augment": "none", "train.lr": 0.01}
    return sweep | {"base": sweep["base"] | changes | recipe}


def test_a_head_on_stored_features_is_the_head_on_the_frozen_backbone(frozen, tmp_path, monkeypatch):
    def head(out):
        [row] = run(frozen, tmp_path / out, "select=last").results.plan.rows
        entry = Store(str(tmp_path / out))[Ref("trials", row.key)]
        [name] = [name for name in entry.sizes if name.endswith(".safetensors")][-1:]
        return {key: value for key, value in load(entry.read(name)).items() if "head" in key}

    stored = head("stored")
    monkeypatch.setattr(trials, "uses_stored_features", lambda setup: False)
    running = head("running")
    assert stored and vectors_by_digest(tmp_path / "stored") and not vectors_by_digest(tmp_path / "running")
    torch.testing.assert_close(stored, running, atol=1e-3, rtol=0)


def test_methods_rates_seeds_and_pools_share_the_embeddings_with_the_open_set(frozen, tmp_path):
    frozen["grid"] = {"method": ["vanilla", "lff", "vanilla+pseudolabel"], "train.lr": [0.01, 0.1]}
    outcome = run(frozen | {"seeds": 2}, tmp_path / "out", "train.steps=2")
    assert (outcome.counts.trained, outcome.counts.failed) == (12, 0)
    store = Store(str(tmp_path / "out"))
    segments = [store[Ref("embeddings", "/".join(f.parts[-2:]))] for f in tmp_path.glob("out/store/embeddings/*/*")]
    assert sum(len(s.array("digests")) for s in segments) == 40 + sum(outcome.results.plan.data[0].counts.values())


def test_augmentation_keeps_a_frozen_backbone_running(frozen, tmp_path):
    assert run(frozen, tmp_path / "out", "train.augment=flip", "train.steps=1").counts.trained == 1
    assert not vectors_by_digest(tmp_path / "out")


def test_a_text_has_one_vector_whatever_is_embedded_with_it(tmp_path):
    def vectors(count, out):
        rng = np.random.default_rng(0)
        texts = [" ".join(rng.choice(WORDS, 6 + number)) for number in range(count)]
        lines = [f"{text},{'ab'[n % 2]},{'test' if n % 3 else 'train'}\n" for n, text in enumerate(texts)]
        (tmp_path / "texts.csv").write_text("".join(["text,label,split\n", *lines]))
        base = {"dataset": "table", "data.root": str(tmp_path / "texts.csv"), "model": model, "train.steps": 1}
        assert run({"base": base | {"train.freeze": "backbone"}, "seeds": 1}, tmp_path / out).counts.trained == 1
        return vectors_by_digest(tmp_path / out)

    model = tiny_bert(tmp_path / "bert")
    few, many = vectors(6, "few"), vectors(24, "many")
    assert (len(few), len(many)) == (6, 24) and few.items() <= many.items()
