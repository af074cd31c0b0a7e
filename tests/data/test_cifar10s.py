import os
import pickle
import random
import struct

import numpy as np
import pytest

from orbis_ray.errors import InputError
from tests import trees
from tests.readers import essence, load, names, pixels

TRAIN, LABELS = trees.cifar10_arrays("train", 40)
TEST, _ = trees.cifar10_arrays("test", 2)


def is_grey(images):
    return (images == images[..., :1]).all((1, 2, 3))


def test_domains_are_drawn_as_published(tree):
    draws, expected = random.Random(42), np.zeros(400, int)
    for label in range(10):
        members = [row for row in range(400) if LABELS[row] == label]
        majority = draws.sample(members, 38)
        for row in members:
            expected[row] = (row in majority) == (label % 2 == 0)
    labels = load("cifar10s", tree("cifar10_batches")).splits["train"].labels
    assert labels.bias.tolist() == expected.tolist()
    assert np.bincount(labels.label[~labels.aligned]).tolist() == [2] * 10


@pytest.mark.parametrize("source", ["cifar10_batches", "cifar10_folders"])
def test_grey(tree, source):
    manifest = load("cifar10s", tree(source))
    assert (manifest.classes[0], manifest.classes[9], manifest.task) == ("airplane", "truck", "two_domain")
    train, test = manifest.splits["train"], manifest.splits["test"]
    assert is_grey(pixels(train.inputs)).tolist() == (train.labels.bias == 1).tolist()
    original = TEST if source == "cifar10_batches" else TEST[np.argsort(np.arange(20) % 10, kind="stable")]
    colour, grey = np.split(pixels(test.inputs), 2)
    np.testing.assert_array_equal(colour, original)
    np.testing.assert_allclose(grey[..., 0], original @ [0.299, 0.587, 0.114], atol=0.51)
    assert test.labels.bias.tolist() == [0] * 20 + [1] * 20
    assert len(set(test.inputs.digests)) == 40


@pytest.mark.parametrize(("variant", "step"), [("d16", 2), ("d8", 4)])
def test_scaled_down(tree, variant, step):
    test = load("cifar10s", tree("cifar10_batches"), variant=variant, resample="nearest").splits["test"]
    small = TEST[:, step // 2 :: step, step // 2 :: step]
    np.testing.assert_array_equal(pixels(test.inputs)[20:], small.repeat(step, 1).repeat(step, 2))


def test_cropped(tree):
    test = load("cifar10s", tree("cifar10_batches"), variant="c28", resample="nearest").splits["test"]
    np.testing.assert_array_equal(pixels(test.inputs)[20:, ::31, ::31], TEST[:, 2::27, 2::27])


def test_grey_too_changes_training_only(tree):
    splits = load("cifar10s", tree("cifar10_batches"), variant="d8", grey_too=True).splits
    assert is_grey(pixels(splits["train"].inputs)).sum() == 200
    assert not is_grey(pixels(splits["test"].inputs)).any()


def test_each_variant_has_its_own_digests(tree):
    choices = [{"variant": name} for name in ("grey", "c28", "d16", "d8")] + [{"variant": "d8", "resample": "nearest"}]
    assert (
        len({load("cifar10s", tree("cifar10_batches"), **each).splits["test"].inputs.digest for each in choices}) == 5
    )


def test_imagenet(tree):
    manifest = load("cifar10s", tree("cifar10_batches"), variant="i", cinic=tree("cinic10"))
    for name, split in manifest.splits.items():
        rows = np.flatnonzero(split.labels.bias == 1)
        found = names(split.inputs.take(rows))
        assert len(set(found)) == len(found)
        for location, label in zip(found, split.labels.label[rows], strict=True):
            assert location.startswith(f"{tree('cinic10')}/{name}/{manifest.classes[label]}/n0")
    with pytest.raises(InputError, match=r"data.cinic: it is not set.*CINIC-10"):
        load("cifar10s", tree("cifar10_batches"), variant="i")


@pytest.mark.parametrize(("variant", "domain"), [("GTCT", 1), ("ctct", 0)])
def test_one_domain_trains_on_the_same_pictures(tree, variant, domain):
    skewed, train = (
        load("cifar10s", tree("cifar10_folders"), variant=name, fraction=0.5).splits["train"]
        for name in ("gray", variant)
    )
    assert names(train.inputs) == names(skewed.inputs)
    assert set(is_grey(pixels(train.inputs))) == {bool(domain)}
    assert set(train.labels.bias) == {domain}
    with pytest.raises(InputError, match="takes no rho"):
        load("cifar10s", tree("cifar10_folders"), 0.05, variant=variant)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_batches_in_every_protocol(tmp_path, protocol):
    train = load("cifar10s", trees.cifar10_batches(tmp_path, 2, protocol=protocol), variant="ctct").splits["train"]
    np.testing.assert_array_equal(pixels(train.inputs), TRAIN[:20])
    assert train.labels.label.tolist() == LABELS[:20].tolist()


def test_a_batch_as_python_2_wrote_it(tmp_path):
    data = TEST[:2].transpose(0, 3, 1, 2).tobytes()
    content = (
        b"\x80\x02}q\x01(U\x04dataq\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x02M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xff"
        b"K\x00tb\x89T" + struct.pack("<I", len(data)) + data + b"tbU\x06labelsq\x03]q\x04(K\x07K\x03eu."
    )
    (trees.cifar10_batches(tmp_path, 2) / "cifar-10-batches-py/test_batch").write_bytes(content)
    test = load("cifar10s", tmp_path).splits["test"]
    assert test.labels.label.tolist() == [7, 3, 7, 3]
    np.testing.assert_array_equal(pixels(test.inputs)[:2], TEST[:2])


def test_no_pickled_code_runs(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    batch = trees.cifar10_batches(tmp_path, 2) / "cifar-10-batches-py/test_batch"
    expected = pixels(load("cifar10s", tmp_path).splits["test"].inputs)
    data = TEST.transpose(0, 3, 1, 2).reshape(20, -1)
    batch.write_bytes(pickle.dumps({b"first": MakesFolder(), b"labels": LABELS[:20].tolist(), b"data": data}))
    np.testing.assert_array_equal(pixels(load("cifar10s", tmp_path).splits["test"].inputs), expected)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:5000], "damaged"),
        (lambda content: b"<html>Not found</html>", "page of HTML"),
        (lambda content: content.replace(b"labels", b"coarse"), "not a batch of CIFAR-10"),
    ],
)
def test_a_wrong_batch(tmp_path, change, message):
    batch = trees.cifar10_batches(tmp_path, 2) / "cifar-10-batches-py/data_batch_3"
    batch.write_bytes(change(batch.read_bytes()))
    with pytest.raises(InputError, match=f"data_batch_3 is .*{message}"):
        load("cifar10s", tmp_path)


def test_the_folder_itself_or_its_parent(tree):
    root = tree("cifar10_batches")
    assert essence(load("cifar10s", root / "cifar-10-batches-py")) == essence(load("cifar10s", root))
