import shutil

import numpy as np
import pytest

from orbis_ray.data.sets.celeba import ATTRIBUTES
from orbis_ray.errors import InputError
from tests import trees
from tests.forms import CSV_FORMS, TEXT_FORMS, rewrite
from tests.readers import essence, load, names, sizes

COUNT = 24
NAMES, PARTITIONS, VALUES = trees.celeba_truth(COUNT)


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    return {
        name: trees.celeba(tmp_path_factory.mktemp(name), name, COUNT) for name in ("torchvision", "kaggle", "official")
    }


@pytest.fixture
def changed(layouts, tmp_path):
    def read(layout, change, pattern="list_*"):
        root = shutil.copytree(layouts[layout], tmp_path / layout)
        for file in root.rglob(pattern):
            rewrite(file, change(file.read_text()))
        return load("celeba", root, target="all")

    return read


@pytest.mark.parametrize(("target", "column"), [("Blond_Hair", 9), ("heavy makeup", 18)])
def test_one_attribute(layouts, target, column):
    manifest = load("celeba", layouts["torchvision"], target=target)
    assert sizes(manifest) == {"train": 16, "val": 4, "test": 4}
    for number, split in enumerate(manifest.splits.values()):
        rows = np.flatnonzero(number == PARTITIONS)
        assert [name[-10:] for name in names(split.inputs)] == [NAMES[row] for row in rows]
        assert split.labels.label.tolist() == (VALUES[rows, column] == 1).tolist()
        assert split.labels.bias.tolist() == (VALUES[rows, 20] == 1).tolist()
        assert split.labels.aligned.tolist() == (VALUES[rows, column] != VALUES[rows, 20]).tolist()


def test_all_attributes_with_the_unscored_last(layouts):
    manifest = load("celeba", layouts["torchvision"], target="all")
    assert (manifest.task, manifest.headline, len(manifest.classes)) == ("celeba_attributes", "weighted_map", 39)
    assert manifest.classes[34:] == ["5_o_Clock_Shadow", "Goatee", "Mustache", "Sideburns", "Wearing_Necktie"]
    columns = [ATTRIBUTES.index(name) for name in manifest.classes]
    np.testing.assert_array_equal(manifest.splits["train"].labels.label, VALUES[:16, columns] == 1)


def test_a_fraction_is_the_first_of_each_gender(layouts):
    manifest = load("celeba", layouts["torchvision"], target="all", fraction=0.25)
    assert [name[-10:] for name in names(manifest.splits["train"].inputs)] == NAMES[:4]
    assert len(manifest.splits["test"]) == 4


def test_the_layouts_agree(layouts):
    expected = essence(load("celeba", layouts["torchvision"] / "celeba"))
    assert [essence(load("celeba", root)) for root in layouts.values()] == [expected] * 3


@pytest.mark.parametrize("form", CSV_FORMS)
def test_every_form_of_the_csv_files(layouts, changed, form):
    assert essence(changed("kaggle", CSV_FORMS[form])) == essence(load("celeba", layouts["kaggle"], target="all"))


SPACED_FORMS = TEXT_FORMS | {
    "tabs": lambda text: "\n".join("\t".join(line.split()) for line in text.splitlines()),
    "no count": lambda text: text.removeprefix(f"{COUNT}\n"),
    "lower case": str.lower,
    "zeros": lambda text: text.replace("-1", "0"),
    "a name for the file column": lambda text: text.replace("5_o_Clock", "image_id 5_o_Clock"),
}


@pytest.mark.parametrize("form", SPACED_FORMS)
def test_every_form_of_the_text_files(layouts, changed, form):
    assert essence(changed("official", SPACED_FORMS[form])) == essence(load("celeba", layouts["kaggle"], target="all"))


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("list_attr*", lambda text: "<!DOCTYPE html><title>Google Drive - Quota exceeded", "page of HTML"),
        ("list_attr*", lambda text: text[: text.index("000020")], "lacks 000020.jpg.*cut short"),
        ("list_attr*", lambda text: text[:-8], "line 26: Wearing_Necklace is '-'"),
        ("list_eval*", lambda text: text.replace("000003.jpg 0", "000003.jpg 3"), "line 3: partition is '3'"),
        ("list_eval*", lambda text: text + "000001.jpg 2", "line 25: 000001.jpg is also on line 1"),
        ("list_eval*", lambda text: text.replace("000003.jpg 0\n", ""), "lacks 000003.jpg"),
    ],
)
def test_wrong_files(changed, pattern, change, message):
    with pytest.raises(InputError, match=message):
        changed("official", change, pattern)


@pytest.mark.parametrize(("target", "message"), [("blonde_hair", "Did you mean 'blond_hair'"), ("Male", "cannot be")])
def test_a_wrong_target(layouts, target, message):
    with pytest.raises(InputError, match=message):
        load("celeba", layouts["kaggle"], target=target)
