"""The real command, with Ray and MLflow."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import orbis_ray
from orbis_ray.planning.counts import count
from orbis_ray.planning.planner import Planner
from orbis_ray.runner import Invocation, Options
from orbis_ray.store.entries import Store
from tests.mirrors import client_of, runs_of
from tests.sweeps import ENVIRONMENT, brief, command, invoke, results_csv, run, summary, write_sweep

SWEEP = brief(grid={"method": ["vanilla", "lff+orbis"]}, seeds=2)
HAS_STRACE = bool(shutil.which("strace"))
CALLBACK = """
import json
from ray import tune

class Note(tune.Callback):
    def on_trial_result(self, iteration, trials, trial, result, **info):
        for key, point in result["trials"].items():
            settings = trial.config | trial.config["trials"][key]
            with open("seen", "a") as out:
                print(json.dumps([key, settings["method"], settings["seed"], settings["train.steps"], point]), file=out)
"""


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """One sweep from a relative --out, with an empty home folder and no variable of Ray's or MLflow's set."""
    folder = tmp_path_factory.mktemp("command")
    (folder / "home").mkdir()
    kept = {name: value for name, value in ENVIRONMENT.items() if name in ("PATH", "PYTHONPATH", "LANG")}
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-o",
        "calls",
        "-e",
        "trace=connect,bind,listen,sendto,sendmmsg",
        "-yy",
    ]
    options = {"cwd": folder, "env": kept | {"HOME": str(folder / "home")}, "before": trace * HAS_STRACE}
    (folder / "note.py").write_text(CALLBACK)
    return folder, summary(write_sweep(folder / "sweep.yaml", SWEEP), "--callback", "note.py:Note", **options)


def test_every_row_is_trained_and_mirrored(first):
    folder, counts = first
    assert [counts[key] for key in ("rows", "trials", "reused", "trained", "failed", "embedded")] == [
        4,
        4,
        0,
        4,
        0,
        2700,
    ]
    rows, runs = results_csv(folder / "runs/sweep"), runs_of(client_of(Store(str(folder / "runs"))), "row")
    assert sorted((r.data.tags["orbis.key"], r.info.status) for r in runs) == sorted(
        (r["key"], "FINISHED") for r in rows
    )
    assert sorted(set(os.listdir(folder)) - {"calls", "note.py", "seen", "__pycache__"}) == [
        "home",
        "runs",
        "sweep.yaml",
    ]
    assert not {".ray", "ray_results", "ray_bootstrap_config.yaml"} & set(os.listdir(folder / "home"))


def test_a_tune_callback_sees_each_trials_settings_and_validation_curve(first):
    seen = [json.loads(line) for line in (first[0] / "seen").read_text().splitlines()]
    for row in results_csv(first[0] / "runs/sweep"):
        points = [each[4] for each in seen if each[:4] == [row["key"], row["method"], int(row["seed"]), 20]]
        assert [point["step"] for point in points] == [10, 20]
        assert pytest.approx(float(row["val_overall"])) in [point["val_overall"] for point in points]
        assert [name for point in points for name in point if "test" in name] == []


@pytest.mark.skipif(not HAS_STRACE, reason="needs strace")
def test_a_local_sweep_stays_on_loopback(first):
    calls = (first[0] / "calls").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls


def test_ray_workers_and_one_process_agree(first, tmp_path):
    assert results_csv(run(SWEEP, tmp_path).folder) == results_csv(first[0] / "runs/sweep")


def test_a_rerun_trains_nothing_and_imports_nothing_heavy(first):
    ended = command("sweep.yaml", "--json", cwd=first[0], env=ENVIRONMENT | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (ended.returncode, json.loads(ended.stdout)["trained"]) == (0, 0)
    imported = set(re.findall(r"\| +(\w+)$", ended.stderr, re.M))
    assert "numpy" in imported
    assert not imported & {"torch", "ray", "mlflow", "optuna", "matplotlib", "pandas"}
    assert "MLflow: " in ended.stderr


def test_the_python_api_gives_the_same_rows(first):
    table = orbis_ray.run_sweep(SWEEP, out=first[0] / "runs", overrides={"seeds": [1]}, tracking=False)
    rows = [row for row in results_csv(first[0] / "runs/sweep") if row["seed"] == "1"]
    assert list(table["test_overall"]) == [float(row["test_overall"]) for row in rows]
    assert list(table["seed"]) == [1, 1]
    with pytest.raises(orbis_ray.InputError, match=r"train\.lr"):
        orbis_ray.run_sweep({"base": {"train.lr": -1}}, out=first[0] / "runs")


def test_a_failed_row_gives_status_1(first):
    ended = command("sweep.yaml", "--set", "orbis.tau=1", "--set", "name=empty", "--no-tracking", cwd=first[0])
    assert ended.returncode == 1
    assert "2 rows failed: orbis.tau = 1 selects none" in ended.stderr


def test_select_lists_the_images_and_trains_nothing(first):
    ended = command("select", "sweep.yaml", "--set", "orbis.top_k=30", module="orbis_ray", cwd=first[0])
    assert "30 of 2,700 usable open images" in ended.stdout
    assert len((first[0] / "runs/sweep-selection/selected.csv").read_text().splitlines()) == 31
    assert len(os.listdir(first[0] / "runs/store/trials")) == 4


def test_run_repeats_a_stored_trial_in_one_process(first):
    ended = command("run", "sweep.yaml", "--cell", 2, "--seed", 1, module="orbis_ray", cwd=first[0])
    stored = next(
        row for row in results_csv(first[0] / "runs/sweep") if (row["method"], row["seed"]) == ("lff+orbis", "1")
    )
    assert re.search(rf" test_overall +{float(stored['test_overall']):.4f}", ended.stdout)


def test_run_trains_the_winner_of_a_search(tmp_path):
    sweep = brief(search={"space": {"train.lr": {"choice": [0.02, 0.03]}}, "trials": 2}, seeds=1)
    [row] = run(sweep, tmp_path).results.rows()
    printed = invoke("run", write_sweep(tmp_path / "sweep.yaml", sweep), "--out", tmp_path)
    assert re.search(rf" val_overall +{row['val_overall']:.4f}", printed)


def test_run_shows_the_error_of_an_earlier_stage(tmp_path):
    (tmp_path / "encoder.pth").write_text("<html></html>")
    sweep = brief({"method": "vanilla+orbis", "encoder.name": "encoder.pth"})
    with pytest.raises(orbis_ray.InputError, match=r"encoder\.pth"):
        invoke("run", write_sweep(tmp_path / "sweep.yaml", sweep), "--out", tmp_path)


def test_rerun_trains_stored_rows_again(tmp_path):
    options = Options(str(tmp_path), tracks=False, in_process=True, rerun=True)
    assert run(brief(seeds=1), tmp_path).counts.trained == 1
    with Invocation.open(brief(seeds=1), (), options) as invocation:
        assert count(invocation.complete(Planner.start)).trained == 1


def test_bad_input_gives_one_message_and_status_2(tmp_path):
    (tmp_path / "bad.yaml").write_text("base:\n  train.lr: fast\n")
    ended = command("bad.yaml", cwd=tmp_path)
    assert (ended.returncode, ended.stdout, os.listdir(tmp_path)) == (2, "", ["bad.yaml"])
    assert re.fullmatch(r"error: bad.yaml, line 2: train.lr: 'fast': it must be a valid number.*\n", ended.stderr)


@pytest.mark.parametrize("module", ["orbis_ray.sweep", "orbis_ray"])
def test_help_imports_nothing_heavy(module):
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", module, "--help"],
        capture_output=True,
        text=True,
        env=ENVIRONMENT,
        check=True,
    )
    assert "Usage" in ended.stdout
    assert not set(re.findall(r"\| +(\w+)$", ended.stderr, re.M)) & {"numpy", "pydantic", "pyarrow", "torch"}


def test_list_shows_names_and_defaults():
    assert re.search(r"\+orbis .* ORBIS", command("list", module="orbis_ray").stdout)
    assert re.search(
        r"train.batch_size +256", command("list", "train", "--dataset", "cmnist", module="orbis_ray").stdout
    )
