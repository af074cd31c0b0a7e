import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pyarrow import fs

from orbis_ray.data.dataset import DATASETS
from orbis_ray.errors import InputError
from orbis_ray.store import buckets
from tests import trees
from tests.forms import CSV_FORMS, rewrite
from tests.readers import essence, load, names, pixels, sizes

EXAMPLES = {
    "bar": ("bar", 0.05),
    "bffhq": ("bffhq", 0.005),
    "celeba": ("celeba", None),
    "cifar10c": ("cifar10c", 0.02),
    "cifar10s": ("cifar10_batches", 0.05),
    "cmnist": ("cmnist", 0.01),
    "dogs_and_cats": ("dogs_and_cats", 0.01),
    "folder": ("folder", None),
    "table": ("table", None),
    "urbancars": ("urbancars", None),
    "waterbirds": ("waterbirds", None),
}


def test_every_data_set_has_an_example():
    assert {*EXAMPLES, "digits"} <= set(DATASETS.names())


@pytest.mark.parametrize("name", EXAMPLES)
def test_images_travel_to_a_worker_and_no_held_out_image_is_trained_on(tree, name):
    source, rho = EXAMPLES[name]
    splits = load(name, tree(source), rho).splits
    for split in splits.values():
        assert len(split.inputs) == len(split.labels)
        rows = np.array([len(split) - 1, 0])
        sent = pickle.loads(pickle.dumps(split.inputs.take(rows)))
        np.testing.assert_array_equal(pixels(sent), pixels(split.inputs)[rows])
    assert not np.isin(splits["train"].inputs.digests, splits["test"].inputs.digests).any()


@pytest.mark.parametrize("name", ["bar", "cifar10s", "table", "waterbirds"])
def test_moving_the_data_changes_nothing(tree, tmp_path, name):
    source, rho = EXAMPLES[name]
    root = tree(source)
    moved = shutil.copytree(root.parent if root.is_file() else root, tmp_path / "moved")
    assert essence(load(name, moved / root.name if root.is_file() else moved, rho)) == essence(load(name, root, rho))


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("root", [None, "gone", "."])
def test_missing_data_shows_the_layout(tmp_path, name, root):
    with pytest.raises(InputError, match=f"^data.root: .*'{name}' expects:\n  \\S") as raised:
        load(name, root and tmp_path / root, EXAMPLES[name][1])
    assert name in ("folder", "table") or "https://" in str(raised.value)


def test_an_archive_is_not_unpacked(tmp_path):
    archive = shutil.make_archive(str(tmp_path / "bar"), "zip", trees.bar_original(tmp_path / "source"))
    with pytest.raises(InputError, match="an archive, to be unpacked first"):
        load("bar", archive)


@pytest.mark.parametrize("source", ["bar_original", "celeba", "folder", "table", "waterbirds"])
def test_rho_is_refused_where_it_means_nothing(tree, source):
    with pytest.raises(InputError, match=r"^rho: .* takes no rho"):
        load(source.removesuffix("_original"), tree(source), 0.01)


def test_readers_import_nothing_heavy():
    code = (
        "import sys; from orbis_ray.data.dataset import DATASETS; [DATASETS[name] for name in DATASETS.names()];"
        "sys.exit(sorted({'torch', 'pandas', 'scipy', 'sklearn'} & sys.modules.keys()) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize(
    ("name", "rho", "counts", "conflicting"),
    [
        ("bffhq", 0.02, {"train": 30, "val": 6, "test": 8}, 6),
        ("cifar10c", 0.005, {"train": 50, "val": 30, "test": 40}, 10),
        ("cmnist", 0.05, {"train": 80, "val": 30, "test": 40}, 40),
        ("dogs_and_cats", 0.05, {"train": 28, "val": 6, "test": 8}, 4),
    ],
)
def test_labels_come_from_the_end_of_the_name(tree, name, rho, counts, conflicting):
    manifest = load(name, tree(name), rho)
    assert sizes(manifest) == counts
    assert (~manifest.splits["train"].labels.aligned).sum() == conflicting
    for split in manifest.splits.values():
        for location, label, bias in zip(names(split.inputs), split.labels.label, split.labels.bias, strict=True):
            assert location.endswith(f"_{label}_{bias}.png")


