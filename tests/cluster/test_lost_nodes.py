"""A head and two workers, one of which is removed in the middle of a stage and replaced."""

import csv
import re
import shutil
from pathlib import Path

import pytest

from tests.clusters import finish, local_cluster, slow, wait_until

STEPS = 30
STOP_AT = {"simclr": STEPS // 2, "embedding": 10, "training": STEPS}
"""The forward pass, counted over all workers, at which a node goes."""
MOST_REPEATED = 6


def gated_sweep(plugin, **settings):
    base = {
        "method": "vanilla+orbis",
        "model": "gated",
        "gated.widths": [8, 16],
        "train": {"steps": STEPS, "eval_every": STEPS // 2},
        "encoder": {"name": "simclr", "model": "gated", "size": 16, "steps": STEPS, "batch_size": 32},
        "resources.checkpoint_seconds": 0,
    }
    return {"name": "lost", "plugins": [str(plugin)], "base": base | settings, "seeds": 2}


def rows(out):
    with Path(out, "lost", "results.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def cluster(tmp_path):
    with local_cluster(GATES=str(tmp_path)) as cluster:
        for cpus in (0, 1, 1):
            cluster.add_node(cpus)
        yield cluster


@pytest.mark.parametrize(
    ("phases", "settings"),
    [
        pytest.param(["training"], {}, id="training"),
        pytest.param(["simclr"], {}, id="simclr", marks=slow),
        pytest.param(list(STOP_AT), {"encoder.workers": 2, "resources.actor_pool": "always"}, id="all", marks=slow),
    ],
)
def test_lost_nodes_change_no_result(cluster, tmp_path, phases, settings):
    def passes():
        return {phase: (tmp_path / f"{phase}.passes").stat().st_size for phase in STOP_AT}

    sweep = gated_sweep(Path(__file__).with_name("gated.py"), **settings)
    for phase in phases:
        (tmp_path / f"{phase}.stop-at-{STOP_AT[phase]}").touch()
    command = cluster.start_sweep(sweep, tmp_path / "disturbed")
    for _ in phases:
        [stopped] = wait_until(lambda: list(tmp_path.glob("stopped-on-*")), command)
        stopped.unlink()
        cluster.remove_node(stopped.name.removeprefix("stopped-on-"))
        cluster.add_node()
    summary, disturbed = finish(command), passes()
    assert (summary["trained"], summary["failed"], summary["embedded"]) == (2, 0, 2700)
    assert "Workers lost: " in summary["log"]
    assert not re.search("Traceback|WARNING|INFO|Warning", summary["log"])

    finish(cluster.start_sweep(sweep, tmp_path / "undisturbed"))
    assert rows(tmp_path / "disturbed") == rows(tmp_path / "undisturbed")
    repeated = {phase: 2 * disturbed[phase] - both for phase, both in passes().items()}
    assert {phase for phase, count in repeated.items() if count} == set(phases)
    assert max(repeated.values()) <= MOST_REPEATED


@slow
def test_workers_get_the_plugin_and_do_not_retry_its_bugs(tmp_path):
    plugin = Path(shutil.copy(Path(__file__).with_name("gated.py"), tmp_path))
    sweep = gated_sweep(plugin) | {"grid": {"method": ["vanilla", "buggy", "greedy"]}, "seeds": 1}
    with local_cluster(GATES=str(tmp_path)) as cluster:
        cluster.add_node(0)
        command = cluster.start_sweep(sweep, tmp_path / "out", ORBIS_NODES="[{cpus: 1}]")
        wait_until(lambda: list(tmp_path.glob("out/store/plans/lost/*.json")), command)
        plugin.unlink()
        cluster.add_node()
        finish(command, status=1)
    vanilla, buggy, greedy = rows(tmp_path / "out")
    assert vanilla["status"] == "done"
    assert "no_such_field" in buggy["error"]
    assert (tmp_path / "bug.passes").read_text() == "."
    assert "ran out of memory. Lower train.batch_size" in greedy["error"]


@slow
def test_a_trial_that_kills_its_worker_fails_alone_with_its_own_cause(cluster, tmp_path):
    grid = {"method": ["vanilla", "crashing", "poisoning"]}
    sweep = gated_sweep(Path(__file__).with_name("gated.py")) | {"grid": grid, "seeds": 1}
    finish(cluster.start_sweep(sweep, tmp_path), status=1)
    vanilla, crashing, poisoning = rows(tmp_path)
    assert vanilla["status"] == "done"
    assert re.search(r"crashed \(Segmentation fault\) at .*gated.py, line", crashing["error"])
    assert "device-side assert" in poisoning["error"]
