"""A difference needs the same test examples, and a mean the same training."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from orbis_ray.report.html.sections.finders import flagged_inputs
from orbis_ray.report.html.sections.mistakes import mistakes
from orbis_ray.results.questions import ask
from orbis_ray.results.summary import summarise
from orbis_ray.shortcuts.previews import Previews, split_subject
from orbis_ray.store.entries import Store
from tests.sweeps import run

NEW_FIELDS = {"data": ("test_digests", "digests"), "cells": ("axes", "variant_size", "switched_off")}


@pytest.fixture(params=["new", "old", "mixed"])
def lines(request, tmp_path):
    """The summary's lines for some sweeps, with all, none or the first of the plans as release 0.2.0 stored them."""

    def find(*names, **question):
        files = sorted(Path(tmp_path, "out/store/plans").glob("*/*.json"), key=lambda file: file.name)
        for file in {"new": [], "old": files, "mixed": files[:1]}[request.param]:
            plan = json.loads(file.read_text())
            for part, fields in NEW_FIELDS.items():
                plan[part] = [{name: each[name] for name in each if name not in fields} for each in plan[part]]
            file.write_text(json.dumps(plan))
        summary = summarise(ask(Store(str(tmp_path / "out")), names, **question))
        return [
            (line.name, line.cell.planned.dataset, sorted(line.cell.records), line.difference is not None)
            for line in summary.lines
        ]

    return find


def photos(root, seed):
    """Settings for a folder of random images. Every such folder has the same names and the same labels."""
    rng = np.random.default_rng(seed)
    for folder in (root / split / name for split in ("train", "test") for name in ("normal", "sick")):
        folder.mkdir(parents=True)
        for number in range(4):
            Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(folder / f"{number}.png")
    return {"dataset": "folder", "data.root": str(root), "model": "mlp", "data.size": 8, "train.steps": 2}


def table(path, threshold=0.0):
    """Settings for a table whose training labels are right only at a threshold of 0."""
    x, is_train = np.random.default_rng(0).normal(size=60), np.arange(60) < 40
    label = np.where(x > threshold * is_train, "a", "b")
    pd.DataFrame({"x": x, "label": label, "split": np.where(is_train, "train", "test")}).to_csv(path, index=False)
    return {"dataset": "table", "data.root": str(path), "data.feature_columns": ["x"], "train.steps": 2}


def test_other_images_under_equal_labels_are_another_data_set(tmp_path, lines):
    first, second = photos(tmp_path / "a", 0), photos(tmp_path / "b", 1)
    run({"name": "a", "seeds": 1, "base": first}, tmp_path / "out")
    run({"name": "b", "seeds": 1, "base": second | {"method": "lff"}}, tmp_path / "out")
    run({"name": "c", "seeds": 1, "base": second}, tmp_path / "out")
    run({"name": "d", "seeds": 1, "base": first | {"method": "lff", "data.size": 4}}, tmp_path / "out")
    assert lines("a", "b") == [("vanilla", "folder", [0], False), ("lff", "folder (b)", [0], False)]
    assert lines("a", "b", "c")[1:] == [("lff", "folder (b)", [0], True), ("vanilla", "folder (b)", [0], False)]
    assert lines("a", "d")[1] == ("lff", "folder", [0], True)


def test_variants_on_other_images_get_no_difference(tmp_path):
    base, other = photos(tmp_path / "a", 0), photos(tmp_path / "b", 1)
    variants = {"vanilla": {}, "there": {"method": "lff", "data.root": other["data.root"]}, "here": {"method": "lff"}}
    plan = run({"seeds": 1, "base": base, "variants": variants}, tmp_path / "out").results.plan
    assert [cell.baseline for cell in plan.cells] == [None, None, 0]


def test_seeds_are_pooled_only_if_the_training_data_is_the_same(tmp_path, lines):
    run({"name": "monday", "seeds": [0], "base": table(tmp_path / "t.csv", 1.0)}, tmp_path / "out")
    run({"name": "friday", "seeds": [1], "base": table(tmp_path / "t.csv")}, tmp_path / "out")
    run({"name": "moved", "seeds": [2], "base": table(tmp_path / "elsewhere.csv")}, tmp_path / "out")
    assert [line[:3] for line in lines("monday", "friday")] == [
        ("vanilla", "table", [0]),
        ("vanilla (friday)", "table", [1]),
    ]
    assert lines("friday", "moved") == [("vanilla", "table", [1, 2], False)]


def test_cells_of_a_grid_on_other_training_data_are_not_tuned_together(tmp_path):
    for name, threshold, rate in (("monday", 1.0, 0.1), ("friday", 0.0, 0.01)):
        base = table(tmp_path / "t.csv", threshold)
        run({"name": name, "seeds": 1, "base": base, "grid": {"train.lr": [rate]}}, tmp_path / "out")
    plan = ask(Store(str(tmp_path / "out")), ["monday", "friday"]).plan
    assert [cell.variant for cell in plan.cells] == ["vanilla", "vanilla (friday)"]


def test_a_sweep_that_ran_in_pieces_shows_every_seed_that_was_trained_alike(tmp_path, lines):
    # JTT starts from an earlier trial, whose key differs with the seed too.
    sweep = {"name": "s", "seeds": 4, "base": table(tmp_path / "t.csv"), "grid": {"method": ["vanilla", "jtt"]}}
    run(sweep, tmp_path / "out", "seeds=[2]")
    run(sweep, tmp_path / "out", "seeds=[3]", "train.lr=0.5")
    last = run(sweep, tmp_path / "out", "seeds=[0]").results.plan.invocation
    assert lines("s") == [("vanilla", "table", [0, 2], False), ("jtt", "table", [0, 2], True)]
    assert lines("s", invocation=last)[0] == ("vanilla", "table", [0], False)


