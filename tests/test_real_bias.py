"""The studies on UTKFace, Adult and COMPAS: their script writes the tables, and their sweep files run on those."""

import pickle
import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests import trees
from tests.sweeps import ENVIRONMENT, ROOT

STUDY = ROOT / "ablations/real_bias"
PEOPLE = 240


def write_study(folder):
    """The three files of the DL-Fairness-Study's repository that hold its splits."""
    splits = folder / "data/utkface/pickles/biased_utk_face-target_gender-bias_race-0.9"
    for path in (splits, folder / "data/clusters"):
        path.mkdir(parents=True)
    for name, numbers in (("train", np.arange(40)), ("test", np.arange(40, 120))):
        rows = np.array([f"{number}.jpg" for number in numbers]), numbers % 2 * 1.0, numbers // 2 % 2 * 1.0
        (splits / f"{name}_dataset.pkl").write_bytes(pickle.dumps(rows))
    (folder / "data/clusters/utk_face_rand_indices_race.pkl").write_bytes(pickle.dumps(np.arange(80)[::-1]))


def write_adult(folder, rng):
    def line(number, stop):
        race, sex = ("White", "Black", "Other")[number // 4 % 3], ("Male", "Female")[number // 2 % 2]
        job, income = "?" if number == 0 else "Sales", ("<=50K", ">50K")[number % 2]
        age, years, gain, loss, hours = rng.integers(1, 60, 5)
        cells = [age, "Private", 1, "HS", years, "Single", job, "Own", race, sex, gain, loss, hours, "Peru", income]
        return ", ".join(map(str, cells)) + stop + "\n"

    (folder / "adult.data").write_text("".join(line(number, "") for number in range(PEOPLE)))
    (folder / "adult.test").write_text("|1x3 Cross validator\n" + "".join(line(n, ".") for n in range(PEOPLE)))


def write_compas(path, rng):
    counts = ("age", "juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count")
    number = np.arange(PEOPLE)
    columns = {name: rng.integers(0, 9, PEOPLE) for name in counts}
    columns |= {"sex": np.where(number // 2 % 2, "Male", "Female"), "two_year_recid": number % 2}
    columns |= {"race": np.where(number // 4 % 2, "Caucasian", "Asian"), "is_recid": np.where(number == 1, -1, 0)}
    columns |= {"days_b_screening_arrest": np.where(number == 2, 31, 30), "c_charge_degree": "F", "age_cat": "young"}
    pd.DataFrame(columns | {"score_text": np.where(number == 3, "N/A", "Low"), "c_charge_desc": "Theft"}).to_csv(path)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    write_study(root / "study")
    write_adult(root, rng)
    write_compas(root / "compas.csv", rng)
    for number in range(120):
        trees.save(root / f"utkface/images/{number}.jpg", number % 2, number // 2 % 2)
    with pytest.MonkeyPatch.context() as patch:
        for name, source, out in (
            ("utkface", "study", "utkface"),
            ("adult", "", "ffb"),
            ("compas", "compas.csv", "ffb"),
        ):
            patch.setattr(sys, "argv", ["", name, str(root / source), str(root / out)])
            runpy.run_path(str(STUDY / "make_tables.py"), run_name="__main__")
    return root


def test_utkface_has_the_studys_splits_and_names(data):
    table = pd.read_csv(data / "utkface/utkface_race.csv").set_index("path")
    assert table.loc["images/1.jpg"].tolist() == ["female", "white", "train"]
    assert table.loc["images/118.jpg"].tolist() == ["male", "other", "val"]
    assert table["split"].value_counts().to_dict() == {"train": 40, "val": 40, "test": 40}


def test_ffbs_tables_have_its_rows_and_ten_splits_that_differ(data):
    sizes = {"adult_sex": 2 * (PEOPLE - 1), "adult_race": 2 * (PEOPLE * 2 // 3 - 1), "compas_race": PEOPLE - 3}
    for name, size in sizes.items():
        table = pd.read_csv(data / f"ffb/{name}.csv")
        splits = table.filter(like="split_")
        assert len(table) == size and set(table["label"]) == {0, 1} and table["bias"].nunique() == 2
        assert f"x_{name.partition('_')[2]}" not in table
        assert len(splits.T.drop_duplicates()) == 10
        assert (splits == "train").mean().tolist() == pytest.approx([0.4] * 10, abs=0.01)


def test_the_sweep_files_run(data, tmp_path):
    """In another process, since their plug-ins would stay registered in this one."""
    tiny = {"seeds": 1, "device": "cpu", "train.steps": 2, "train.batch_size": 16}
    small = tiny | {"model": "cnn", "cnn.widths": [4, 8], "data.size": 12}
    overrides = {
        "utkface": small,
        "utkface_frozen": small | {"train.lr": 1e-3, "search.seeds": 1, "seeds": {"up_to": 3}},
    }
    overrides["ffb"] = tiny | {"data.split_column": "split_3"}
    code = (
        f"from orbis_ray import run_sweep\nfor name, given in {overrides!r}.items():\n"
        f"    run_sweep(f'{STUDY}/{{name}}.yaml', overrides=given, out='.', tracking=False, in_process=True)"
    )
    subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT | {"DATA": str(data)}, cwd=tmp_path, check=True)
    utkface, frozen, ffb = (pd.read_csv(tmp_path / n / "results.csv") for n in ("utkface", "utkface-frozen", "ffb"))
    assert [list(rows["status"]) for rows in (utkface, ffb)] == [["done"] * 5, ["done"] * 4]
    assert set(frozen["status"]) == {"done"} and frozen["method"].nunique() == 6
    larger, summed = ffb["test_equalised_odds_gap"], ffb["test_summed_odds_gap"]
    assert summed.between(larger - 1e-9, 2 * larger + 1e-9).all() and (summed > larger).any()
