import shutil

import pytest
from PIL import Image

from orbis_ray.cli import starter
from orbis_ray.cli.init import init
from orbis_ray.errors import InputError
from orbis_ray.runner import Invocation, Options
from orbis_ray.spec.sweep_file import load_sweep_file
from tests import trees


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
    assert planned() == ["vanilla", "lff", "vanilla+orbis", "lff+orbis"]


def test_a_table_in_the_folder_is_preferred_and_moves_with_the_file(tree, tmp_path):
    folder = shutil.copytree(tree("table").parent, tmp_path / 'a/my "photos": #1')
    (folder / "budget.csv").write_text("item,price\nlens,100\n")
    init(str(folder), file="a/first.yaml")
    assert "# Aligned: cat with dark; dog with bright" in (tmp_path / "a/first.yaml").read_text()
    (tmp_path / "a").rename("b")
    assert planned("b/first.yaml") == ["vanilla", "lff", "groupdro"]


def test_a_second_table_is_never_chosen_silently_and_litter_is_no_table(tree, tmp_path):
    folder = shutil.copytree(tree("table").parent, tmp_path / "photos")
    (folder / "._labels.csv").write_bytes(b"\0\5\26\7")
    init(str(folder))
    shutil.copy(folder / "labels.csv", folder / "labels - Copy.csv")
    with pytest.raises(InputError, match=r"several tables of images: labels - Copy.csv, labels.csv"):
        init(str(folder), file="second.yaml")


def test_the_commented_lines_work(tree, tmp_path):
    init(str(tree("folder")))
    trees.open_folder(tmp_path / "photos", 20)
    header, _, settings = (tmp_path / "sweep.yaml").read_text().partition("base:")
    lines = [line.replace("# ", "", 1) if line.lstrip().startswith("#") else line for line in settings.splitlines()]
    (tmp_path / "sweep.yaml").write_text(header + "base:" + "\n".join(lines))
    assert len(planned()) == 8


@pytest.mark.parametrize(
    ("source", "name", "rho"), [("bar_original", "bar", None), ("bar", "bar", "1%"), ("bffhq", "bffhq", None)]
)
def test_a_benchmark_is_known_by_its_folder(tree, tmp_path, source, name, rho):
    init(str(shutil.copytree(tree(source), tmp_path / name)))
    assert (base()["dataset"], base().get("rho")) == (name, rho)
    assert planned()


def test_a_larger_machine_gets_larger_images(tree, tmp_path, monkeypatch):
    for file in shutil.copytree(tree("folder"), tmp_path / "large").rglob("*.png"):
        Image.open(file).resize((256, 256), Image.Resampling.NEAREST).save(file)
    init("large", file="two.yaml")
    monkeypatch.setattr(starter, "local_cpus", lambda: 256)
    init("large", file="many.yaml")
    init(str(tree("folder")), file="small.yaml")
    assert (
        base("small.yaml")["data.size"] == 64 <= base("two.yaml")["data.size"] < base("many.yaml")["data.size"] == 224
    )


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
