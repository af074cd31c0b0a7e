import csv
from pathlib import Path

import pytest

from orbis_ray.report.html.sections.shortlist import lines_to_draw
from orbis_ray.report.scales import are_crowded, placed, ticks_at
from orbis_ray.report.tables.terminal import print_table
from orbis_ray.results.summary import summarise
from tests.sweeps import brief, run

# So short a run learns little at the rates of `few`.
UNEQUAL = brief(
    {"rho": "90%", "train.steps": 30, "train.eval_every": 10},
    variants={
        "few": {"method": "vanilla", "grid": {"train.lr": [1e-6, 3e-4]}},
        "many": {"method": "vanilla", "grid": {"train.lr": [1e-6, 1e-2, 10], "train.weight_decay": [0, 10]}},
        "jtt": {"train.lr": 1e-2, "jtt.first_share": "50%"},
    },
    seeds=1,
)


def table(outcome, name):
    with Path(outcome.folder, name).open(newline="") as file:
        return list(csv.DictReader(file))


def text(outcome, name):
    return Path(outcome.folder, name).read_text()


@pytest.fixture(scope="module")
def unequal(tmp_path_factory):
    return run(UNEQUAL, tmp_path_factory.mktemp("tuning"))


def test_the_tuning_table_says_what_each_line_tried_and_chose(unequal):
    columns = ("variant", "setting", "low", "high", "points", "chosen", "at_edge")
    assert [tuple(map(row.get, columns)) for row in table(unequal, "tuning.csv")] == [
        ("few", "train.lr", "1e-06", "0.0003", "2", "0.0003", "true"),
        ("many", "train.lr", "1e-06", "10.0", "6", "0.01", "false"),
        ("many", "train.weight_decay", "0.0", "10.0", "6", "0.0", "false"),
        ("jtt", "", "", "", "1", "", "false"),
    ]
    assert r"0.0003$\dagger$" in text(unequal, "tuning.tex")


def test_the_summary_marks_an_edge_and_a_smaller_budget(unequal):
    summary = text(unequal, "summary.md")
    few, many = (next(line for line in summary.splitlines() if line.startswith(f"| {n}")) for n in ("few", "many"))
    assert "†‡" in few
    assert "†" not in many
    assert "‡" not in many
    assert "few at train.lr = 0.0003 (high end)" in summary
    assert "few had 2 points against 6 for many" in summary


def test_the_summary_has_the_validation_score_that_chose_the_leader(unequal):
    leader = summarise(unequal.results).contests[0].leader
    best = max(row["val_unbiased"] for row in unequal.results.rows() if row["status"] == "done")
    scores = text(unequal, "summary.md").partition("Validation score")[2]
    assert f"| {leader.name} | **{100 * best:.1f}** |" in " ".join(scores.split())


def test_compute_counts_a_trial_its_earlier_stages_and_its_tuning(unequal):
    columns = ("trial_steps", "earlier_steps", "tuning_trials", "tuning_steps")
    few, _, jtt = table(unequal, "compute.csv")
    assert [[int(row[name]) for name in columns] for row in (few, jtt)] == [[30, 0, 1, 30], [30, 15, 0, 0]]
    assert int(few["parameters"]) == (3 * 12 * 12 + 1) * 100 + 101 * 100 + 101 * 10
    assert float(jtt["earlier_seconds"]) > 0 == float(jtt["tuning_seconds"])


def test_a_rerun_of_a_race_with_halving_reports_the_same_tuning_and_compute(tmp_path):
    grid = {"train.lr": [1e-5, 1e-4, 1e-3, 1e-2]}
    search = {"seeds": "auto", "halving": True, "rungs": [0.2]}
    sweep = brief({"train.steps": 10, "train.eval_every": 2}, grid=grid, search=search, seeds=1)
    first = run(sweep, tmp_path)
    before = [text(first, name) for name in ("compute.csv", "compute.tex", "tuning.csv")]
    ((cost,), (tuning,)) = table(first, "compute.csv"), table(first, "tuning.csv")
    tuning_trials = first.counts.trials - 1
    assert (int(cost["tuning_trials"]), int(cost["tuning_steps"])) == (tuning_trials, 2 + 10 * (tuning_trials - 1))
    assert (tuning["low"], tuning["high"], tuning["points"]) == ("1e-05", "0.01", "4")
    again = run(sweep, tmp_path)
    assert [text(again, name) for name in ("compute.csv", "compute.tex", "tuning.csv")] == before


def test_a_grid_of_searches_counts_all_their_points_however_it_is_run(tmp_path):
    search = {"space": {"train.lr": {"loguniform": [1e-4, 1e-2]}}, "trials": 3}
    sweep = brief({"train.steps": 1}, grid={"train.weight_decay": [0, 0.1]}, search=search, seeds=1)
    for overrides in ((), ("search.seeds=auto",)):
        rows = {row["setting"]: row for row in table(run(sweep, tmp_path, *overrides), "tuning.csv")}
        assert [rows["train.lr"][name] for name in ("low", "high", "points")] == ["0.0001", "0.01", "6"]
        assert rows["train.weight_decay"]["values"] == "[0.0, 0.1]"


def test_the_terminal_says_that_a_search_ended_on_an_edge(unequal, capsys):
    search = {"space": {"train.lr": {"choice": [1e-6, 3e-4]}}}
    print_table(run(brief(UNEQUAL["base"], search=search, seeds=1, name="edge"), unequal.results.store.out).results)
    assert "train.lr = 0.0003 (high end)" in " ".join(capsys.readouterr().out.split())


def test_a_method_has_one_colour_however_many_lines_it_has(unequal):
    (comparison,) = summarise(unequal.results).comparisons
    for without in (["train.lr", "train.weight_decay"], ["train.lr"], []):
        colours = lines_to_draw(comparison, without).colours
        owners = {colour: label.partition(",")[0] for label, colour in colours.items()}
        assert [owners[colour] for colour in range(3)] == ["few", "many", "jtt"]
        assert len(owners) == len(colours)


def test_every_tried_value_has_a_tick_and_a_label():
    values = [1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30]
    ticks = ticks_at(placed({f"{value:g}": value for value in values})[0])
    assert [label for _, label in ticks] == [f"{value:g}" for value in values]
    assert are_crowded(ticks)
    assert not are_crowded(ticks[::4])
