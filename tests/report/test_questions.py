"""`orbis-ray report` on trials with stored predictions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.packed.texts import Texts
from orbis_ray.errors import InputError
from orbis_ray.report.folder import shown_select
from orbis_ray.results.comparison import comparisons
from orbis_ray.results.joining import joined
from orbis_ray.results.rows import load_results
from orbis_ray.results.selecting import cell_rules
from orbis_ray.shortcuts.previews import PreviewStage, evenly_by_group
from orbis_ray.store.plans import save_plan
from tests.plans import data_summary, predicted_trial, stored_plan
from tests.report.pages import csv_rows, text_of
from tests.sweeps import invoke

pytestmark = pytest.mark.usefixtures("no_drawing")
HISTORIES = {"vanilla": [(0.3, 0.3), (0.2, 0.2)], "lff": [(0.8, 0.8), (0.5, 0.5)], "jtt": [(0.4, 0.1), (0.6, 0.7)]}


def sweep(store, name, methods, **fields):
    def outcome(cell, seed):
        return predicted_trial(store, [(val, test + seed / 100) for val, test in HISTORIES[cell.method]])

    variants = {method: method for method in methods}
    fields = {"rhos": [0.01], "seeds": 2, "select": "val_conflicting"} | fields
    plan = stored_plan(store, variants, outcome=outcome, name=name, **fields)
    for split, count in (("val", 200), ("test", 400)):
        texts = Texts([f"<b>pet {n}" for n in range(count)], None, [f"/data/={split}{n}" for n in range(count)])
        stage = PreviewStage(texts, "/data", np.arange(count), Geometry(8))
        store.put(stage.ref, {}, stage.run(store, None))
        plan.previews |= {f"{place}/{split}": stage.ref.key for place in range(len(plan.data))}
    save_plan(store, plan)
    return plan


def asked(store, *arguments):
    """Each line of the summary: its name, its mean and its difference, in points."""
    printed = invoke("report", "--out", store.out, *arguments)
    rows = csv_rows(Path(printed.partition("Report: ")[2].split()[0]).with_name("summary.csv"))
    return [
        (r["variant"], *(round(100 * float(r[name]), 1) if r[name] else None for name in ("mean", "diff")))
        for r in rows
    ]


def test_a_question_leaves_the_files_that_a_paper_includes(store):
    sweep(store, "a", HISTORIES)
    asked(store)
    folder = Path(store.out, "a")
    for_papers = {file: file.read_bytes() for file in folder.iterdir() if file.suffix in (".tex", ".pdf")}
    assert {file.suffix for file in for_papers} == {".tex", ".pdf"}
    asked(store, "--metric", "overall", "--baseline", "lff")
    assert {file: file.read_bytes() for file in for_papers} == for_papers
    answer = folder / "summary-baseline-lff-metric-overall.tex"
    assert "tab:a-baseline-lff-metric-overall-summary" in answer.read_text()
    assert 'href="plot-curves-pets-at-rho-1-baseline-lff-metric-overall.pdf"' in (folder / "report.html").read_text()
    asked(store)
    assert answer.exists() and not list(folder.glob("*.bak"))


def test_the_terminal_has_the_oracle_only_when_asked(store):
    sweep(store, "a", HISTORIES)
    assert [" oracle\n" in invoke("report", "--out", store.out, *flag) for flag in ([], ["--oracle"])] == [False, True]


def test_another_rule_metric_or_baseline(store):
    plan = sweep(store, "a", HISTORIES)
    assert asked(store, "--select", "last") == [("vanilla", 20.5, None), ("lff", 50.5, 30), ("jtt", 70.5, 50)]
    assert shown_select(store, plan) == "last"
    assert asked(store, "--baseline", "jtt") == [("vanilla", 30.5, -40), ("lff", 80.5, 10), ("jtt", 70.5, None)]
    assert shown_select(store, plan) is None
    assert asked(store, "--metric", "overall")[1] == ("lff", pytest.approx(90.25, abs=0.06), 25)
    assert "Test overall accuracy" in Path(store.out, "a/table-metric-overall.tex").read_text()
    for option, value in (("--baseline", "lf"), ("--metric", "overal"), ("--select", "val_overal")):
        with pytest.raises(InputError, match="Did you mean"):
            asked(store, option, value)


def test_sweeps_are_joined(store):
    first = sweep(store, "a", ["vanilla", "lff"])
    second = sweep(store, "b", ["jtt", "lff"], baseline=None)
    assert asked(store, "a", "b")[2:] == [("jtt", 70.5, 40), ("lff (b)", 80.5, 50)]  # other trials under one name
    for row, same in zip(second.rows[2:], first.rows[2:], strict=True):
        row.key = same.key
    save_plan(store, second)
    assert asked(store, "a", "b") == [("vanilla", 30.5, None), ("lff", 80.5, 50), ("jtt", 70.5, 40)]
    sweep(store, "c", ["vanilla"], data=[data_summary(classes=["car", "bus"])])
    asked(store, "a", "c")
    assert [row["dataset"] for row in csv_rows(f"{store.out}/a+c/summary.csv")] == ["pets", "pets", "pets (c)"]


def test_joined_seeds_reach_a_row_that_is_repeated_along_an_axis(store):
    plans = [stored_plan(store, rhos=[0.01], seeds=2, grid={"orbis.tau": [0.5, 0.8]}, name=name) for name in "ab"]
    for row in plans[1].rows:
        row.seed += 2
    (comparison,) = comparisons(load_results(store, joined(store, plans)))
    assert [len(cell.records) for cell in comparison.cells] == [4, 4, 4]
    assert [cell.differences[""].n for cell in comparison.cells[1:]] == [4, 4]


@pytest.mark.parametrize(
    ("auto", "finders", "rules"),
    [
        ("val_unbiased", [None, "xrm"], ["val_unbiased", "val_inferred"]),
        ("last", [None, "xrm"], ["last", "last"]),
        ("last", ["errors", "xrm"], ["val_inferred", "val_inferred"]),
    ],
)
def test_auto_means_what_it_does_in_a_sweep_file(store, auto, finders, rules):
    plan = stored_plan(store, rhos=[0.01], seeds=1, data=[data_summary(auto_select=auto)])
    for cell, finder in zip(plan.cells, finders, strict=True):
        cell.finder = finder
    assert cell_rules(plan, "auto") == rules


def test_the_page_analyses_mistakes_and_compares_rules(store):
    sweep(store, "a", HISTORIES)
    asked(store)
    page = Path(store.out, "a/report.html")
    mistakes = text_of(page, "mistakes")
    # LfF misses 20 and 19 of each class's 200 on its two seeds. Both get 160 conflicting inputs; vanilla 62 or 60.
    assert "“lff” on pets at ρ = 1% predicted class cat dog inputs cat 90 10 200 dog 10 90 200" in mistakes
    assert "cat <b>pet 398 dog 0.88 <b>pet 396" in mistakes and "<b>pet" not in page.read_text()
    assert "fixed broken lff 98 0 jtt 78 0" in mistakes
    assert "vanilla dog, dark: 30% of 100 (2 groups tie) cat, light: 30% of 100" in text_of(page, "groups")
    assert "jtt 70.5 70.5" in text_of(page, "training") and "lff 50.5 80.5" in text_of(page, "training")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_predictions_are_written_and_come_back_as_a_row(store, tmp_path, suffix):
    plan, file = sweep(store, "a", ["vanilla", "lff"]), tmp_path / f"new/ours{suffix}"
    for _ in range(2):
        asked(store, "--predictions", file)
    rows = pd.read_csv(file) if suffix == ".csv" else pd.read_parquet(file)
    assert list(rows) == ["key", "split", "id", "label", "bias", "aligned", "predicted", "confidence"]
    assert len(rows) == 4 * 600 and rows.id[0] == "'" * (suffix == ".csv") + "=val0"
    assert rows.confidence[0] == pytest.approx(1 / (1 + np.exp(-1)), abs=1e-3)
    lff = rows[rows.key.isin([row.key for row in plan.rows[2:]]) & (rows.split == "test")]
    assert (lff.label == lff.predicted)[~lff.aligned].mean() == pytest.approx(0.805)

    theirs = lff.assign(key=lff.key.factorize()[0], id="/home/them/" + lff.id.str.lstrip("'")).sort_values(
        ["key", "id"]
    )
    theirs.to_csv(other := tmp_path / "theirs.csv", index=False)
    assert asked(store, "a", other)[2] == ("theirs", 80.5, 50)
    with pytest.raises(InputError, match="holds no predictions of this store"):
        asked(store, "--predictions", other)
    assert len(pd.read_csv(other)) == 800


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1:], "no prediction for the test input =test0"),
        (lambda rows: pd.concat([rows, rows[:1]]), "line 402: this input occurs twice"),
        (lambda rows: rows.assign(predicted="cow"), "predicted is 'cow', which names no class"),
        (lambda rows: rows.assign(label="dog"), "line 2: the sweep's label for this input is cat"),
        (lambda rows: rows.assign(confidence=85), "confidence must be a probability"),
        (lambda rows: rows.assign(confidence=0.3), "the likeliest of 2 classes has at least 0.5"),
        (lambda rows: pd.concat([rows.assign(key=key, seed=0) for key in "ab"]), "line 402: two runs have the seed 0"),
        (lambda rows: rows.assign(id="x"), "no test input has the id x"),
        (lambda rows: rows.drop(columns="rho"), "which data this is for: pets at ρ = 1% or pets at ρ = 5%"),
    ],
)
def test_a_bad_file_of_predictions_is_refused_with_its_cause(store, tmp_path, change, message):
    sweep(store, "a", ["vanilla"], rhos=[0.01, 0.05], seeds=1)
    rows = pd.DataFrame({"id": [f"=test{n}" for n in range(400)], "predicted": "cat", "rho": "5%"})
    change(rows).to_csv(tmp_path / "theirs.csv", index=False)
    with pytest.raises(InputError, match=message):
        asked(store, "a", tmp_path / "theirs.csv")


def test_what_predict_wrote_for_a_whole_folder_is_a_row(store, tmp_path):
    sweep(store, "a", ["vanilla"], seeds=1, metric="auroc")
    is_dog, noise = np.arange(400) % 2, np.random.default_rng(0).normal(size=400)
    dog = 1 / (1 + np.exp(1 - 2 * is_dog - noise))
    paths = [f"pets/=test{n}" for n in range(400)]
    rows = pd.DataFrame(
        {"path": paths, "prediction": np.where(dog > 0.5, "dog", "cat"), "p.cat": 1 - dog, "p.dog": dog}
    )
    pd.concat([rows, pd.DataFrame({"path": ["pets/=train0"], "error": "unreadable"})]).to_csv(tmp_path / "p.csv")
    assert asked(store, "a", tmp_path / "p.csv")[1][1] == pytest.approx(100 * roc_auc_score(is_dog, dog), abs=0.06)


def test_a_file_is_not_scored_on_a_test_set_that_it_may_not_be_for(store, tmp_path):
    data = [data_summary(test_digests=[name], digests={"test": name}) for name in ("one hospital", "another")]
    sweep(store, "a", ["vanilla"], rhos=[0.01, 0.01], seeds=1, data=data)
    pd.DataFrame({"id": [f"=test{n}" for n in range(400)], "predicted": "cat"}).to_csv(tmp_path / "theirs.csv")
    with pytest.raises(InputError, match="several test sets of pets"):
        asked(store, "a", tmp_path / "theirs.csv")


def test_a_sample_for_previews_keeps_rare_groups_whole():
    groups = np.repeat([0, 1, 2], [500, 5, 95])
    assert np.bincount(groups[evenly_by_group(groups, 65)]).tolist() == [30, 5, 30]


def test_one_outside_model_is_set_against_the_mean_of_the_seeds(store, tmp_path):
    sweep(store, "a", ["vanilla"], seeds=3)  # at 30, 31 and 32
    rows = pd.DataFrame({"id": [f"=test{n}" for n in range(400)], "predicted": ["cat", "dog"] * 200})
    rows.to_csv(tmp_path / "theirs.csv")
    assert asked(store, "a", tmp_path / "theirs.csv") == [("vanilla", 31, None), ("theirs", 100, 69)]
    theirs = csv_rows(f"{store.out}/a+theirs/summary.csv")[1]
    # A further seed has a variance of 1 + 1/3 square points around the mean, and the test set adds to that.
    assert float(theirs["diff_high"]) - 0.69 > 1.96 * np.sqrt(4 / 3 * 0.01**2 + 0.31 * 0.69 / 200)
    assert theirs["verdict"] == "better"
