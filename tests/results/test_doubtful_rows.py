"""Rows that are not what they seem: at chance, diverged, or with an add-on that is switched off."""

import pytest

from orbis_ray.report.html.sections.sensitivity import against_settings
from orbis_ray.report.tables.summary import leading_markdown
from orbis_ray.results.rows import load_results
from orbis_ray.results.summary import summarise
from orbis_ray.spec.setup import switched_off
from orbis_ray.store.entries import Store
from tests.plans import make_record, stored_plan
from tests.sweeps import brief, forecast, run


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path))


@pytest.mark.parametrize(
    ("method", "settings", "expected"),
    [
        ("vanilla+spectral", {"spectral.lambda": 0}, ["spectral"]),
        ("vanilla+spectral", {"spectral.lambda": 0.1}, []),
        ("lff+be+orbis", {"orbis.lambda": 0, "orbis.tau": 0.5}, ["orbis"]),
        ("vanilla+fixmatch", {"fixmatch.lambda": 0}, ["fixmatch"]),
        ("vanilla+simsiam", {"simsiam.weight": 0}, ["simsiam"]),
    ],
)
def test_an_addon_with_no_weight_is_switched_off(method, settings, expected):
    assert switched_off(method, settings) == expected


def test_the_plan_says_which_cells_switch_an_addon_off(tmp_path):
    plan = forecast("{base: {method: vanilla+spectral}, grid: {spectral.lambda: [0, 1]}}", tmp_path).plan
    assert [cell.switched_off for cell in plan.cells] == [["spectral"], []]


def test_tuning_never_switches_an_addon_off(store):
    def outcome(cell, seed):
        return 0.4 if cell.swept.get("orbis.lambda") else 0.6

    fields = {"rhos": [0.01], "select": "val_conflicting", "tuned": ["orbis.lambda"]}
    plan = stored_plan(store, grid={"orbis.lambda": [0, 1]}, outcome=outcome, **fields)
    plan.cells[2].switched_off = ["orbis"]
    line = summarise(load_results(store, plan)).lines[1]
    assert (line.settings, line.difference.mean) == ({"orbis.lambda": 1}, pytest.approx(-0.2))
    plan.cells[3].switched_off = ["orbis"]
    assert "The settings of “relevant open” switch orbis off." in leading_markdown(load_results(store, plan))


@pytest.mark.parametrize(("balanced", "leader"), [(0.9, "relevant open"), (0.56, "relevant open"), (0.54, None)])
def test_a_row_at_chance_says_so_and_never_leads(store, balanced, leader):
    def outcome(cell, seed):  # `vanilla` always gives one class, which happens to suit the conflicting inputs
        is_constant = cell.method == "vanilla"
        metrics = {"val_balanced": 0.5 if is_constant else balanced}
        return make_record(0.9 if is_constant else 0.4, metrics, select="val_conflicting")

    results = load_results(store, stored_plan(store, rhos=[0.01], select="val_conflicting", outcome=outcome))
    (contest,) = summarise(results).contests
    assert (contest.leader and contest.leader.name) == leader
    named = "“vanilla”" if leader else "“vanilla” and “relevant open”"
    assert f"At chance in class-balanced validation accuracy: {named}." in leading_markdown(results)


def test_a_stored_trial_with_a_huge_loss_has_diverged_and_is_in_no_chart(store):
    def outcome(cell, seed):
        record = make_record(0.1 if cell.swept["train.lr"] > 1 else 0.5 + cell.swept["train.lr"])
        record.curve[1]["loss.classification"] = 1e27 if cell.swept["train.lr"] > 1 else 1e4
        return record

    plan = stored_plan(store, {"vanilla": "vanilla"}, [0.01], 2, {"train.lr": [0.01, 0.1, 1e6]}, outcome)
    results = load_results(store, plan)
    assert [row["status"] for row in results.rows()] == ["done"] * 4 + ["failed"] * 2
    assert results.rows()[-1]["error"].startswith("training diverged: the classification loss reached 1e+27 by step 50")
    assert "| diverged |" in " ".join(leading_markdown(results).split())
    table, figure = against_settings(summarise(results).comparisons[0], 6)
    assert [value.text for value in table.bands[0].rows[0].values] == ["9.0", "0.1", "0.01"]
    assert [label for _, label in figure.charts[0].ticks] == ["0.01", "0.1", "1000000"]  # every tried value
    assert [len(line.y) for line in figure.charts[0].lines] == [2]


def test_a_trial_stops_once_it_has_diverged(tmp_path):
    outcome = run(brief({"train.lr": 1e6}, seeds=1), tmp_path)
    assert outcome.counts.failed == 1 and "training diverged" in outcome.results.rows()[0]["error"]
