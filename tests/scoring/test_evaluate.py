"""`orbis-ray evaluate` scores the summary's models on new data."""

import csv
import shutil
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from orbis_ray.errors import InputError
from orbis_ray.report.html.sections.mistakes import mistakes
from orbis_ray.results.lookup import find_plan
from orbis_ray.results.rows import load_results
from orbis_ray.results.summary import summarise
from orbis_ray.store.entries import Store
from orbis_ray.training.method import Method
from tests import trees
from tests.scoring.tables import examples, sweep_on, write_rows, write_table
from tests.scoring.test_new_test_data import without_training
from tests.sweeps import command, invoke, results_csv, run, write_sweep

pytestmark = pytest.mark.usefixtures("no_page")


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr("orbis_ray.report.outputs.write_page", lambda *arguments, **options: [])


def tuned(table):
    sweep = sweep_on(table, ["vanilla", "groupdro", "trees"], {"trees.rounds": 10})
    sweep["grid"]["train.lr"] = [1e-5, 0.01]
    return sweep


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    run(tuned(write_table(folder / "t.csv", test=examples(80, seed=3))), folder / "out")
    return folder


def evaluate(folder, data, *options, name="new"):
    with without_training():
        printed = invoke("evaluate", "t", data, "--name", name, "--out", folder / "out", "--in-process", *options)
    return printed, results_csv(folder / f"out/t-{name}")


def scores(rows, column):
    return [float(row[column]) for row in rows if row[column]]


def test_it_gives_what_a_sweep_with_that_split_gives_and_leaves_the_report_alone(trained, tmp_path):
    new, summary = examples(150, seed=7), (trained / "out/t/summary.tex").read_bytes()
    printed, rows = evaluate(trained, write_rows(tmp_path / "new.csv", new))
    assert "150 inputs scored as new; 0 trained, and 2 fitted again" in printed
    assert (trained / "out/t/summary.tex").read_bytes() == summary
    direct = run(tuned(write_table(tmp_path / "t.csv", test=new)), tmp_path / "out").results.rows()
    chosen = [pair for pair in zip(rows, direct, strict=True) if pair[0]["test_new_overall"]]
    assert len(chosen) == 6
    for metric in ("overall", "conflicting", "worst_group", "auroc"):
        assert [float(row[f"test_new_{metric}"]) for row, _ in chosen] == [row[f"test_{metric}"] for _, row in chosen]
    with open(trained / "out/t-new/summary.csv", newline="") as file:
        lines = list(csv.DictReader(file))
    assert [bool(line["verdict"]) for line in lines] == [False, True, True]
    assert min(scores(rows, "test_new_overall")) > 0.8


def test_noise_gives_chance_and_the_layout_changes_nothing(trained, tmp_path):
    noise = [row | {"label": ["yes", "no"][at % 2]} for at, row in enumerate(examples(600, seed=8))]
    plain = scores(evaluate(trained, write_rows(tmp_path / "a.csv", noise))[1], "test_new_overall")
    assert all(abs(score - 0.5) < 0.07 for score in plain)
    other = [
        {"note": "n", "answer": row["label"], **{key: row[key] for key in "zyx"}, "split": "test"} for row in noise
    ]
    other = [other[0] | {"split": "train"}] * 50 + other[::-1]
    _, rows = evaluate(trained, write_rows(tmp_path / "b.csv", other), "--set", "data.label_column=answer")
    assert scores(rows, "test_new_overall") == plain


@pytest.mark.parametrize(
    ("change", "name", "cause"),
    [
        ({"label": "maybe"}, "new", "'maybe', which is no class"),
        ({}, "test", "already has a split"),
        ({}, "../new", "lower-case letters"),
    ],
)
def test_what_cannot_be_scored_is_refused(trained, tmp_path, change, name, cause):
    rows = examples(20, seed=7)
    with pytest.raises(InputError, match=cause):
        evaluate(trained, write_rows(tmp_path / "new.csv", [*rows, rows[0] | change]), name=name)


def test_new_data_cannot_become_the_validation_split(tmp_path):
    splits = {"train": examples(100, seed=1), "test": examples(40, seed=2)}
    table = write_rows(tmp_path / "t.csv", [row | {"split": name} for name, rows in splits.items() for row in rows])
    run(sweep_on(table, ["vanilla"]), tmp_path / "out")
    with pytest.raises(InputError, match="cannot be called 'val'"):
        evaluate(tmp_path, write_rows(tmp_path / "new.csv", examples(20, seed=7)), name="val")


def test_copies_of_training_rows_are_left_out(trained, tmp_path):
    new, seen = examples(60, seed=7), examples(200, seed=1)[:9] + examples(100, seed=2)[:1]
    plain = evaluate(trained, write_rows(tmp_path / "a.csv", new))[1]
    printed, rows = evaluate(trained, write_rows(tmp_path / "b.csv", new + seen))
    assert "10 of 70" in printed
    assert scores(rows, "test_new_overall") == scores(plain, "test_new_overall")


