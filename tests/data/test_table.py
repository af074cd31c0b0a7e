import os
import random
import shutil

import numpy as np
import pytest

from orbis_ray.data.alignment import most_over_represented
from orbis_ray.errors import InputError
from tests.forms import CSV_FORMS, rewrite
from tests.readers import essence, load, names, sizes


@pytest.fixture(scope="module")
def clean(tree):
    return tree("table").read_text()


@pytest.fixture(scope="module")
def read(tree, tmp_path_factory):
    """Loads some text as a CSV beside the images."""
    folder = shutil.copytree(tree("table").parent, tmp_path_factory.mktemp("tables") / "copy")
    return lambda text, **settings: load("table", rewrite(folder / "mine.csv", text), **settings)


def without_bias(text, split):
    return "".join((line.rpartition(",")[0] + ",NA" if f",{split}," in line else line) + "\n" for line in text.split())


def test_labels_and_alignment(read, clean):
    manifest = read(clean)
    assert (manifest.classes, manifest.bias_values, manifest.headline) == (
        ["cat", "dog"],
        ["bright", "dark"],
        "unbiased",
    )
    assert sizes(manifest) == {"train": 24, "val": 20, "test": 8}
    train = manifest.splits["train"]
    assert [name.split("/")[-2] for name in names(train.inputs)] == ["cat"] * 12 + ["dog"] * 12
    assert train.labels.label.tolist() == [0] * 12 + [1] * 12
    assert train.labels.bias.tolist() == [1] * 10 + [0] * 12 + [1] * 2
    assert train.labels.aligned.tolist() == ([True] * 10 + [False] * 2) * 2
    assert "cat with dark; dog with bright" in manifest.notes[-1]


@pytest.mark.parametrize("form", CSV_FORMS)
def test_every_form_gives_the_same_data(read, clean, form):
    assert essence(read(CSV_FORMS[form](clean))) == essence(read(clean))


def test_notes_and_numbers_in_other_columns(read, clean):
    header, *rows = clean.split()
    text = "".join([f"id,{header},notes\n", *(f"#{at},{row},\n" for at, row in enumerate(rows))])
    assert essence(read(text.replace(",\n", ',"blurry,\nand, I think, dark, too"\n', 1))) == essence(read(clean))
    assert essence(read(f"{clean}# checked, 2024\n# a, b, c, d, e, f\n")) == essence(read(clean))
    with pytest.raises(InputError, match=r"line 2: .*closing quote"):
        read(text.replace(",\n", ',"blurry\n', 1).replace(",\n", ',"sharp"\n', 3))


def test_split_names_in_any_spelling(read, clean):
    spelt = clean.replace(",train,", ",Training,").replace(",val,", ",VALID,").replace(",test,", ",Test,")
    assert essence(read(spelt)) == essence(read(clean))


def test_numbers_as_labels(read, clean):
    manifest = read(clean.replace(",cat,", ",10.0,", 3).replace(",cat,", ",10,").replace(",dog,", ",9,"))
    assert manifest.classes == ["9", "10"]
    assert manifest.splits["test"].labels.label.tolist() == [1] * 4 + [0] * 4


def test_other_column_names(read, clean):
    renamed = clean.replace("path,label,split,bias", "File Name,species,set,fur")
    columns = {"path_column": "file_name", "label_column": "species", "split_column": "set", "bias_column": "fur"}
    assert essence(read(renamed, **columns)) == essence(read(clean))


def test_without_bias_it_is_the_folder(read, clean, tree):
    assert essence(read(clean, bias_column=None)) == essence(load("folder", tree("table").parent))


def test_aligned_overrides_one_class(read, clean):
    manifest = read(clean, aligned={"Cat": "bright"})
    assert manifest.splits["test"].labels.aligned.tolist() == [False, False, True, True, True, True, False, False]
    with pytest.raises(InputError, match=r"no bias value 'brihgt'. Did you mean 'bright'"):
        read(clean, aligned={"cat": "brihgt"})


