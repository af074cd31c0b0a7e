"""One table, in every format and layout that people have it in."""

import csv
import json
import shutil

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from orbis_ray.errors import InputError
from tests import trees
from tests.readers import essence, load, pixels, sizes
from tests.sweeps import brief, run


@pytest.fixture
def root(tree, tmp_path):
    return shutil.copytree(tree("table").parent, tmp_path / "photos", ignore=shutil.ignore_patterns("*.csv"))


@pytest.fixture(scope="module")
def rows(tree):
    with tree("table").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def clean(tree):
    return essence(load("table", tree("table")))


def write(path, rows, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=7)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        book.active.append(["Read me"])
        page = book.create_sheet("data")
        for cells in (["The label of each image"], [], list(rows[0]), *(list(row.values()) for row in rows)):
            page.append(cells)
        book.save(path)
    else:
        with path.open("w", newline="", encoding=encoding) as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    return path


def changed(rows, **changes):
    """Each change is a function of the row, or None to drop the column."""
    new = [row | {name: change(row) for name, change in changes.items() if change} for row in rows]
    return [{name: cell for name, cell in row.items() if changes.get(name, True)} for row in new]


def base_name(row):
    return row["path"].rpartition("/")[2]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.jsonl", "a.txt"])
def test_every_format(root, rows, clean, name):
    assert essence(load("table", write(root / name, rows))) == clean


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_every_encoding(root, rows, encoding):
    accented = changed(rows, label=lambda row: row["label"].replace("cat", "çà€"))
    assert load("table", write(root / "a.csv", accented, encoding)).classes == ["dog", "çà€"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.jsonl"])
def test_cells_stay_text(root, rows, name):
    coded = changed(rows, label=lambda row: {"cat": "007", "dog": "NA"}[row["label"]])
    assert load("table", write(root / name, coded)).classes == ["007", "NA"]


def test_subpopbench_headers_codes_and_paths(root, rows, clean):
    theirs = [
        {"filename": f"/home/them/data/{row['path']}", "y": row["label"], "a": row["bias"]}
        | {"split": ["train", "val", "test"].index(row["split"])}
        for row in rows
    ]
    manifest = load("table", write(root / "a.csv", theirs))
    assert essence(manifest) == clean
    notes = " ".join(manifest.notes)
    assert "image 'filename'; class 'y'; split 'split'; bias 'a'" in notes
    assert "'0' is train, '1' is val, '2' is test" in notes
    write(root / "metadata_metashift.csv", theirs)
    assert essence(load("metashift", root)) == (*clean[:2], "worst_group", *clean[3:])


@pytest.mark.parametrize("path", [base_name, lambda row: base_name(row)[:-4], lambda row: f"photos/{row['path']}"])
def test_images_are_found_below_the_table(root, rows, clean, path):
    assert essence(load("table", write(root / "a.csv", changed(rows, path=path)))) == clean


def test_images_elsewhere_or_twice_need_the_setting(root, rows, clean, tmp_path):
    table = write(tmp_path / "labels/a.csv", rows)
    with pytest.raises(InputError, match=r"none of the 0 images below .*data\.images"):
        load("table", table)
    assert essence(load("table", table, images=root)) == clean
    shutil.copytree(root, tmp_path / "masks")
    with pytest.raises(InputError, match=r"could be .*masks/.* or .*photos/.*data\.images"):
        load("table", write(tmp_path / "a.csv", rows))


def test_a_missing_file_is_never_replaced_by_its_namesake(root, rows):
    (root / "train/cat/000.png").rename(root / "000.png")
    with pytest.raises(InputError, match=r"train/cat/000\.png, which does not exist"):
        load("table", write(root / "a.csv", changed(rows, path=lambda row: f"/theirs/{row['path']}")))


@pytest.mark.parametrize("pattern", ["{}/metadata.csv", "fair_label_{}.csv", "data/{}-00000-of-00001.parquet"])
def test_a_table_for_each_split(root, rows, clean, pattern):
    for split in ("train", "val", "test"):
        part = changed([row for row in rows if row["split"] == split], split=None)
        if "metadata" in pattern:
            part = changed(part, path=None, file_name=lambda row: row["path"].partition("/")[2])
        if "parquet" in pattern:
            part = changed(part, path=None, image=lambda row: {"bytes": (root / row["path"]).read_bytes(), **row})
        write(root / pattern.format(split), part[::-1])
    manifest = load("table", root)
    assert essence(manifest) == clean
    np.testing.assert_array_equal(
        pixels(manifest.splits["val"].inputs), pixels(load("folder", root).splits["val"].inputs)
    )


def test_hugging_face_class_names_and_an_unlabelled_test_table(tmp_path):
    features = json.dumps({"info": {"features": {"label": {"names": ["sad", "glad"], "_type": "ClassLabel"}}}})
    for split, labels in {"train": [0, 1, -1, 1], "validation": [1, 0], "test": [-1, -1]}.items():
        table = pa.table({"sentence": [f"{split} {at}" for at in range(len(labels))], "label": labels})
        pq.write_table(table.replace_schema_metadata({"huggingface": features}), tmp_path / f"{split}.parquet")
    manifest = load("table", tmp_path)
    assert (manifest.classes, sizes(manifest)) == (["glad", "sad"], {"train": 3, "test": 2})
    assert any("3 rows that are marked as unlabelled" in note for note in manifest.notes)


def test_a_column_for_each_class(root, rows):
    flags = {name: lambda row, name=name: int(row["label"] == name) for name in ("cat", "dog")}
    one_hot = changed(rows, label=None, **flags)
    assert essence(load("table", write(root / "a.csv", one_hot))) == essence(load("table", write(root / "b.csv", rows)))
    one_hot[3]["dog"] = 1
    with pytest.raises(InputError, match="line 5: 2 of the columns cat, dog hold a 1"):
        load("table", write(root / "a.csv", one_hot))


def test_a_split_column_is_known_by_its_cells(root, rows, clean):
    assert essence(load("table", write(root / "a.csv", changed(rows, split=None, phase=lambda r: r["split"])))) == clean


def test_further_splits(root, rows):
    names = {"024.png": "id_val", "025.png": "Mixed-Rand", "026.png": "unused"}
    table = write(root / "a.csv", changed(rows, split=lambda row: names.get(base_name(row), row["split"])))
    with pytest.raises(InputError, match=r"line 27: split is 'Mixed-Rand'.*data\.splits"):
        load("table", table)
    manifest = load("table", table, splits={"Mixed-Rand": "mixed rand", "unused": None})
    assert sizes(manifest) == {"train": 24, "val": 17, "test": 8, "id_val": 1, "mixed_rand": 1}


@pytest.mark.parametrize("codes", [{"train": 1, "val": 1, "test": 0}, {"train": 1, "val": 2, "test": 3}])
def test_doubtful_split_codes_need_the_setting(root, rows, codes):
    table = write(root / "a.csv", changed(rows, split=lambda row: codes[row["split"]]))
    with pytest.raises(InputError, match=r"data\.splits"):
        load("table", table)
    assert sizes(load("table", table, splits={code: name for name, code in reversed(codes.items())}))["test"] == 8


def test_folders_beside_the_splits(root):
    trees.save(root / "id_test/cat/1.png")
    trees.save(root / "spare/cat/2.png")
    manifest = load("folder", root)
    assert sizes(manifest) == {"train": 24, "val": 20, "test": 8, "id_test": 1}
    assert any("ignored: spare" in note for note in manifest.notes)
    assert sizes(load("folder", root, splits={"test": None, "id_test": None})) == {"train": 24, "test": 20}


def test_a_class_may_be_called_train(tmp_path):
    trees.curated(tmp_path, ("car", "test tube", "train"), 10)
    trees.save(tmp_path / "runs/sweep/chart.png")
    (tmp_path / "runs/store/digests").mkdir(parents=True)
    manifest = load("folder", tmp_path)
    assert (manifest.classes, sizes(manifest)) == (["car", "test tube", "train"], {"train": 21, "val": 3, "test": 6})


def test_every_form_is_one_trial(root, rows, tmp_path):
    inside = changed(rows, image=lambda row: {"bytes": (root / row["path"]).read_bytes(), "path": None}, path=None)
    spaced = root / "spaced.txt"
    spaced.write_text("".join(" ".join(cells) + "\n" for cells in (rows[0], *(row.values() for row in rows))))
    for split in ("train", "val", "test"):
        part = changed([row for row in rows if row["split"] == split], split=None, path=lambda row: f"../{row['path']}")
        write(root / f"by_split/{split}.csv", part)
    tables = [write(root / f"a.{suffix}", rows) for suffix in ("csv", "xlsx", "parquet", "jsonl")]
    tables += [write(root / f"{encoding}.csv", rows, encoding) for encoding in ("cp1252", "utf-16")]
    tables += [spaced, root / "by_split", write(tmp_path / "inside.parquet", inside)]
    settings = {"dataset": "table", "model": "mlp", "data.size": 4, "train.steps": 1}
    outcome = run(brief(settings, grid={"data.root": list(map(str, tables))}), tmp_path / "out")
    assert (outcome.counts.rows, outcome.counts.trials, outcome.counts.failed) == (9, 1, 0)
