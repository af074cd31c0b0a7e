from pathlib import Path

import optuna
import pytest

from orbis_ray.errors import InputError
from orbis_ray.export.choice import choose
from tests import trees
from tests.sweeps import brief, forecast, run

SPACE = {"train.lr": {"loguniform": [1e-4, 1e-1]}, "mlp.widths": {"choice": [[20], [30, 10]]}}


def searching(settings=(), **search):
    return brief(settings, search={"space": SPACE, "trials": 12, **search}, seeds=2)


def points(outcome):
    return outcome.results.plan.searches[0].points


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return run(searching(), tmp_path_factory.mktemp("search"))


def test_the_best_point_on_validation_runs_on_every_seed(first):
    best, rows = max(points(first), key=lambda point: point.score), first.results.rows()
    assert [row["train.lr"] for row in rows] == [best.values["train.lr"]] * 2
    assert rows[0]["val_conflict_balanced"] == best.score
    assert (first.counts.trials, first.counts.trained) == (13, 13)


def test_a_search_repeats_whatever_the_seeds_and_the_order_of_finishing(first, tmp_path):
    assert points(run(searching(), tmp_path, "seeds=[5]", "resources.lockstep=1")) == points(first)


def test_a_search_resumes_and_extends(tmp_path, first):
    assert run(searching(trials=6), tmp_path, "seeds=1").counts.trained == 6
    assert forecast(searching(), tmp_path).counts.reused == 6
    longer = run(searching(), tmp_path, "seeds=1")
    assert (longer.counts.trained, points(longer)) == (6, points(first))
    assert run(searching(), tmp_path, "seeds=1").counts.trained == 0


def test_the_study_opens_in_optuna(first):
    study = optuna.load_study(study_name="vanilla", storage=f"sqlite:///{first.folder}/optuna.db")
    assert (len(study.trials), study.best_trial.number) == (12, first.results.plan.searches[0].winner)
    assert sum(first.results.plan.searches[0].importances.values()) == pytest.approx(1)


@pytest.mark.parametrize("sampler", ["random", "qmc"])
def test_other_samplers_try_other_points(first, tmp_path, sampler):
    tried = [point.values["train.lr"] for point in points(run(searching(sampler=sampler), tmp_path))]
    assert len(set(tried)) == 12
    assert tried != [point.values["train.lr"] for point in points(first)]


def test_halving_continues_the_survivors_to_the_same_result_as_a_straight_run(tmp_path):
    sweep = searching({"train.steps": 45, "train.eval_every": 5}, halving=True, trials=9)
    halved = run(sweep, tmp_path / "halved")
    assert sorted(point.steps for point in points(halved)) == [10] * 6 + [20] * 2 + [45]
    winner = halved.results.plan.rows[0].searched
    straight = run(brief(sweep["base"] | winner, seeds=2), tmp_path / "straight").results.records
    assert {key: record.curve for key, record in halved.results.records.items()} == {
        k: r.curve for k, r in straight.items()
    }
    again = run(sweep, tmp_path / "halved")
    assert (again.counts.trained, points(again)) == (0, points(halved))


def test_only_cells_that_use_a_setting_search_it(tmp_path):
    sweep = brief(grid={"method": ["vanilla", "lff"]}, search={"space": "lff", "trials": 2})
    assert [search.cell for search in run(sweep, tmp_path).results.plan.searches] == [1]


def test_failed_points_lose_and_only_a_search_with_none_left_fails(tmp_path):
    def outcome(*rates):
        space = {"train.lr": {"choice": list(rates)}}
        return run(brief({"train.optimizer": "sgd"}, search={"space": space, "trials": 6}), tmp_path)

    assert outcome(1e30, 0.1).results.rows()[0]["train.lr"] == 0.1
    assert "no point of the search ran to its end" in outcome(1e30).results.rows()[0]["error"]


def test_without_a_sound_score_a_search_says_how_to_name_one(tmp_path):
    data = {"dataset": "folder", "data.root": str(trees.folder(tmp_path / "data")), "model": "mlp"}
    with pytest.raises(InputError, match=r"search\.objective"):
        forecast(searching(data), tmp_path / "out")
    with pytest.raises(InputError, match="test_overall"):
        forecast(searching(objective="test_overall"), tmp_path / "out")


def test_a_searched_row_is_never_shown_or_paired_at_the_default_value(tmp_path):
    variants = {"fixed": {"grid": {"train.lr": [0.001, 0.01]}}, "tuned": {}}
    outcome = run(searching(trials=2) | {"variants": variants, "baseline": "fixed", "seeds": 1}, tmp_path)
    (line,) = (line for line in Path(outcome.folder, "table.md").read_text().splitlines() if line.startswith("| tuned"))
    assert line.split("|")[2].strip() == "searched"
    assert "No difference is given for “tuned" in Path(outcome.folder, "table.md").read_text()
    winner = outcome.results.plan.rows[-1]
    assert choose(outcome.results.store, "sweep", [f"train.lr={winner.searched['train.lr']}"]).key == winner.key