def test_bias_values_on_held_out_splits_only(read, clean):
    text = without_bias(clean, "train")
    manifest = read(text)
    assert manifest.bias_values == ["bright", "dark"]
    assert manifest.splits["train"].labels.bias is None
    assert manifest.splits["test"].labels.aligned is None
    told = read(text, aligned={"cat": "dark", "dog": "bright"})
    assert essence(told)[-1]["test"] == essence(read(clean))[-1]["test"]
    with pytest.raises(InputError, match="add the class 'dog'"):
        read(text, aligned={"cat": "dark"})


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([[716, 669], [229, 14]], [1, 0]),  # the first value is the commonest in both classes
        ([[94, 5, 1], [5, 95, 0]], [0, 1]),  # the third is seen once
    ],
)
def test_most_over_represented(counts, expected):
    label, bias = (np.repeat(index.ravel(), np.ravel(counts)) for index in np.indices(np.shape(counts)))
    assert most_over_represented(label, bias, *np.shape(counts)).argmax(1).tolist() == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label", "kind", "no column 'label'.*path, kind, split, bias.*data.label_column"),
        ("label,split,bias", "class,split,y", "'class' or 'y' could be data.label_column"),
        ("bias", "Label", "two columns are named 'label'"),
        (",cat,", ",,", "line 2: label is empty"),
        (",cat,", ",#N/A,", "line 2: label is '#N/A'"),
        (",cat,", ",Cat,", "'Cat' and 'cat' differ only in case"),
        (",cat,", ",cat.,", "'cat' and 'cat.' differ only"),
        (",cat,", ",cat,tabby,", "line 2: it has 5 cells"),
        (",cat,", ',"cat,', "line 2"),
        (",dark", ',"dark', "line 2: .*closing quote"),
        ("train/cat/000.png", "#train/cat/000.png", "line 2: it starts with #"),
        (",train,", ",0,", "line 2: split is '0'. Accepted: train"),
        (",cat,test", ",fox,test", "no training images of the class 'fox'"),
        ("000.png", "gone.png", r"lists .*train/cat/gone.png, which does not exist"),
        ("train/cat/000.png", "", "line 2: path is empty"),
        ("train/cat/000.png", "test/cat/044.png", "line 46: .*another split, label or bias on line 2"),
        ("train/cat/000.png", "https://images.invalid/1.png", "web addresses"),
        ("path", "<!DOCTYPE html>\npath", "page of HTML"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(read, clean, old, new, message):
    with pytest.raises(InputError, match=message):
        read(clean.replace(old, new, 1))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"\x89PNG\r\n\0\0", "is not text"),
        ("a.parquet", b"PAR1", "not a whole Parquet file"),
        ("a.jsonl", b'{"path": "a.png", "label": 1}\n{"path"', "line 2: this is not JSON"),
        ("a.xls", b"", "Save it as .xlsx"),
        ("a.csv", b"", "is empty"),
        ("a.csv", b"path,label,split\n", "no rows"),
        ("a.xlsx", b"PK\3\4", "not a whole Excel workbook"),
    ],
)
def test_a_file_that_is_no_table(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load("table", tmp_path / name)


def test_a_class_that_test_lacks_is_noted(read, clean):
    manifest = read("\n".join(line for line in clean.split() if ",dog,test," not in line))
    assert any("test split has no images of dog" in note for note in manifest.notes)


PIECES = [
    *",;\t|\"' \n\r#\\/.~0\0\ufeff\xa0\u2028é",
    "path",
    "label",
    "split",
    "bias",
    "test",
    "NA",
    "1.0",
    "..",
    "x" * 300,
]


def mutated(text, draws):
    for _ in range(draws.randint(1, 4)):
        start = draws.randrange(len(text) + 1) if draws.random() < 0.7 else draws.randrange(25)
        end = start + draws.choice([0, 0, 1, 3, 30, 3000])
        text = text[:start] + draws.choice([*PIECES, "", text[start:end] * 2]) + text[end:]
    return text


def test_a_damaged_table_gives_sound_data_or_an_input_error(read, clean):
    draws, loaded = random.Random(0), 0
    for _ in range(int(os.environ.get("FUZZ_RUNS", 200))):
        try:
            manifest = read(mutated(clean, draws))
        except InputError:
            continue
        loaded += 1
        for split in manifest.splits.values():
            assert len(split.inputs) == len(split.labels) > 0
            assert 0 <= split.labels.label.min() <= split.labels.label.max() < len(manifest.classes)
    assert loaded > 10