def test_rows_with_and_without_a_column_are_scored_on_the_same_new_inputs(tmp_path):
    sweep = sweep_on(write_table(tmp_path / "t.csv", test=examples(80, seed=3)), ["vanilla"])
    run(sweep | {"ablate": ["y", "z"], "ablate.design": "cumulative", "seeds": 1}, tmp_path / "out")
    new = examples(60, seed=7)
    plain = evaluate(tmp_path, write_rows(tmp_path / "a.csv", new))[1]
    # By the column x alone, nothing shows that these are copies.
    printed, rows = evaluate(tmp_path, write_rows(tmp_path / "b.csv", new + examples(200, seed=1)[:30]))
    assert "60 inputs scored" in printed
    assert scores(rows, "test_new_overall") == scores(plain, "test_new_overall")
    store = Store(str(tmp_path / "out"))
    assert len(summarise(load_results(store, find_plan(store, "t-new"))).contests) == 1


def test_rows_that_are_equal_by_chance_are_all_scored(tmp_path):
    def coarse(rows):
        return [row | {name: round(2 * row[name]) + 10 for name in "xyz"} for row in rows]

    run(sweep_on(write_rows(tmp_path / "t.csv", coarse(examples(400, seed=1))), ["vanilla"]), tmp_path / "out")
    assert "200 inputs scored" in evaluate(tmp_path, write_rows(tmp_path / "new.csv", coarse(examples(200, seed=7))))[0]


def test_a_report_compares_evaluated_sweeps_only_on_the_same_new_data(tmp_path):
    table, out = write_table(tmp_path / "t.csv", test=examples(80, seed=3)), tmp_path / "out"
    run(sweep_on(table, ["vanilla"]), out)
    run(sweep_on(table, ["groupdro"]) | {"name": "u"}, out)
    evaluate(tmp_path, write_rows(tmp_path / "a.csv", examples(50, seed=7)))
    for rows, is_compared in ((examples(50, seed=7)[::-1], True), (examples(50, seed=8), False)):
        invoke("evaluate", "u", write_rows(tmp_path / "b.csv", rows), "--name", "new", "--out", out, "--in-process")
        invoke("report", "t-new", "u-new", "--out", out, "--baseline", "vanilla")
        with open(out / "t-new+u-new/summary.csv", newline="") as file:
            assert any(line.get("verdict") for line in csv.DictReader(file)) == is_compared
    with pytest.raises(InputError, match="has no split 'new'"):
        invoke("report", "u", "t-new", "--out", out)


def test_the_scores_of_a_model_go_when_a_rerun_replaces_it(tmp_path):
    sweep = sweep_on(write_table(tmp_path / "t.csv", test=examples(80, seed=3)), ["vanilla"]) | {"seeds": 1}
    file, out = write_sweep(tmp_path / "t.yaml", sweep), tmp_path / "out"
    run(file, out)
    evaluate(tmp_path, new := write_rows(tmp_path / "new.csv", examples(20, seed=7)))

    def status_after_rerun():
        invoke("sweep", file, "--out", out, "--in-process", "--no-tracking", "--rerun")
        store = Store(str(out))
        return load_results(store, find_plan(store, "t-new")).rows()[0]["status"]

    assert status_after_rerun() == "done"  # it has repeated exactly
    with mock.patch.object(Method, "update", return_value={}):
        assert status_after_rerun() == "failed"
    assert evaluate(tmp_path, new)[1][0]["status"] == "done"


def test_an_array_of_features_is_scored_with_its_table(tmp_path):
    def saved(name, rows):
        np.save(tmp_path / f"{name}.npy", [[row[column] for column in "xyz"] for row in rows])
        return write_rows(tmp_path / f"{name}.csv", [{"label": row["label"], "bias": row["bias"]} for row in rows])

    sweep = sweep_on(saved("t", examples(300, seed=1)), ["vanilla"], {"data.features": str(tmp_path / "t.npy")})
    del sweep["base"]["data.feature_columns"]
    run(sweep, tmp_path / "out")
    _, rows = evaluate(tmp_path, saved("new", examples(80, seed=7)), "--set", f"data.features={tmp_path}/new.npy")
    assert min(scores(rows, "test_new_overall")) > 0.8
    np.save(tmp_path / "new.npy", np.load(tmp_path / "new.npy")[:, :2])
    with pytest.raises(InputError, match="like those that the models were trained on"):
        evaluate(tmp_path, tmp_path / "new.csv", "--set", f"data.features={tmp_path}/new.npy")


