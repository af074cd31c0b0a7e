import shutil

import numpy as np
import pytest
from pydantic import ValidationError

from orbis_ray.data.images.collection import MadeImages
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.data.subsets import SubsetSettings, with_fewer_images
from orbis_ray.errors import InputError
from tests import trees
from tests.readers import load, names, sizes


def kept(counts, **settings):
    """The training split that is left of `counts[class][bias]` images, where class k is aligned with bias k % 2."""
    label, bias = (np.repeat(index.ravel(), np.ravel(counts)) for index in np.indices(np.shape(counts)))
    train = Split(MadeImages.of("image", len(label), trees.picture, (), 0), Labels(label, bias, bias == label % 2))
    return with_fewer_images(Manifest([], {"train": train}, ""), SubsetSettings(**settings)).splits["train"]


def group_sizes(split):
    return np.bincount(2 * split.labels.label + split.labels.bias).tolist()


def test_the_limited_cifar10s_has_238_and_12():
    train = kept([[4750, 250], [250, 4750]] * 5, fraction="5%")
    assert group_sizes(train) == [238, 12, 12, 238] * 5
    assert names(train.inputs)[237:239] == ["image #237", "image #4750"]


def test_many_small_groups_keep_their_share():
    train = kept([[97, 3], [3, 97]] * 10 + [[94, 3], [4, 92]] * 10, fraction=0.1)
    assert len(train) == 393


@pytest.mark.parametrize(("aligned", "conflicting"), [(15206, 154), (9504, 96), (19008, 0), (17180, 192)])
def test_the_counts_of_table_2(aligned, conflicting):
    train = kept([[9504, 96], [96, 9504]], keep_aligned=aligned, keep_conflicting=conflicting)
    assert group_sizes(train) == [aligned // 2, conflicting // 2, conflicting // 2, aligned // 2]


def test_a_smaller_count_is_a_subset_and_a_percentage_is_a_count():
    few, many, half = (set(names(kept([[40, 4], [4, 40]], keep_aligned=count).inputs)) for count in (10, 40, "50%"))
    assert few < many == half


def test_impossible_counts(tree):
    with pytest.raises(InputError, match=r"data.keep_conflicting: 9 is more than the 8 conflicting"):
        kept([[40, 4], [4, 40]], keep_conflicting=9)
    with pytest.raises(InputError, match="does not say which training images are aligned"):
        load("folder", tree("folder"), keep_aligned=5)
    with pytest.raises(InputError, match=r"data.fraction.* has no training images of the class"):
        load("folder", tree("folder"), fraction=0.04)
    for value in (-1, 0.5, "120%", "many", True):
        with pytest.raises(ValidationError):
            SubsetSettings(keep_aligned=value)


def test_validation_cut_from_training(tree):
    splits = load("bar", tree("bar_original"), val_fraction=0.25).splits
    assert [name[-5] for name in names(splits["val"].inputs)] == ["3"] * 6
    assert [name[-5] for name in names(splits["train"].inputs)] == ["0", "1", "2"] * 6


def test_curated_extra_images(tree):
    manifest = load("bffhq", tree("bffhq"), 0.005, extra=tree("curated"), extra_per_class=3)
    train = manifest.splits["train"]
    assert sizes(manifest) == {"train": 26 + 6, "val": 6, "test": 8}
    assert [name[-14:] for name in names(train.inputs)[26:]] == [f"{c}/curated{n}.png" for c in "01" for n in range(3)]
    assert train.labels.label[26:].tolist() == [0, 0, 0, 1, 1, 1]
    assert train.labels.bias is None


def test_random_extra_images_are_balanced_and_never_held_out(tree, tmp_path):
    shutil.copytree(tree("bffhq") / "test", trees.open_folder(tmp_path, 6) / "leaked")
    train = load("bffhq", tree("bffhq"), 0.005, extra=tmp_path, extra_labels="random", extra_per_class=3).splits[
        "train"
    ]
    assert sorted(names(train.inputs)[26:]) == [f"{tmp_path}/{number:05}.png" for number in range(6)]
    assert np.bincount(train.labels.label[26:]).tolist() == [3, 3]


def test_wrong_extra_images(tree, tmp_path):
    def refused(message, **settings):
        with pytest.raises(InputError, match=message):
            load("bffhq", tree("bffhq"), 0.005, **settings)

    refused("names no class.*Accepted: 0, 1", extra=trees.curated(tmp_path / "named", ["young"]))
    refused("5 is more than the 4", extra=tree("curated"), extra_per_class=5)
    refused("needs a number of images", extra=tree("curated"), extra_labels="random")
    refused("needs data.extra", extra_labels="random")
