"""The leaderboards and the open-set study: their searches are fair, and their files run on generated data."""

import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest

from orbis_ray import run_sweep
from orbis_ray.methods import METHODS
from orbis_ray.runner import Invocation, Options
from orbis_ray.spec.search import combinations
from orbis_ray.training.method import Method
from tests import trees
from tests.text_models import tiny_bert

ROOT = Path(__file__).parents[1]
BOARDS = ROOT / "ablations/leaderboard"
TINY = {"seeds": 1, "device": "cpu", "train": {"steps": 2, "batch_size": 16, "eval_every": 2}}


@pytest.fixture(scope="module", autouse=True)
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    trees.mnist(root / "mnist")
    rows = [
        (f"{'not ' * (number % 3 == 0)}{label} film {split} {number}", label, split)
        for split in ("train", "val", "test")
        for label in ("good", "bad")
        for number in range(30)
    ]
    pd.DataFrame(rows, columns=["text", "label", "split"]).to_csv(root / "plain.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["", str(root / "plain.csv"), str(root / "sst2.csv")])
        runpy.run_path(str(BOARDS / "mark_negation.py"), run_name="__main__")
        patch.setenv("DATA", str(root))
        yield root


def cells_of(source, tmp_path):
    overrides = [f"model={tiny_bert(tmp_path / 'bert')}"] if "sst2" in str(source) else []
    with Invocation.open(str(source), overrides, Options(str(tmp_path))) as invocation:
        return invocation.sweep.cells


@pytest.mark.parametrize("name", ["cmnist", "cmnist_two", "sst2"])
def test_each_row_starts_from_as_many_points_as_every_other_and_ships_its_choice(name, tmp_path):
    spaces = {cell.variant: cell.space for cell in cells_of(BOARDS / f"search/{name}.yaml", tmp_path)}
    assert len({combinations(space) for space in spaces.values()}) == 1
    chosen = cells_of(BOARDS / f"{name}.yaml", tmp_path)
    assert {cell.variant for cell in chosen} == spaces.keys()
    assert not any(cell.space for cell in chosen)


def test_colored_mnist_has_every_method_but_the_one_that_costs_too_much(tmp_path):
    methods = {name for name in METHODS.names() if issubclass(METHODS[name], Method) and not METHODS[name].finds_bias}
    assert methods - {cell.variant for cell in cells_of(BOARDS / "cmnist.yaml", tmp_path)} == {"rebias"}


def test_a_plug_in_gets_the_same_search_and_a_row_in_the_same_table(tmp_path):
    sweep = {
        "name": "mine",
        "extends": str(BOARDS / "cmnist.yaml"),
        "plugins": [str(ROOT / "examples/hard.py")],
        "variants": {"hard": {"search.space": {"hard.weight": {"choice": [20, 100]}}}},
    }
    overrides = TINY | {"variants": ["vanilla", "hard"], "select": "val_overall"}
    with Invocation.open(sweep, [], Options(str(tmp_path))) as invocation:
        assert [combinations(cell.space) for cell in invocation.sweep.cells if cell.space] == [4]
    run_sweep(sweep, out=tmp_path, overrides=overrides, tracking=False, in_process=True)
    summary = pd.read_csv(tmp_path / "mine/summary.csv").set_index("variant")
    assert summary["n"].to_dict() == {"vanilla": 1, "hard": 1}
    tuning = pd.read_csv(tmp_path / "mine/tuning.csv").set_index(["variant", "setting"])
    assert summary.loc["hard", "hard.weight"] == tuning.loc[("hard", "hard.weight"), "chosen"]
    assert set(tuning.loc["hard"].index) == {"train.lr", "hard.weight"}


def test_negation_is_found_in_whole_words(data):
    table = pd.read_csv(data / "sst2.csv")
    assert ((table["bias"] == "negation") == table["text"].str.startswith("not ")).all()
    pattern = runpy.run_path(str(BOARDS / "mark_negation.py"))["NEGATION"]
    texts = pd.Series(["it is n't", "it isn't", "no", "a notable piano", "nonetheless"])
    assert texts.str.contains(pattern).tolist() == [True, True, True, False, False]


def test_the_open_set_study_runs_on_what_its_script_writes(data, tmp_path, monkeypatch):
    for number in range(20):
        trees.save(tmp_path / f"photos/{number}.jpg", number % 10, number // 10)
    main = runpy.run_path(str(ROOT / "ablations/open_set/make_data.py"))["main"]
    main.__globals__.update(LABELLED=180, DIGITS=60, CLOTHES=20, PHOTOS=20)
    folders = (data / "mnist", data / "mnist", tmp_path / "photos", data / "open-set-study")
    monkeypatch.setattr(sys, "argv", ["", *map(str, folders)])
    main()
    encoder = {"name": "simclr", "model": "cnn", "size": 12, "steps": 2, "batch_size": 8}
    overrides = TINY | {"encoder": encoder, "orbis.top_k": 10}
    overrides |= {"data.fraction": "100%", "select": "val_overall"}
    options = {"out": tmp_path, "overrides": overrides, "tracking": False, "in_process": True}
    study, labelling = (run_sweep(ROOT / f"ablations/open_set/{n}.yaml", **options) for n in ("study", "labelling"))
    for rows, count, with_open_images in ((study, 5, 2), (labelling, 7, 6)):
        assert len(rows) == count and set(rows["status"]) == {"done"}, set(rows["error"])
        assert (rows["open_selected"] == 10).sum() == with_open_images
    assert len(pd.read_csv(tmp_path / "open-set-study/effects.csv")) == 3
