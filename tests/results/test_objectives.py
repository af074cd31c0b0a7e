"""Two objectives: `subject_to`, `tradeoff`, and the add-on `thresholds`."""

import numpy as np
import pandas as pd
import pytest

from orbis_ray.errors import InputError
from orbis_ray.evaluation.bounds import Bound, bounds_of, with_bounds
from orbis_ray.evaluation.rules import best_point
from orbis_ray.report.html.sections.searches import searches
from orbis_ray.report.tables.summary import leading_markdown
from orbis_ray.results.frontier import unbeaten
from orbis_ray.results.predictions import PredictionRows
from orbis_ray.results.questions import ask
from orbis_ray.results.rows import load_results
from orbis_ray.results.summary import summarise
from orbis_ray.store.entries import Store
from tests.plans import make_record, stored_plan
from tests.sweeps import forecast, invoke, run

BOUNDS = [Bound("parity_gap", True, 0.05), Bound("worst_group", False, 1e-7)]
RULE = with_bounds("val_overall", BOUNDS[:1])


def test_a_rule_keeps_its_bounds():
    assert bounds_of(with_bounds("val_overall", BOUNDS)) == tuple(BOUNDS)
    assert with_bounds("last", BOUNDS) == "last" and bounds_of("val_overall") == ()


@pytest.mark.parametrize(("gaps", "expected"), [([0, 0.05, 0.2], 1), ([0, 0, 0], 2), ([0.1, 0.3, 0.2], 0)])
def test_the_checkpoint_is_the_best_within_the_bound_or_else_the_nearest(gaps, expected):
    curve = [{"val_overall": 0.6 + 0.1 * at, "val_parity_gap": gap} for at, gap in enumerate(gaps)]
    assert best_point(curve, RULE, ["parity_gap"]) == expected


@pytest.mark.parametrize(("gaps", "rate", "leads"), [((0.01, 0.04, 0.2), 2, True), ((0.1, 0.3, 0.2), 1, False)])
def test_the_cell_is_the_best_within_the_bound_and_a_miss_is_said(tmp_path, gaps, rate, leads):
    def outcome(cell, seed):
        step = cell.swept["train.lr"]
        figures = {"val_overall": 0.6 + step / 10, "val_parity_gap": gaps[step - 1]}
        record = make_record(0.5, figures, select=RULE)
        record.curve[-1] |= figures
        return record

    store, fields = Store(str(tmp_path)), {"select": RULE, "tuned": ["train.lr"], "subject_to": BOUNDS[:1]}
    results = load_results(
        store, stored_plan(store, {"a": "vanilla"}, [0.01], 2, {"train.lr": [1, 2, 3]}, outcome, **fields)
    )
    summary = summarise(results)
    assert (summary.lines[0].settings, bool(summary.contests[0].leader)) == ({"train.lr": rate}, leads)
    assert ("Not met on validation by “a”" in leading_markdown(results)) != leads
    assert "| demographic-parity gap |" in leading_markdown(results)


