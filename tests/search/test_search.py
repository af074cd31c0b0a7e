from pathlib import Path

import optuna
import pytest

from orbis_ray.errors import InputError
from orbis_ray.export.choice import choose
from tests import trees
from tests.sweeps import brief, forecast, run, sweep_of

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
    assert (first.counts.trials, first.counts.trained) == (14, 14)


def test_a_point_scores_the_mean_of_seeds_that_no_row_reports(tmp_path):
    space, select = {"train.lr": {"choice": [0.01]}}, {"select": "val_unbiased"}
    outcome = run(searching(select, space=space, seeds=2), tmp_path, "seeds=[0, 1000001]")
    assert outcome.results.plan.searches[0].seeds == [1_000_000, 1_000_002]
    direct = run(brief(select | {"train.lr": 0.01}, seeds=[1_000_000, 1_000_002]), tmp_path)
    assert direct.counts.trained == 0
    assert points(outcome)[0].score == pytest.approx(sum(row["val_unbiased"] for row in direct.results.rows()) / 2)


@pytest.mark.parametrize(("sampler", "trials"), [("tpe", 6), ("random", 20), ("qmc", 6), ("grid", 1)])
def test_no_point_is_tried_twice(sampler, trials, first):
    space = {"train.lr": {"choice": [1e-4, 1e-3, 1e-2]}, "train.optimizer": {"choice": ["sgd", "adam"]}}
    outcome = run(searching(space=space, trials=trials, sampler=sampler), first.results.store.out, "name=other")
    tried = sorted(tuple(point.values.values()) for point in points(outcome))
    assert tried == [(rate, name) for rate in (1e-4, 1e-3, 1e-2) for name in ("adam", "sgd")]


def test_a_grid_refuses_a_continuous_range(tmp_path):
    with pytest.raises(InputError, match=r"train\.lr.*choice or int"):
        forecast(searching(sampler="grid"), tmp_path)


def test_a_shipped_space_is_searched_for_its_own_method_only():
    grid = {"method": ["vanilla", "groupdro", "lff"]}
    spaces = [sorted(cell.space) for cell in sweep_of(brief(grid=grid, search={"space": "auto"})).cells]
    assert spaces == [[], ["groupdro.adjustment", "groupdro.eta", "train.weight_decay"], ["lff.ema", "lff.q"]]


def test_a_variant_adds_its_own_search_or_has_none():
    own = {"space": {"lff.q": {"uniform": [0.1, 1]}}, "trials": 3}
    variants = {"vanilla": {}, "lff": {"search": own}, "jtt": {"search": None}}
    sweep = brief(variants=variants, search={"space": {"train.lr": SPACE["train.lr"]}, "trials": 5})
    found = [(sorted(cell.space), cell.search and cell.search.trials) for cell in sweep_of(sweep).cells]
    assert found == [(["train.lr"], 5), (["lff.q", "train.lr"], 3), ([], None)]
    assert sweep_of(sweep, "search.trials=2").cells[1].search.trials == 2


def test_dfr_refits_the_tuned_first_stage(tmp_path):
    outcome = run(searching(trials=3) | {"grid": {"method": ["vanilla", "dfr"]}, "seeds": 1}, tmp_path)
    vanilla, dfr = outcome.results.plan.rows
    assert dfr.searched == vanilla.searched
    assert outcome.counts.trained == 3 + 2


def test_a_search_repeats_whatever_the_seeds_and_the_order_of_finishing(first, tmp_path):
    assert points(run(searching(), tmp_path, "seeds=[5]", "resources.lockstep=1")) == points(first)


def test_a_search_resumes_and_extends(tmp_path, first):
    assert run(searching(trials=6), tmp_path, "seeds=1").counts.trained == 6 + 1
    assert forecast(searching(), tmp_path).counts.reused == 6
    longer = run(searching(), tmp_path, "seeds=1")
    has_new_winner = longer.results.plan.searches[0].winner >= 6
    assert (longer.counts.trained, points(longer)) == (6 + has_new_winner, points(first))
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
    other = run(sweep, tmp_path / "halved", "search.rungs=[1%]", "search.keep=50%", "name=other")
    assert sorted(point.steps for point in points(other)) == [5] * 4 + [45] * 5
    winner = halved.results.plan.rows[0].searched
    straight = run(brief(sweep["base"] | winner, seeds=2), tmp_path / "straight").results.records
    assert {key: record.curve for key, record in halved.results.records.items()} == {
        k: r.curve for k, r in straight.items()
    }
    again = run(sweep, tmp_path / "halved")
    assert (again.counts.trained, points(again)) == (0, points(halved))


def test_a_rung_is_the_same_step_for_points_asked_before_and_after_images_are_left_out(tmp_path):
    root = trees.folder(tmp_path / "data")
    for at, path in enumerate(sorted(root.glob("train/*/*"))[::2]):
        path.write_text(f"<html>{at}</html>")
    data = {"dataset": "folder", "data": {"root": str(root), "size": 8, "unreadable": "skip"}, "model": "mlp"}
    base = data | {"device": "cpu", "train": {"epochs": 2, "batch_size": 2, "eval_every": 1}}
    search = {"space": SPACE, "trials": 4, "batch": 2, "halving": True, "rungs": [0.5], "objective": "val_overall"}
    steps = sorted(point.steps for point in points(run({"base": base, "search": search}, tmp_path / "out")))
    assert steps[:3] == [steps[3] // 2] * 3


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
