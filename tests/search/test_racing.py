import numpy as np
import optuna
import pytest

from orbis_ray.errors import InputError
from orbis_ray.evaluation.racing import can_still_win, further_trials, places
from orbis_ray.planning import tuning
from orbis_ray.spec import edges
from orbis_ray.spec.search import Range
from tests.scoring.tables import examples, sweep_on, write_table
from tests.sweeps import brief, forecast, run, sweep_of

RATES = [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2]
FIRST_SEED = 1_000_000


def racing(grid=None, settings=(), **search):
    base = {"train.steps": 5, "train.eval_every": 1, **dict(settings)}
    return brief(base, grid=grid or {"train.lr": RATES}, search={"seeds": "auto", **search}, seeds=1)


def searching(space, settings=(), **search):
    return brief({"train.steps": 1, **dict(settings)}, search={"space": space, **search}, seeds=1)


def points(outcome):
    return outcome.results.plan.searches[0].points


def chosen(outcome):
    return outcome.results.plan.rows[0].searched


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("racing")


@pytest.fixture
def planted(monkeypatch):
    """Lets a test give the validation score of each trial from its settings and the number of its tuning seed."""
    real = tuning.Tuning._score_trial

    def plant(truth):
        async def score(self, trial, share):
            found = await real(self, trial, share)
            if (value := truth(trial.setup.used, trial.seed - FIRST_SEED)) is None:
                trial.error = "it diverged"
                return None
            return found._replace(value=value, merit=value)

        monkeypatch.setattr(tuning.Tuning, "_score_trial", score)

    return plant


def by_rate(scores):
    return lambda used, seed: scores.get(used["train.lr"], [0.1] * 4)[seed]


CLOSE = {1e-3: [0.7, 0.5, 0.5, 0.5], 3e-3: [0.6, 0.58, 0.6, 0.6], 1e-2: [0.5, 0.5, 0.9, 0.9]}


def test_the_schedule_keeps_a_third_and_then_a_sixth():
    assert [places(12, 1), places(12, 2), places(2, 1), places(32, 1), places(32, 2)] == [4, 2, 2, 11, 6]
    assert [further_trials(12, 1), further_trials(12, 2), further_trials(12, 4), further_trials(1, 1)] == [8, 4, 0, 0]


def test_a_point_can_win_while_its_gap_is_within_two_standard_errors():
    # The differences are 0.02 and 0.06, or 0.03 and 0.05: a mean of 0.04, with a standard error of 0.02 or 0.01.
    assert can_still_win([[0.5, 0.9], [0.481, 0.839]]) == [True, True]
    assert can_still_win([[0.5, 0.9], [0.47, 0.85]]) == [True, False]
    assert can_still_win([[0.9], [0.1]]) == [True, True]
    noise = np.random.default_rng(0).normal(size=(300, 4, 2))
    assert np.mean([sum(can_still_win(sorted(each.tolist(), key=sum, reverse=True))) > 1 for each in noise]) > 0.85


def test_seeds_go_to_the_cells_that_can_still_win_and_one_that_dropped_out_is_never_chosen(planted, out):
    planted(by_rate(CLOSE))
    outcome = run(racing(), out)
    assert [point.seeds for point in points(outcome)] == [1, 1, 4, 4, 2, 1]
    assert [point.dropped_out for point in points(outcome)] == [True, True, False, False, True, True]
    assert chosen(outcome) == {"train.lr": 3e-3}
    assert outcome.counts.trials == 13 + 1 == forecast(racing(), out / "empty").counts.trials


def test_a_clear_winner_ends_the_race(planted, out):
    planted(by_rate({1e-3: [0.9, 0.91, 0, 0], 3e-3: [0.5, 0.5], 1e-2: [0.41, 0.4]}))
    outcome = run(racing(), out)
    assert ([point.seeds for point in points(outcome)], chosen(outcome)) == ([1, 1, 2, 2, 2, 1], {"train.lr": 1e-3})


def test_the_others_race_again_when_all_finalists_fail(planted, out):
    planted(by_rate(CLOSE | {1e-3: [0.7, 0.5, None, 0.5], 3e-3: [0.6, 0.58, 0.6, None]}))
    outcome = run(racing(), out)
    assert chosen(outcome) == {"train.lr": 1e-2}
    assert not points(outcome)[4].dropped_out


def test_a_search_races_as_a_grid_does_and_seeds_auto_implies_it(planted, out):
    planted(by_rate(CLOSE))
    sweep = racing(space={"train.lr": {"choice": RATES}}, sampler="grid") | {"grid": {}}
    searched, grid = run(sweep, out), run(racing(), out)
    assert points(searched) == points(grid)
    study = optuna.load_study(study_name="vanilla", storage=f"sqlite:///{run(sweep, out).folder}/optuna.db")
    assert study.best_params == {"train.lr": 3e-3}
    auto = sweep_of(racing() | {"search": None, "seeds": "auto"})
    assert auto.races(auto.cells[0])
    fixed = sweep_of(racing(seeds=2) | {"seeds": "auto"})
    assert not fixed.races(fixed.cells[0])


def test_a_race_with_halving_repeats_whatever_is_stored_and_however_trials_are_grouped(out, tmp_path):
    sweep = racing(halving=True)
    first = run(sweep, tmp_path, "resources.lockstep=1")
    assert sorted((point.steps, point.stopped_early) for point in points(first)) == [(1, True)] * 3 + [(5, False)] * 3
    again = run(sweep, tmp_path)
    assert (again.counts.trained, points(again)) == (0, points(first))
    run(racing(), out)
    beside_whole_runs = run(sweep, out)
    assert [(p.score, p.seeds) for p in points(beside_whole_runs)] == [(p.score, p.seeds) for p in points(first)]


