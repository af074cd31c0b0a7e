"""Ablations and tuned grids together with joined reports and new data."""

import re
from pathlib import Path

import pandas as pd
import pytest

from orbis_ray.report.outputs import write_outputs
from orbis_ray.results.questions import ask
from orbis_ray.results.summary import summarise
from orbis_ray.results.tuning import line_tunings
from orbis_ray.store.entries import Store
from tests.scoring.tables import examples, sweep_on, write_table
from tests.sweeps import invoke, run


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture
def sweep(planted):
    return planted | {"base": planted["base"] | {"shortcuts": False}, "seeds": 2}


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("orbis_ray.report.outputs.write_page", lambda *arguments, **options: [])


def without(*names):
    return {"without": {name: {f"planted.{name}": False} for name in names}}


def table(folder, name):
    return pd.read_csv(Path(folder, f"{name}.csv"))


@pytest.mark.parametrize("names", [("a", "b"), ("b", "a")])
def test_a_joined_report_has_each_sweeps_ablation_as_it_was(sweep, out, names):
    sweep["grid"] = {"planted.trust": [0.01, 10]}
    components = {"a": without("cue"), "b": without("left", "idle")}
    own = {name: run(sweep | {"name": name, "ablate": components[name]}, out).folder for name in names}
    results = ask(Store(str(out)), names)
    folder = write_outputs(results)
    for name, stem in ((name, stem) for name in names for stem in ("effects", "ablation")):
        alone = table(own[name], stem).drop(columns="variant", errors="ignore")
        joined = table(folder, stem).query("sweep == @name")[alone.columns].reset_index(drop=True)
        pd.testing.assert_frame_equal(joined, alone, check_dtype=False)
    assert not any(tuning.outspent_by for tuning in line_tunings(summarise(results)).values())
    labels = re.findall(r"\\label\{.*?\}", Path(folder, "ablation.tex").read_text())
    assert len(set(labels)) == len(labels) == 4
    printed = invoke("report", *names, "--out", out)
    assert "a: Keeping “cue”" in printed and "b: Keeping “left”" in printed


def test_an_ablation_with_further_seeds_joins_the_first(sweep, out):
    for name, seeds in (("early", [0, 1]), ("late", [2, 3])):
        run(sweep | {"name": name, "seeds": seeds, "ablate": without("cue")}, out)
    effects = table(write_outputs(ask(Store(str(out)), ["early", "late"])), "effects")
    assert "sweep" not in effects and effects["n"].tolist() == [4, 4, 4]


def test_an_untuned_full_method_is_marked_beside_a_tuned_rival(sweep, out):
    variants = {"ours": {"planted.left": False}, "rival": {"grid": {"planted.trust": [5, 10]}}}
    summary = summarise(run(sweep | {"variants": variants, "ablate": {"of": "ours", **without("cue")}}, out).results)
    marked = [cell.planned.variant for cell, tuning in line_tunings(summary).items() if tuning.outspent_by]
    assert marked == ["full"]


def test_a_row_is_set_against_the_baseline_that_has_its_own_conditions_tuning(sweep, out):
    grid = [
        {"spectral.lambda": [0.1], "planted.trust": [-10, -5]},
        {"spectral.lambda": [0.2], "planted.trust": [5, 10]},
    ]
    sweep["base"] |= {"method": "planted+spectral"}
    folder = run(sweep | {"grid": grid, "tuned": ["planted.trust"], "ablate": ["spectral"]}, out).folder
    lines = table(folder, "summary").set_index(["variant", "spectral.lambda"])
    assert lines.loc["full", "diff"].tolist() == [0, 0]
    assert lines.loc["none", "mean"].to_dict() == {0.1: 0, 0.2: 1}


def test_new_data_gives_the_effects_under_every_condition(tmp_path):
    sweep = sweep_on(write_table(tmp_path / "t.csv", test=examples(80, seed=3)), ["vanilla+spectral"])
    sweep |= {"grid": {"spectral.lambda": [0.1, 5]}, "tuned": [], "ablate": ["spectral"]}
    sweep["base"]["method"] = "vanilla+spectral"
    own = table(run(sweep, tmp_path).folder, "effects")
    invoke("evaluate", "t", tmp_path / "t.csv", "--name", "again", "--out", tmp_path, "--in-process")
    pd.testing.assert_frame_equal(table(tmp_path / "t-again", "effects"), own)


@pytest.mark.parametrize("names", [("low", "high"), ("high", "low")])
def test_grids_that_were_tuned_first_keep_both_winners_in_a_joined_report(sweep, out, names):
    for name, values, margin in (("low", [-10, -5], "1%"), ("high", [5, 10], "3%")):
        run(sweep | {"name": name, "grid": {"planted.trust": values}, "search.seeds": "auto", "margin": margin}, out)
    results = ask(Store(str(out)), names)
    assert sorted(table(write_outputs(results), "summary")["mean"]) == [0, 1]
    assert results.criteria.margin == 0.01


def test_a_grid_does_not_widen_along_an_axis_that_its_winner_lacks(sweep, out):
    grid = [{"planted.trust": [-10, -5]}, {"planted.luck": [0, 0.001]}]
    outcome = run(sweep | {"grid": grid, "search": {"seeds": "auto", "widen": True}}, out)
    (line,) = table(outcome.folder, "summary").to_dict("records")
    assert (line["planted.trust"], line["mean"]) == (10, 1)
