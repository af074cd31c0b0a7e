import numpy as np
import pytest

from orbis_ray.errors import InputError
from tests import trees
from tests.readers import essence, load, sizes


@pytest.fixture(scope="module")
def cifar(tmp_path_factory):
    return trees.cifar10_batches(tmp_path_factory.mktemp("cifar"))


def test_validation_is_cut_from_the_end_of_each_group(cifar):
    whole, cut = (load("cifar10s", cifar, 0.25, val_fraction=share) for share in (0, "20%"))
    assert sizes(cut) == {"train": 320, "val": 80, "test": 40}
    train, val = cut.splits["train"], cut.splits["val"]
    assert np.bincount(val.labels.label[~val.labels.aligned]).tolist() == [2] * 10
    assert sorted([*train.inputs.digests, *val.inputs.digests], key=bytes) == sorted(
        whole.splits["train"].inputs.digests, key=bytes
    )


@pytest.mark.parametrize("variant", ["grey", "gtct"])
def test_a_small_training_set_loses_nothing_to_validation(cifar, variant):
    plain, cut = (load("cifar10s", cifar, variant=variant, fraction=0.5, val_fraction=share) for share in (0, 0.25))
    assert essence(cut)[-1]["train"] == essence(plain)[-1]["train"]
    assert sizes(cut)["val"] == 100


def test_refusals(cifar, tmp_path):
    with pytest.raises(InputError, match="validation split of its own"):
        load("waterbirds", trees.waterbirds(tmp_path), val_fraction=0.1)
    with pytest.raises(InputError, match="no image at all"):
        load("cifar10s", cifar, val_fraction=1e-4)
    with pytest.raises(InputError, match=r"data.val_fraction.*no train images"):
        load("cifar10s", cifar, val_fraction=1)