def test_estimators_race_too_though_halving_cannot_stop_them(tmp_path):
    sweep = sweep_on(write_table(tmp_path / "t.csv", test=examples(50, seed=3)), ["trees"], {"trees.rounds": 3})
    sweep["grid"]["trees.min_leaf"] = [150, 5, 160, 170]  # of 200 examples, so only one can split them
    outcome = run(sweep | {"search": {"seeds": "auto", "halving": True}, "seeds": 1}, tmp_path / "out")
    assert chosen(outcome) == {"trees.min_leaf": 5}
    assert [(p.dropped_out, p.stopped_early) for p in points(outcome)] == [(n != 1, False) for n in range(4)]


def test_halving_and_widening_are_refused_for_a_grid_that_runs_whole():
    with pytest.raises(InputError, match=r"search\.widen.*search\.seeds: auto"):
        sweep_of(brief(grid={"train.lr": RATES}, search={"widen": True}))


@pytest.mark.parametrize(
    ("key", "span", "winner", "expected"),
    [
        ("orbis.lambda", Range("loguniform", [1e-3, 1]), 0.9, [3.162, 10]),
        ("orbis.lambda", Range("loguniform", [1e-3, 1]), 0.2, [1, 3.162, 10]),
        ("orbis.lambda", Range("loguniform", [1e-3, 1]), 1.1e-3, [3.162e-4, 1e-4]),
        ("train.warmup", Range("uniform", [0.1, 0.9]), 0.89, [1]),
        ("train.momentum", Range("uniform", [0.1, 0.9]), 0.89, [0.95]),
        ("train.batch_size", Range("int", [2, 10]), 2, [1]),
        ("train.batch_size", Range("choice", [16, 64, 32]), 64, [128]),
        ("train.lr", Range("choice", [1e-3, 3e-3, 1e-2]), 1e-2, [0.03]),
        ("train.weight_decay", Range("choice", [0, 1e-4, 1e-3]), 1e-3, [0.01]),
        ("lff.q", Range("choice", [0.5, 0.7, 0.9]), 0.5, [0.3]),
        ("orbis.top_k", Range("choice", ["3%", "10%", "50%"]), "50%", ["100%"]),
        ("train.clip", Range("choice", [None, 1, 2]), 1, [0.5]),
    ],
)
def test_a_range_grows_in_its_own_steps_and_within_the_settings_limits(key, span, winner, expected):
    tried = span.listed or [winner, sum(span.values) / 2 if span.kind == "uniform" else 0.03]
    assert edges.beyond(key, span, edges.edge(key, span, winner, tried), tried) == expected


@pytest.mark.parametrize(
    ("key", "values", "winner"),
    [
        ("train.lr", [1e-3, 1e-2, 0.1], 1e-2),
        ("train.lr", [1e-3], 1e-3),
        ("train.weight_decay", [0, 0.1], 0),
        ("train.warmup", [0.5, 1], 1),
        ("orbis.top_k", ["10%", "100%"], "100%"),
        ("train.optimizer", ["adam", "sgd"], "sgd"),
        ("simsiam.last_relu", [False, True], True),
    ],
)
def test_a_winner_inside_at_a_limit_or_without_an_order_is_on_no_edge(key, values, winner):
    assert edges.edge(key, Range("choice", values), winner, values) == 0


def test_widening_finds_a_peak_outside_the_range_and_stops_after_three_times(planted, out):
    sweep = searching({"train.weight_decay": {"loguniform": [1e-6, 1e-3]}}, trials=4, widen=True)
    planted(lambda used, seed: -abs(np.log10(used["train.weight_decay"] / 0.03)))
    outcome = run(sweep, out)
    assert chosen(outcome) == {"train.weight_decay": 0.03162}
    assert outcome.results.plan.searches[0].ranges == {"train.weight_decay": {"loguniform": [1e-6, 0.1]}}
    planted(lambda used, seed: used["train.weight_decay"])
    assert chosen(run(sweep, out)) == {"train.weight_decay": 1}
    unwidened = run(sweep, out, "search.widen=null")
    assert (len(points(unwidened)), points(unwidened)) == (4, points(run(sweep, out))[:4])


def test_a_winner_that_fails_against_the_widened_points_gives_way_to_its_old_rivals(planted, out):
    scores = {1e-4: [0.1] * 4, 3e-4: [0.6] * 4, 1e-3: [0.9, 0.9, None, 0.9], 3e-3: [0.95, 0.84, None, None]}
    planted(by_rate(scores))
    assert chosen(run(racing({"train.lr": RATES[:3]}, widen=True), out)) == {"train.lr": 3e-4}


def test_shipped_spaces_widen_by_default(planted, out):
    planted(lambda used, seed: used["spectral.lambda"])
    sweep = searching("spectral", {"method": "vanilla+spectral"}, trials=3)
    assert chosen(run(sweep, out))["spectral.lambda"] > 1
    assert len(points(run(sweep, out, "search.widen=false"))) == 3


def test_a_raced_grid_widens_but_not_into_what_is_excluded(planted, out):
    planted(lambda used, seed: used["train.lr"])
    sweep = racing({"train.lr": RATES[:3]}, widen=True)
    assert chosen(run(sweep, out)) == {"train.lr": 3e-2}
    assert chosen(run(sweep | {"exclude": [{"train.lr": 1e-2}]}, out)) == {"train.lr": 3e-3}