@pytest.mark.parametrize("seed", range(20))
def test_the_frontier_is_what_nothing_beats_on_both(seed):
    merits = [tuple(pair) for pair in np.random.default_rng(seed).integers(0, 6, (15, 2)).tolist()]
    beaten = [any(other != own and other[0] >= own[0] and other[1] >= own[1] for other in merits) for own in merits]
    assert sorted(unbeaten(merits)) == [place for place, is_beaten in enumerate(beaten) if not is_beaten]


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    """A sweep on a table in which 20% of one group and 60% of the other repay, which one column shows well."""
    rng, count = np.random.default_rng(0), 9000
    sex = rng.choice(["f", "m"], count)
    repays = rng.random(count) < np.where(sex == "f", 0.2, 0.6)
    rows = pd.DataFrame({"x": 2 * repays + rng.normal(size=count), "label": repays.astype(int), "bias": sex})
    path = tmp_path_factory.mktemp("loans") / "loans.csv"
    rows.assign(split=np.tile(["train", "val", "test"], count // 3)).to_csv(path, index=False)
    base = {"dataset": "table", "data.root": str(path), "data.feature_columns": ["x"], "train.steps": 30}
    return {"name": "s", "base": base | {"train.lr": 0.01}, "seeds": 1, "subject_to": {"parity_gap": "5%"}}


def test_thresholds_meet_the_bound_with_no_training_of_their_own(loans, tmp_path):
    methods = ["vanilla", "vanilla+thresholds", "trees+thresholds"]
    sweep = loans | {"grid": {"method": methods}, "tradeoff": ["overall", "parity_gap"]}
    outcome = run(sweep, tmp_path)
    plain, *adjusted = outcome.results.rows()
    assert outcome.counts.trained == 2 and plain["test_parity_gap"] > 0.2
    for row in adjusted:
        assert row["val_parity_gap"] <= 0.05 and row["test_parity_gap"] < 0.12 and row["test_overall"] > 0.7
    text = leading_markdown(outcome.results)
    assert "Not met on validation by “vanilla”" in text and "the test set's bias labels" in text

    answers = PredictionRows(outcome.results).table().to_pandas().query("split == 'test'")
    for row in (plain, *adjusted):
        own = answers[answers.key == row["key"]]
        assert np.ptp((own.predicted == "1").groupby(own.bias).mean()) == pytest.approx(row["test_parity_gap"])
    frontier = pd.read_csv(f"{outcome.folder}/frontier.csv")
    assert frontier.method.iloc[0].endswith("thresholds") and frontier.method.iloc[-1] == "vanilla"
    assert frontier.test_overall.iloc[-1] == pytest.approx(plain["test_overall"])

    again = run(sweep | {"subject_to": {"parity_gap": "15%"}}, tmp_path)
    assert again.counts.trained == 0 and again.results.rows()[1]["val_overall"] > adjusted[0]["val_overall"]
    assert ask(Store(str(tmp_path)), select="auto").rows() == again.results.rows()
    with pytest.raises(InputError, match="needs each input's bias value"):
        invoke("export", "s", "method=vanilla+thresholds", "--out", tmp_path, "--to", tmp_path / "model")


@pytest.mark.parametrize("bounds", [{"parity_gap": "5%"}, {}])
def test_a_search_history_shows_the_best_score_so_far_only_without_a_bound(loans, tmp_path, bounds):
    search = {"trials": 2, "space": {"train.lr": {"loguniform": [1e-3, 1e-2]}}}
    results = run(loans | {"search": search, "subject_to": bounds}, tmp_path).results
    blocks = searches(results.plan, summarise(results).comparisons)
    (history,) = (block for block in blocks if getattr(block, "title", "") == "Search history")
    assert any(line.style == "steps" for line in history.charts[0].lines) != bool(bounds)


def test_thresholds_can_be_a_component_of_an_ablation(loans, tmp_path):
    base = loans["base"] | {"method": "vanilla+thresholds", "select": "last"}
    outcome = run(loans | {"base": base, "ablate": ["thresholds"]}, tmp_path)
    gaps = {row["method"]: row["test_parity_gap"] for row in outcome.results.rows()}
    assert outcome.counts.trained == 1 and gaps["vanilla+thresholds"] < gaps["vanilla"] / 2
    combinations = leading_markdown(outcome.results).partition("## What each")[0]
    assert all(f" {100 * gap:.1f} |" in combinations for gap in gaps.values())
    host, adjusted = pd.read_csv(tmp_path / "s/compute.csv")["parameters"]
    assert adjusted == host > 0


def test_a_search_keeps_to_the_bound_and_its_points_join_the_frontier(loans, tmp_path):
    search = {"space": {"train.lr": {"choice": [1e-7, 1e-4, 0.01]}}, "sampler": "grid", "halving": False}
    sweep = loans | {"search": search, "tradeoff": ["overall", "parity_gap"], "subject_to": None}
    free = run(sweep | {"base": sweep["base"] | {"select": "val_overall"}}, tmp_path).results
    constant, *learned = (point.tradeoff[1] for point in free.plan.searches[0].points)
    assert free.rows()[0]["train.lr"] != 1e-7 and constant == 0
    assert pd.read_csv(tmp_path / "s/frontier.csv")["train.lr"][0] == 1e-7

    def chosen_gap(bound):
        search = run(sweep | {"subject_to": {"parity_gap": bound}}, tmp_path).results.plan.searches[0]
        return search.points[search.winner].tradeoff[1]

    assert 0 < chosen_gap(min(learned) + 1e-6) <= min(learned) + 1e-6
    assert chosen_gap(0.1) > 0.1  # only a constant answer meets this, and that is never the choice


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"subject_to": {"parity_gap": 5}}, "such as {parity_gap: 5%}"),
        ({"subject_to": "parity_gap"}, "such as {parity_gap: 5%}"),
        ({"subject_to": {"parity": "5%"}}, "Did you mean 'val_parity_gap'"),
        ({"subject_to": {"test_parity_gap": "5%"}}, "test data decides nothing"),
        ({"tradeoff": ["overall"]}, "two metrics"),
        ({"grid": {"method": ["dfr+thresholds"]}}, "dfr has already trained on"),
        ({"grid": {"method": ["vanilla+thresholds"]}, "base": {"dataset": "digits"}}, "needs two classes"),
        ({"grid": {"method": ["vanilla+errors"], "select": ["val_inferred"]}}, "cannot go with subject_to"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(loans, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        forecast(loans | change, tmp_path)


@pytest.mark.parametrize(
    ("classes", "share_of_first", "positive"),
    [(["high", "low"], 0.25, 0), (["0", "1"], 0.25, 1), (["no", "yes"], 0.25, 1), (["a", "b"], 0.45, 1)],
)
def test_equal_opportunity_is_about_the_class_that_is_meant(tmp_path, classes, share_of_first, positive):
    place = np.arange(400)
    label = np.array(classes)[(place // 4 >= 100 * share_of_first).astype(int)]
    rows = pd.DataFrame({"x": np.random.default_rng(0).normal(size=400) + (label == classes[0]), "label": label})
    rows.assign(bias=place % 2, split=np.where(place % 4 < 2, "train", "test")).to_csv(tmp_path / "t.csv", index=False)
    base = {"dataset": "table", "data.root": str(tmp_path / "t.csv"), "data.feature_columns": ["x"], "method": "trees"}
    results = run({"base": base}, tmp_path).results
    answers = results.answers(results.plan.rows[0])
    recalls = [answers.correct[(answers.labels.label == positive) & (answers.labels.bias == b)].mean() for b in (0, 1)]
    assert results.plan.data[0].positive == positive
    assert results.rows()[0]["test_opportunity_gap"] == pytest.approx(np.ptp(recalls))
