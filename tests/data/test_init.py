import shutil

import numpy as np
import pytest
from PIL import Image

from orbis_ray.cli.init import init
from orbis_ray.cli.parts import starter
from orbis_ray.errors import InputError
from orbis_ray.runner import Invocation, Options
from orbis_ray.spec.sweep_file import load_sweep_file
from tests import trees

ROWS = ["vanilla", "lff", "groupdro+committee"]


@pytest.fixture(autouse=True)
def on_two_cores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORBIS_DEVICE", "cpu")
    monkeypatch.setattr(starter, "local_cpus", lambda: 2)


def base(file="sweep.yaml"):
    return {key: given.value for key, given in load_sweep_file(file).base.items()}


def planned(file="sweep.yaml"):
    with Invocation.open(file, (), Options("runs", None)) as invocation:
        return [cell.variant for cell in invocation.forecast().plan.cells]


def test_a_folder_with_an_open_set(tree):
    init(str(tree("folder")), str(tree("open_folder")))
    assert (base()["dataset"], base()["open.root"]) == ("folder", str(tree("open_folder")))
    assert planned() == [*ROWS, "vanilla+orbis", "lff+orbis", "no-shortcut"]


def test_a_table_in_the_folder_is_preferred_and_moves_with_the_file(tree, tmp_path):
    folder = shutil.copytree(tree("table").parent, tmp_path / 'a/my "photos": #1')
    (folder / "budget.csv").write_text("item,price\nlens,100\n")
    init(str(folder), file="a/first.yaml")
    assert "# Aligned: cat with dark; dog with bright" in (tmp_path / "a/first.yaml").read_text()
    (tmp_path / "a").rename("b")
    assert planned("b/first.yaml") == [*ROWS, "groupdro", "no-shortcut"]


def test_a_second_table_is_never_chosen_silently_and_litter_is_no_table(tree, tmp_path):
    folder = shutil.copytree(tree("table").parent, tmp_path / "photos")
    (folder / "._labels.csv").write_bytes(b"\0\5\26\7")
    init(str(folder))
    shutil.copy(folder / "labels.csv", folder / "labels - Copy.csv")
    with pytest.raises(InputError, match=r"several tables of data: labels - Copy.csv, labels.csv"):
        init(str(folder), file="second.yaml")


def test_the_commented_lines_work(tree, tmp_path):
    init(str(tree("folder")))
    header, _, settings = (tmp_path / "sweep.yaml").read_text().partition("base:")
    lines = [line.replace("# ", "", 1) if line.lstrip().startswith("#") else line for line in settings.splitlines()]
    (tmp_path / "sweep.yaml").write_text(header + "base:" + "\n".join(lines))
    assert len(planned()) == 2 * (len(ROWS) + 1)


@pytest.mark.parametrize(
    ("source", "folder", "name", "rho"),
    [
        ("bar_original", "actions", "bar", None),
        ("bar", "bar", "bar", "1%"),
        ("bffhq", "bffhq", "bffhq", None),
        ("waterbirds", "waterbird_complete95_forest2water2", "waterbirds", None),
        ("celeba", "faces", "celeba", None),
        ("mnist", "digits", "cmnist", None),
        ("urbancars", "cars", "urbancars", None),
        ("folder", "waterbirds", "folder", None),
    ],
)
def test_a_benchmark_is_known_by_its_folder(tree, tmp_path, source, folder, name, rho):
    init(str(shutil.copytree(tree(source), tmp_path / folder)))
    assert (base()["dataset"], base().get("rho")) == (name, rho)


def test_a_layout_that_benchmarks_share_is_not_guessed(tree):
    with pytest.raises(InputError, match="--set dataset="):
        init(str(tree("bffhq")))
    init(str(tree("bffhq")), overrides=["dataset=bffhq"])
    assert base()["dataset"] == "bffhq"


def test_texts_start_from_frozen_features(tmp_path):
    for split in ("train", "test"):
        (tmp_path / f"{split}.csv").write_text(
            "review,stars\n" + "".join(f"{split} {at},{at % 2}\n" for at in range(9))
        )
    with pytest.raises(InputError, match=r"Its columns are: review, stars.*--set data\.label_column=NAME"):
        init(".")
    init(".", overrides=["data.label_column=stars"])
    assert (base()["model"][:3], base()["train.freeze"], base()["data.label_column"]) == ("hf:", "backbone", "stars")


def test_features_are_the_columns_that_are_no_identifiers_or_else_an_array(tmp_path):
    rows = "".join(
        f"{at},person {at},{20 + at * at % 17},{('cook', 'clerk')[at % 3 == 0]},{at % 2}\n" for at in range(20)
    )
    (tmp_path / "people.csv").write_text(f"id,name,age,job,target\n{rows}")
    trees.save(tmp_path / "logo.png")
    init("people.csv")
    assert base()["data.feature_columns"] == ["age", "job"]
    assert planned() == [*ROWS, "no-shortcut"]
    (tmp_path / "people.csv").write_text("id,label\n" + "".join(f"{at},{at % 2}\n" for at in range(20)))
    np.save(tmp_path / "x.npy", np.eye(20))
    init(".", file="array.yaml")
    assert base("array.yaml")["data.features"].endswith("/x.npy")


def test_a_larger_machine_gets_larger_images(tree, tmp_path, monkeypatch):
    for file in shutil.copytree(tree("folder"), tmp_path / "large").rglob("*.png"):
        Image.open(file).resize((256, 256), Image.Resampling.NEAREST).save(file)
    monkeypatch.setattr(starter, "_SECONDS_FOR_DETAIL", 0.5)
    init("large", file="two.yaml")
    monkeypatch.setattr(starter, "local_cpus", lambda: 256)
    init("large", file="many.yaml")
    init(str(tree("folder")), file="small.yaml")
    assert [base(f"{name}.yaml")["data.size"] for name in ("small", "two", "many")] == [112, 112, 224]
    assert base("two.yaml")["train.freeze"] == "backbone"


def test_nothing_is_overwritten(tree, tmp_path):
    (tmp_path / "sweep.yaml").write_text("mine")
    with pytest.raises(InputError, match=r"sweep.yaml exists"):
        init(str(tree("folder")))
    assert (tmp_path / "sweep.yaml").read_text() == "mine"


def test_wrong_data_writes_nothing(tree, tmp_path):
    with pytest.raises(InputError, match="train/<class>/"):
        init(str(tree("open_folder")))
    table = trees.table(tmp_path / "photos")
    table.write_text(table.read_text().replace(",val,", ",holdout,"))
    with pytest.raises(InputError, match="line 26: split is 'holdout'"):
        init("photos")
    assert not (tmp_path / "sweep.yaml").exists()