def test_changed_training_data_is_refused(tmp_path):
    table = write_table(tmp_path / "t.csv", test=examples(80, seed=3))
    run(sweep_on(table, ["vanilla"]), tmp_path / "out")
    write_table(table, train=examples(200, seed=9), test=examples(80, seed=3))
    with pytest.raises(InputError, match=r"has changed since it ran in t \(the labelled data"):
        evaluate(tmp_path, write_rows(tmp_path / "new.csv", examples(20, seed=7)))


def test_copies_of_training_images_are_left_out_and_an_unknown_class_is_refused(tmp_path):
    photos = trees.folder(tmp_path / "photos")
    base = {"dataset": "folder", "data.root": str(photos), "data.size": 8, "model": "mlp", "train.steps": 30}
    run({"name": "t", "base": base | {"device": "cpu"}}, tmp_path / "out")
    new = shutil.copytree(photos / "test", tmp_path / "new")
    count = len(list(new.glob("*/*")))
    exact, near, *_ = sorted(photos.glob("train/*/*"))
    shutil.copy(exact, new / exact.parent.name / f"exact{exact.suffix}")
    Image.open(near).save(new / near.parent.name / "near.jpg", quality=90)
    printed, (row,) = evaluate(tmp_path, new)
    assert f"images: 2 of {count + 2}" in printed
    assert row["test_new_balanced"] == row["test_balanced"]
    shutil.copytree(photos / "test/cat", tmp_path / "lone/test/cat")
    assert f"{count // 2} inputs scored" in evaluate(tmp_path, tmp_path / "lone")[0]
    shutil.move(new / exact.parent.name, new / "okapi")
    with pytest.raises(InputError, match="has the class 'okapi'"):
        evaluate(tmp_path, new)


def test_the_command_runs_on_ray_and_writes_its_page(trained, tmp_path):
    new = write_rows(tmp_path / "new.csv", examples(50, seed=9))
    ended = command("evaluate", "t", new, "--name", "night", "--out", trained / "out", module="orbis_ray")
    assert ended.returncode == 0, ended.stderr
    assert "on night" in (trained / "out/t-night/report.html").read_text("utf-8")


def test_all_figures_of_its_report_are_of_the_new_data(tmp_path):
    sweep = sweep_on(write_table(tmp_path / "t.csv", test=examples(80, seed=3)), ["vanilla"], {"shortcuts": True})
    run(sweep | {"tradeoff": ["overall", "parity_gap"], "seeds": 1}, out := tmp_path / "out")
    assert (out / "t/shortcuts.csv").exists()
    split_by_class = [row | {"bias": "a" if row["label"] == "yes" else "b"} for row in examples(150, seed=7)]
    printed, (row,) = evaluate(tmp_path, write_rows(tmp_path / "new.csv", split_by_class))
    own, new = (float(row[name]) for name in ("test_parity_gap", "test_new_parity_gap"))
    assert new > own + 0.2
    for text in (printed, (out / "t-new/summary.md").read_text("utf-8")):
        assert f" {100 * new:.1f}" in text and f" {100 * own:.1f}" not in text
        assert "on test" in text and "cue" not in text and "shortcut" not in text
    assert not (out / "t-new/shortcuts.csv").exists()
    with open(out / "t-new/frontier.csv", newline="") as file:
        assert [float(line["test_new_parity_gap"]) for line in csv.DictReader(file)] == [new]
    summary = summarise(load_results(store := Store(str(out)), find_plan(store, "t-new")))
    assert sum(group.count for group in summary.lines[0].cell.groups[0]) == 150
    yes = sum(row["label"] == "yes" for row in split_by_class)
    assert f"'{yes}'" in repr(mistakes(summary)[0])
    with pytest.raises(InputError, match="is about the new data 'new'"):
        invoke("report", "t-new", "--by", "bias", "--out", out)


def test_predictions_for_new_data_are_written_and_come_back_as_a_row(tmp_path):
    sweep = sweep_on(write_table(tmp_path / "t.csv", test=examples(80, seed=3)), ["vanilla"]) | {"seeds": 1}
    sweep["grid"]["train.lr"] = [1e-6, 0.01, 1e-7]  # neither the first nor the last is scored on the new data
    run(sweep, out := tmp_path / "out")
    _, rows = evaluate(tmp_path, write_rows(tmp_path / "new.csv", examples(50, seed=7)))
    invoke("report", "t-new", "--out", out, "--predictions", tmp_path / "all.csv")
    with open(tmp_path / "all.csv", newline="") as file:
        chosen = [row for row in csv.DictReader(file) if row["key"] == rows[1]["key"]]
    assert sum(row["split"] == "new" for row in chosen) == 50
    invoke("report", "t-new", write_rows(tmp_path / "mine.csv", [row | {"key": "a"} for row in chosen]), "--out", out)
    assert results_csv(out / "t-new+mine")[-1]["test_new_overall"] == rows[1]["test_new_overall"]
