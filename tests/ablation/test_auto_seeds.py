"""The waves of `seeds: auto`, and the tuning that comes before them."""

from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from orbis_ray.results.summary import summarise
from tests.sweeps import forecast, run

GUESSES = {"planted.left": False}
VARIANTS = {
    "guess": {"method": "planted", **GUESSES},
    "informed": {"method": "planted"},
    "lucky": {"method": "planted", **GUESSES, "planted.luck": 0.3},
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture
def sweep(planted):
    return planted | {"variants": VARIANTS, "baseline": "guess", "seeds": {"up_to": 7}}


def seeds(outcome):
    return Counter(row["variant"] for row in outcome.results.rows())


def files(outcome):
    return {name: Path(outcome.folder, name).read_bytes() for name in ("results.csv", "summary.csv", "summary.tex")}


def summary(outcome):
    return pd.read_csv(Path(outcome.folder, "summary.csv")).set_index("variant")


def test_seeds_go_only_to_the_rows_of_open_contrasts(sweep, out):
    before = forecast(sweep, out)
    assert (before.counts.trials, before.further.trials, before.further.steps) == (9, 12, 24)
    outcome = run(sweep, out)
    assert seeds(outcome) == {"guess": 7, "informed": 3, "lucky": 7}
    lines = summary(outcome).drop("guess")
    assert lines["verdict"].tolist() == ["better", "unclear"]
    assert (lines["stopped"].tolist(), lines["diff_n"].tolist()) == (["verdict", "cap"], [3, 7])
    assert "the n seeds that all its rows share" in Path(outcome.folder, "summary.md").read_text()
    assert forecast(sweep, out).further is None


def test_the_result_does_not_depend_on_what_was_stored(sweep, out, tmp_path):
    straight = files(run(sweep, out))
    run(sweep, tmp_path, "seeds.up_to=4")
    run(sweep, tmp_path, "seeds=[8]")
    raised = run(sweep, tmp_path)
    assert (files(raised), raised.counts.trained) == (straight, 6)


@pytest.mark.parametrize(("margin", "reason"), [("3%", "same"), ("0.01%", "test set too small")])
def test_no_seed_is_added_for_rows_that_are_the_same_or_too_close_to_tell(sweep, out, margin, reason):
    variants = {"guess": VARIANTS["guess"], "also a guess": VARIANTS["guess"] | {"planted.idle": False}}
    outcome = run(sweep | {"variants": variants, "margin": margin}, out)
    assert (set(seeds(outcome).values()), summary(outcome).loc["also a guess", "stopped"]) == ({3}, reason)


def test_without_a_baseline_the_question_is_which_line_is_best(sweep, out):
    assert set(seeds(run(sweep, out, "baseline=", "variants=[guess, informed]")).values()) == {3}
    assert set(seeds(run(sweep, out, "baseline=", "variants=[guess, lucky]")).values()) == {7}


def test_the_leader_rests_on_the_seeds_of_the_first_look(sweep, out):
    outcomes = [run(sweep, out, "variants=[guess, lucky]", *fixed) for fixed in ([], ["seeds=7"])]
    assert [summarise(each.results).contests[0].leader.name for each in outcomes] == ["lucky", "guess"]


def test_the_frontier_rests_on_the_seeds_of_the_first_look(sweep, out):
    outcome = run(sweep | {"tradeoff": ["overall", "balanced"]}, out, "variants=[guess, lucky]")
    assert seeds(outcome)["lucky"] == 7
    assert pd.read_csv(Path(outcome.folder, "frontier.csv"))["variant"].tolist() == ["lucky"]


def test_a_contrast_with_a_failed_seed_stops_at_the_cap_too(sweep, out):
    variants = {"guess": VARIANTS["guess"], "lucky": VARIANTS["lucky"] | {"planted.fails_on": 4}}
    line = summary(run(sweep | {"variants": variants}, out)).loc["lucky"]
    assert (line["diff_n"], line["verdict"], line["stopped"]) == (6, "unclear", "cap")


@pytest.mark.parametrize("seeds", [1, "auto"])
def test_a_cell_at_chance_is_not_chosen_for_its_small_error(planted, out, seeds):
    """Without trust it guesses, and knows that. With a little it is right far more often than it thinks."""
    tuning = {"grid": {"planted.trust": [0, 0.3]}, "search.objective": "val_calibration_error", "seeds": seeds}
    (line,) = summarise(run(planted | tuning, out).results).lines
    assert line.chosen == {"planted.trust": 0.3}


def test_a_grid_is_tuned_first_on_seeds_that_no_row_reports(planted, out):
    outcome = run(planted | {"grid": {"planted.trust": [-1, 10, 0]}, "seeds": "auto"}, out)
    (tuning,) = outcome.results.plan.searches
    assert [(row["seed"], row["planted.trust"]) for row in outcome.results.rows()] == [(0, 10), (1, 10), (2, 10)]
    assert (min(tuning.seeds), len(tuning.points)) == (1_000_000, 3)


@pytest.mark.parametrize(
    "tuning",
    [
        {"grid": {"planted.trust": [-10, 10]}},
        {"search": {"space": {"planted.trust": {"choice": [-10, 10]}}}},
        {"grid": {"train.lr": [0.001, 0.002]}, "search": {"space": {"planted.trust": {"choice": [-10, 10]}}}},
    ],
)
def test_rows_take_the_full_methods_settings_unless_they_are_tuned_again(planted, out, tuning):
    """Without the component, the evidence points the wrong way, so that a negative trust would be best."""
    sweep = planted | tuning | {"seeds": 1, "ablate": {"without": {"honesty": {"planted.lies": True}}}}
    kept, again = (run(sweep, out, f"ablate.retune={flag}").results.rows() for flag in (False, True))
    assert [(row["planted.trust"], row["test_overall"]) for row in kept] == [(10, 0), (10, 1)]
    assert [(row["planted.trust"], row["test_overall"]) for row in again] == [(-10, 1), (10, 1)]
