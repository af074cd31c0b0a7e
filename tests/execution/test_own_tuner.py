"""orbis_ray's trainable in a user's own Tuner, on a private Ray."""

import json
import re
import subprocess
import sys

import pytest

from examples import tune_asha
from orbis_ray.errors import InputError
from orbis_ray.tune import trainable
from tests.clusters import slow
from tests.sweeps import BRIEF, ENVIRONMENT, ROOT, forecast, run

INTERRUPTED_AND_RESTORED = """
import json, os, sys
from orbis_ray.tune import local_ray, trainable

with local_ray():
    pass
assert "RAY_TMPDIR" not in os.environ

with local_ray():
    from ray import tune

    class Note(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            with open("seen", "a") as seen:
                print(json.dumps({name: result[name] for name in result if name != "config"}), file=seen)

    class Fragile(trainable(json.loads(sys.argv[1]), out="runs")):
        def step(self):
            if self.iteration == 2 and not os.path.exists("failed"):
                os.mkdir("failed")
                os._exit(1)
            return super().step()

    saving = tune.CheckpointConfig(checkpoint_frequency=1)
    where = {"name": "own", "storage_path": os.getcwd(), "callbacks": [Note()], "checkpoint_config": saving}
    space = {"seed": 1, "train.lr": tune.grid_search([0.002, -1])}
    assert tune.Tuner(Fragile, param_space=space, run_config=tune.RunConfig(**where)).fit().num_errors == 2
    [error] = tune.Tuner.restore(os.path.abspath("own"), Fragile, resume_errored=True).fit().errors
    assert "train.lr" in str(error)
"""


def python(*arguments, cwd):
    command = [sys.executable, *map(str, arguments)]
    ended = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=900, check=False)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def test_the_example_stops_poor_trials_and_a_sweep_reuses_just_the_others(tmp_path):
    printed = python(ROOT / "examples/tune_asha.py", cwd=tmp_path)
    trials = re.findall(r"train.lr=(\S+) lff.q=(\S+): (\w+) at step", printed)
    assert len(trials) == 10
    assert {ending for _, _, ending in trials} == {"finished", "stopped"}
    for lr, q, ending in trials:
        sweep = {"base": tune_asha.BASE | {"train.lr": float(lr), "lff.q": float(q)}, "seeds": 1}
        assert forecast(sweep, tmp_path / "runs").counts.reused == (ending == "finished")


@slow
def test_a_restored_tuner_reports_each_evaluation_once_and_nothing_of_the_test_set(tmp_path):
    base = BRIEF | {"method": "vanilla+orbis", "train.eval_every": 5}
    python("-c", INTERRUPTED_AND_RESTORED, json.dumps(base), cwd=tmp_path)
    seen = [json.loads(line) for line in (tmp_path / "seen").read_text().splitlines()]
    assert [(each["step"], each["done"]) for each in seen] == [(5, False), (10, False), (15, False), (20, True)]
    assert [name for each in seen for name in each if "test" in name or "oracle" in name] == []
    outcome = run({"base": base | {"train.lr": 0.002, "select": "last"}, "seeds": [1]}, tmp_path / "runs")
    assert outcome.results.rows()[0]["val_overall"] == seen[-1]["val_overall"]


@pytest.mark.parametrize(
    ("base", "message"),
    [({"train.lr": -1}, r"train\.lr"), ({"base": {}, "grid": {"method": ["vanilla", "lff"]}}, "param_space")],
)
def test_a_wrong_base_is_refused_at_once(base, message, tmp_path):
    with pytest.raises(InputError, match=message):
        trainable(base, out=tmp_path)
