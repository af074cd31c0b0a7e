"""What is left out of a labelled data set before any trial is keyed."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from orbis_ray.errors import InputError
from orbis_ray.store.entries import Ref, Store
from tests import trees
from tests.sweeps import forecast, run
from tests.text_models import tiny_bert


@pytest.fixture
def root(tmp_path):
    for split, count in (("train", 6), ("val", 2), ("test", 4)):
        for label, name in enumerate(("cat", "dog")):
            for number in range(count):
                trees.save(tmp_path / f"data/{split}/{name}/{split}{number}.png", label, label)
    return tmp_path / "data"


def sweep_on(root, **settings):
    base = {"dataset": "folder", "data.root": str(root), "data.size": 8, "model": "mlp", "train.steps": 1}
    return {"base": base | {"device": "cpu"} | settings, "seeds": 1}


def plan_of(root, **settings):
    plan = run(sweep_on(root, **settings), root.parent / "out").results.plan
    assert plan.rows[0].error is None
    return plan


def listed(root, plan, which):
    return Store(str(root.parent / "out"))[Ref("screens", plan.data[0].screen)].meta[which]


def test_copies_are_left_out_and_the_trial_is_that_of_the_clean_data(root):
    clean = plan_of(root)
    shutil.copy(root / "test/cat/test0.png", root / "train/dog/same.png")
    Image.open(root / "val/dog/val0.png").resize((50, 50)).save(root / "train/dog/larger.jpg", quality=95)
    ImageOps.mirror(Image.open(root / "test/dog/test1.png")).save(root / "val/dog/mirror.png")
    assert forecast(sweep_on(root), root.parent / "out").plan.data[0].copies == {"train": 1}

    plan = plan_of(root)
    assert (plan.rows[0].key, plan.data[0].counts) == (clean.rows[0].key, clean.data[0].counts)
    assert (clean.data[0].copies, plan.data[0].copies) == ({}, {"train": 2, "val": 1})
    assert [[name.removeprefix(f"{root}/") for name in pair] for pair in listed(root, plan, "leaked")] == [
        ["train/dog/larger.jpg", "val/dog/val0.png"],
        ["train/dog/same.png", "test/cat/test0.png"],
        ["val/dog/mirror.png", "test/dog/test1.png"],
    ]
    assert forecast(sweep_on(root), root.parent / "out").plan.data[0] == plan.data[0]
    assert plan_of(root, **{"data.keep_copies": True}).data[0].counts["train"] == 14


def test_a_mirror_image_of_another_class_and_a_flat_image_stay(root):
    ImageOps.mirror(Image.open(root / "test/dog/test1.png")).save(root / "train/cat/mirror.png")
    Image.new("RGB", (32, 32), "grey").save(root / "test/cat/flat.png")
    Image.new("RGB", (33, 33), "grey").save(root / "train/cat/flat.png")
    assert plan_of(root).data[0].copies == {}


def test_emptying_validation_or_a_class_is_refused(root):
    shutil.rmtree(root / "train/cat")
    (root / "train/cat").mkdir()
    Image.open(root / "test/cat/test0.png").save(root / "train/cat/only.bmp")
    with pytest.raises(InputError, match=r"all 1 training images of the class 'cat' are copies.*data\.keep_copies"):
        plan_of(root)
    shutil.rmtree(root / "val")
    shutil.copytree(root / "test", root / "val")
    with pytest.raises(InputError, match="all 8 validation images are copies of test images"):
        forecast(sweep_on(root), root.parent / "out")


def test_all_unreadable_images_are_named_at_once_or_skipped(root):
    clean = plan_of(root)
    (root / "train/cat/cut.png").write_bytes((root / "train/cat/train0.png").read_bytes()[:200])
    (root / "train/dog/empty.jpg").touch()
    (root / "test/dog/empty.jpg").touch()
    with pytest.raises(InputError, match=r"(?s)3 of the.*test/dog/empty.*cut\.png.*train/dog/empty.*unreadable: skip"):
        plan_of(root)
    plan = plan_of(root, **{"data.unreadable": "skip"})
    assert (plan.rows[0].key, plan.data[0].copies) == (clean.rows[0].key, {})
    assert (plan.data[0].unreadable, len(listed(root, plan, "skipped"))) == ({"train": 2, "test": 1}, 3)


def test_near_copies_share_a_split_where_the_data_has_none(tmp_path):
    for number in range(40):
        path = trees.save(tmp_path / f"data/{'ab'[number % 2]}/{number}.png", number % 2)
        Image.open(path).save(path.with_suffix(".bmp"))
    data = plan_of(tmp_path / "data").data[0]
    assert (data.copies, sum(data.counts.values()), {count % 2 for count in data.counts.values()}) == ({}, 80, {0})


def test_deep_images_share_one_scale_from_the_training_set(root):
    for path in root.glob("*/*/*.png"):
        grey = np.asarray(Image.open(path).convert("L"), np.uint16)
        Image.fromarray(grey * (4 if path.parent.name == "cat" else 1)).save(path)
    darker = np.asarray(Image.open(root / "test/cat/test0.png")) // 4
    Image.fromarray(darker).save(root / "train/dog/train0.png")
    plan = plan_of(root)
    assert plan.data[0].copies == {}
    store = Store(str(root.parent / "out"))
    packs = [store[Ref(*name.split("/"))] for name in plan.entries if name.startswith("packs/")]
    pack = max(packs, key=lambda entry: entry.sizes["pixels"])
    cats, dogs = pack.array("pixels").reshape(2, -1).mean(1)
    assert cats > 80 and dogs < cats / 2


def test_equal_rows_of_numbers_are_not_copies(tmp_path):
    rows = [(number % 2, number % 3, "ab"[number % 2], split) for split in ("train", "test") for number in range(12)]
    with open(tmp_path / "table.csv", "w", newline="") as file:
        csv.writer(file).writerows([("x", "z", "label", "split"), *rows])
    sweep = {"base": {"dataset": "table", "data.root": str(tmp_path / "table.csv"), "data.feature_columns": ["x", "z"]}}
    assert forecast(sweep, tmp_path / "out").plan.data[0].counts["train"] == 12


def test_exact_copies_of_held_out_texts_are_left_out(tmp_path):
    rows = [(f"{split} {n}", "ab"[n % 2], split) for split in ("train", "val", "test") for n in range(4)]
    rows += [("test 0", "b", "train"), ("VAL  1", "b", "train"), ("test 1", "b", "val")]
    with open(tmp_path / "table.csv", "w", newline="") as file:
        csv.writer(file).writerows([("text", "label", "split"), *rows])
    tiny_bert(tmp_path / "bert")
    sweep = {"base": {"dataset": "table", "data.root": str(tmp_path / "table.csv"), "model": f"hf:{tmp_path}/bert"}}
    assert forecast(sweep, tmp_path / "out").plan.data[0].copies == {"train": 2, "val": 1}
