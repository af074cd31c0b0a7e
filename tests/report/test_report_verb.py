from pathlib import Path

import pytest
from typer.testing import CliRunner

from orbis_ray.cli.app import app
from orbis_ray.errors import InputError
from tests.plans import make_record, put_record, stored_plan
from tests.sweeps import results_csv


@pytest.fixture
def report(store, no_drawing):
    """Three invocations of two sweeps, the last unfinished, and then the plan without rows that `select` leaves."""
    stored_plan(store, name="grid", invocation="2025-01-a", outcome=lambda cell, seed: "NaN" if seed == 2 else 0.25)
    stored_plan(store, name="grid", invocation="2025-01-b", seeds=1, overrides=["seeds=1", "model=my net"])
    plan = stored_plan(store, name="another", invocation="2025-02", outcome=lambda cell, seed: None, finished=False)
    stored_plan(store, name="grid-selection", invocation="2025-03", rhos=[])
    put_record(store, plan.rows[0].key, make_record(0.5))
    return lambda *arguments: CliRunner().invoke(
        app, ["report", "--out", store.out, *arguments], catch_exceptions=False
    )


def test_by_default_the_sweep_started_last_as_far_as_it_has_come(store, report):
    assert "another, invocation 2025-02: 1 done, 11 pending." in report().stdout
    assert [row["status"] for row in results_csv(f"{store.out}/another")] == ["done"] + ["pending"] * 11


def test_an_earlier_invocation_and_back(store, report):
    assert "25.0 ± 0.0 (n = 2, 1 failed)" in report("grid", "--invocation", "2025-01-a").stdout
    assert len(results_csv(f"{store.out}/grid")) == 12
    report("grid")
    assert len(results_csv(f"{store.out}/grid")) == 4


def test_list_writes_nothing_and_survives_a_damaged_plan(store, report):
    Path(store.root, "plans/grid/2024.json").write_text("{")
    assert report("--list").stdout.splitlines() == [
        "2024  grid  damaged",
        "2025-01-a  grid  12 rows, 4 failed",
        "2025-01-b  grid  4 rows  --set seeds=1  --set 'model=my net'",
        "2025-02  another  12 rows, unfinished",
        "2025-03  grid-selection  0 rows",
    ]
    assert [path.name for path in Path(store.out).iterdir()] == ["store"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["grids"], "no sweep named 'grids'. Did you mean 'grid'"),
        (["grid-selection"], "was made by `orbis-ray select`"),
        (["../grid"], "no sweep named"),
        (["grid", "--invocation", "2025-02"], "no ID of grid starts with '2025-02'"),
        (["--invocation", "2025-01"], "2 IDs start with '2025-01'"),
        (["--out", "nowhere"], "nowhere holds no sweep"),
    ],
)
def test_bad_arguments_are_named(report, arguments, message):
    with pytest.raises(InputError, match=message):
        report(*arguments)