def test_seeds_that_the_sweep_file_has_dropped_stay_out(tmp_path):
    for seeds in (2, 1):
        run({"name": "s", "seeds": seeds, "base": table(tmp_path / "t.csv")}, tmp_path / "out")
    assert [row.seed for row in ask(Store(str(tmp_path / "out"))).plan.rows] == [0]


def test_rows_that_see_other_columns_of_one_table_are_paired_example_by_example(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 2))
    rows = pd.DataFrame({"u": x[:, 0], "v": x[:, 1], "label": np.where(x[:, 0] > 0, "a", "b")})
    rows.to_csv(tmp_path / "t.csv", index=False)
    base = {"dataset": "table", "data.root": str(tmp_path / "t.csv"), "train.steps": 2}
    variants = {"both": {"data.feature_columns": ["u", "v"]}, "one": {"data.feature_columns": ["v"]}}
    results = run({"seeds": 1, "base": base, "variants": variants, "baseline": "both"}, tmp_path / "out").results
    assert [cell.baseline for cell in results.plan.cells] == [None, 0]
    assert len({results.sample([row], "test_balanced").test_set for row in results.plan.rows}) == 1


def own_splits(path):
    """Settings for a table with its own splits and two possible biases. One feature nearly gives the class."""
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, 400)
    rows = pd.DataFrame({"u": 2 * label + rng.normal(size=400), "v": rng.normal(size=400), "label": label})
    rows = rows.assign(split=rng.choice(["train", "test"], 400), sex=rng.integers(0, 2, 400), old=(rows.u > 1) * 1)
    rows.to_csv(path, index=False)
    data = {"dataset": "table", "data.root": str(path), "data.feature_columns": ["u", "v"]}
    return data | {"model": "linear", "train.steps": 20, "train.lr": 0.1}


def test_an_interval_does_not_depend_on_how_a_cell_orders_its_test_rows(tmp_path):
    # `without_columns` keeps the order of the full row, and a shorter `feature_columns` gives another.
    variants = {"both": {}, "kept": {"data.without_columns": ["v"]}, "other": {"data.feature_columns": ["u"]}}
    sweep = {"seeds": 2, "base": own_splits(tmp_path / "t.csv"), "variants": variants, "baseline": "both"}
    results = run(sweep, tmp_path / "out").results
    rows = [row for row in results.plan.rows if row.seed == 0]
    assert results.answers(rows[0]).labels.label.tolist() != results.answers(rows[2]).labels.label.tolist()
    both, kept, other = (results.sample([row], "test_balanced") for row in rows)
    assert both.test_set == kept.test_set == other.test_set
    assert np.corrcoef(both.noise[0], other.noise[0])[0, 1] > 0.7


def test_a_metric_of_groups_is_compared_only_on_the_same_groups(tmp_path):
    variants = {"sex": {}, "old": {"data.bias_column": "old"}, "fewer": {"data.feature_columns": ["u"]}}
    base = own_splits(tmp_path / "t.csv") | {"data.bias_column": "sex"}
    run({"seeds": 1, "base": base, "variants": variants, "baseline": "sex", "metric": "balanced"}, tmp_path / "out")
    for metric, expected in (("balanced", [False, True, True]), ("unbiased", [False, False, True])):
        summary = summarise(ask(Store(str(tmp_path / "out")), metric=metric))
        assert [line.difference is not None for line in summary.lines] == expected


def test_cells_that_call_other_groups_conflicting_get_no_difference_in_that(tmp_path):
    variants = {"one": {"data.aligned": {"0": ["0"], "1": ["1"]}}, "other": {"data.aligned": {"0": ["1"], "1": ["0"]}}}
    base = own_splits(tmp_path / "t.csv") | {"data.bias_column": "old"}
    sweep = {"seeds": 1, "base": base, "variants": variants, "baseline": "one", "metric": "conflicting"}
    assert [line.difference for line in summarise(run(sweep, tmp_path / "out").results).lines] == [None, None]


def test_fixed_and_broken_inputs_do_not_depend_on_how_a_cell_orders_its_test_rows(tmp_path):
    variants = {"both": {}, "other": {"data.feature_columns": ["u"]}}
    sweep = {"seeds": 1, "base": own_splits(tmp_path / "t.csv"), "variants": variants, "baseline": "both"}
    results = run(sweep, tmp_path / "out").results
    right = []
    for row in results.plan.rows:
        ids = Previews.find(results.store, results.plan, split_subject(row.cell, "test")).ids
        right.append({name for name, correct in zip(ids, results.answers(row).correct, strict=True) if correct})
    fixed, broken = right[1] - right[0], right[0] - right[1]
    *_, table, gallery = mistakes(summarise(results))
    assert [value.text for value in table.bands[0].rows[0].values] == [str(len(fixed)), str(len(broken))]
    for place, expected in enumerate((fixed, broken)):
        assert {item.source for _, strips in gallery.rows for item in strips[place]} <= expected


def test_a_finder_splits_the_test_set_of_the_rows_that_read_its_columns(tmp_path):
    finder = {"method": "reweight+committee", "select": "last"}
    variants = {"both": {}, "found": finder, "other": {"data.feature_columns": ["u"]}}
    results = run({"seeds": 1, "base": own_splits(tmp_path / "t.csv"), "variants": variants}, tmp_path / "out").results
    table = flagged_inputs(summarise(results))[-1]
    assert [row.labels for row in table.bands[0].rows] == [("both",), ("found",)]
    assert "“other” is left out: the finder has not seen its test inputs." in table.notes
