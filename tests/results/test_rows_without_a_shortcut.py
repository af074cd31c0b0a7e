"""Rows that leave out the column that is a table's shortcut, beside rows that keep it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from orbis_ray.results.questions import ask
from orbis_ray.results.summary import summarise
from orbis_ray.store.entries import Store
from tests.scoring.tables import sweep_on, write_rows
from tests.sweeps import invoke, run, write_sweep


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """The columns x and y tell the class in 87% of the rows, and z gives it away in 98%."""
    rng, count = np.random.default_rng(0), 1500
    x, y = rng.normal(size=(2, count)).round(4)
    is_yes = x + y + rng.normal(0, 0.6, count) > 0
    z = (3 * (is_yes ^ (rng.random(count) < 0.02)) + rng.normal(0, 0.1, count)).round(4)
    splits = ["train"] * 600 + ["val"] * 400 + ["test"] * 500
    columns = zip(x, y, z, np.where(is_yes, "yes", "no"), splits, strict=True)
    rows = [dict(zip(("x", "y", "z", "label", "split"), row, strict=True)) for row in columns]
    table = write_rows(tmp_path_factory.mktemp("table") / "t.csv", rows)
    return sweep_on(table, [], {"shortcuts": True}) | {"grid": {}, "seeds": 3}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


def test_a_row_without_the_column_leads_and_is_not_called_worse(sweep, out):
    variants = {"vanilla": {"method": "vanilla"}, "blind": {"data.without_columns": ["z"]}}
    outcome = run(sweep | {"variants": variants}, out)
    summary = summarise(outcome.results)
    vanilla, blind = summary.lines
    assert blind.difference.sign < 0 and blind.difference.verdict() == "unclear"
    assert summary.contests[0].ranking == [blind, vanilla]
    validation = Path(outcome.folder, "summary.md").read_text("utf-8").partition("## Validation score")[2]
    broken = np.mean(list(summary.swapped.broken(vanilla.cell.rows, "val").values.values()))
    assert f"**{100 * blind.cell.estimate('val_balanced').mean:.1f} ±" in validation
    assert f" {100 * broken:.1f} ±" in validation.partition("##")[0]


def test_an_ablation_over_columns_describes_the_data_once(sweep, out, tmp_path, monkeypatch):
    monkeypatch.setattr("orbis_ray.report.outputs.write_page", lambda *arguments, **options: [])
    file = write_sweep(tmp_path / "t.yaml", sweep | {"ablate": ["x", "y"], "seeds": 1})
    printed = invoke("sweep", file, "--out", out, "--in-process", "--no-tracking")
    assert printed.count("Shortcut: the column “z”") == printed.count("with the shortcut broken\n") == 1
    assert "reads it" not in printed
    notes = [data.notes for data in ask(Store(str(out)), ["t"]).plan.data]
    assert [all(note in printed for note in own) for own in notes] == [False, False, False, True]


def test_a_row_must_leave_out_all_the_columns_that_say_the_same(sweep, tmp_path):
    rows = pd.read_csv(sweep["base"]["data.root"])
    rows.assign(twin=-2 * rows["z"]).to_csv(tmp_path / "t.csv", index=False)
    base = sweep["base"] | {"data.root": str(tmp_path / "t.csv"), "data.feature_columns": ["x", "y", "z", "twin"]}
    variants = {"vanilla": {"method": "vanilla"}, "half": {"data.without_columns": ["z"]}}
    variants["blind"] = {"data.without_columns": ["Z", "twin"]}
    (contest,) = summarise(run(sweep | {"base": base, "variants": variants, "seeds": 1}, tmp_path).results).contests
    assert contest.lines[0].cell.data.cues.shortcuts == ["columns twin, z"]
    assert contest.leader.name == "blind"