def test_a_rho_that_was_not_published(tree):
    with pytest.raises(InputError, match=r"no folder .*/2pct. Accepted there: 1%, 5%"):
        load("dogs_and_cats", tree("dogs_and_cats"), 0.02)


def test_a_file_without_labels_in_its_name(tmp_path):
    trees.save(trees.bffhq(tmp_path / "bffhq", ["1pct"]) / "test/12_0_1 (copy).png")
    with pytest.raises(InputError, match=r"\(copy\).png is not named <id>_<class>_<bias>"):
        load("bffhq", tmp_path, 0.01)


def test_bar_takes_alignment_from_the_folder_and_has_no_bias_labels(tree):
    manifest = load("bar", tree("bar"), 0.05)
    assert sizes(manifest) == {"train": 36, "val": 6, "test": 12}
    train = manifest.splits["train"]
    assert train.labels.aligned.tolist() == ["/align/" in name for name in names(train.inputs)]
    assert all(split.labels.bias is None for split in manifest.splits.values())
    with pytest.raises(InputError, match=r"needs a share of conflicting images.*1%, 5%"):
        load("bar", tree("bar"))


def test_the_original_bar(tree):
    manifest = load("bar", tree("bar_original"))
    assert (manifest.classes, sizes(manifest)) == (list(trees.BAR_CLASSES), {"train": 24, "test": 12})
    assert manifest.splits["test"].labels.label.tolist() == np.repeat(range(6), 2).tolist()


def test_waterbirds(tree):
    manifest = load("waterbirds", tree("waterbirds").parent)
    assert (manifest.task, manifest.headline) == ("train_weighted", "worst_group")
    groups = [np.bincount(2 * split.labels.label + split.labels.bias).tolist() for split in manifest.splits.values()]
    assert groups == [[12, 2, 2, 12], [5] * 4, [3] * 4]


def test_every_form_of_the_waterbirds_table(tree, tmp_path):
    root = shutil.copytree(tree("waterbirds"), tmp_path / "copy")
    clean, expected = (root / "metadata.csv").read_text(), essence(load("waterbirds", root))
    for name, form in CSV_FORMS.items():
        rewrite(root / "metadata.csv", form(clean))
        assert essence(load("waterbirds", root)) == expected, name


class TestFolder:
    @pytest.fixture
    def root(self, tree, tmp_path):
        return shutil.copytree(tree("folder"), tmp_path / "copy")

    def test_split_names_in_any_spelling(self, root):
        expected = essence(load("folder", root))
        (root / "val").rename(root / "Validation")
        (root / "train").rename(root / "TRAIN")
        assert essence(load("folder", root)) == expected

    def test_a_class_that_one_split_lacks_keeps_its_number(self, root):
        shutil.rmtree(root / "test/cat")
        manifest = load("folder", root)
        assert manifest.splits["test"].labels.label.tolist() == [1] * 4
        assert "test split has no images of cat" in manifest.notes[-1]

    @pytest.mark.parametrize(
        ("stray", "message"),
        [
            ("test/fox/1.png", "no training images of the class 'fox'"),
            ("test/Cat/1.png", "'Cat' and 'cat' differ only in case"),
            ("train/1.png", "train/1.png has no class"),
            ("valid/cat/1.png", "both name the val split"),
        ],
    )
    def test_a_stray_image(self, root, stray, message):
        trees.save(root / stray)
        with pytest.raises(InputError, match=message):
            load("folder", root)

    def test_an_unreadable_image_is_named(self, root):
        (root / "test/dog/bad.jpg").write_text("<html>Forbidden</html>")
        with pytest.raises(InputError, match=r"test/dog/bad.jpg: it is a page of HTML"):
            pixels(load("folder", root).splits["test"].inputs)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_bucket_gives_what_a_disk_does(tree, monkeypatch, name):
    source, rho = EXAMPLES[name]
    monkeypatch.setattr(buckets, "file_system", lambda uri: (fs.LocalFileSystem(), f"{uri.removeprefix('s3:/')}/"))
    remote = load(name, f"s3:/{tree(source)}", rho)
    assert essence(remote) == essence(load(name, tree(source), rho))
    assert len(pixels(remote.splits["test"].inputs)) == len(remote.splits["test"])
