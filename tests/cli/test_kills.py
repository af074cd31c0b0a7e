"""A sweep that is killed again and again ends as an undisturbed one does. KILLS sets how often, KILL_SEED where."""

import contextlib
import itertools
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from orbis_ray.store.entries import Store
from tests.clusters import slow
from tests.mirrors import client_of, runs_of, wait_until
from tests.processes import processes_in
from tests.sweeps import ENVIRONMENT, brief, command_line, results_csv, run, write_sweep

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

KILLS = int(os.environ.get("KILLS", 4))
SETTINGS = {"train.steps": 100, "train.eval_every": 50, "encoder.steps": 40, "be.steps": 40, "be.threshold": 0.3}
SWEEP = brief(SETTINGS | {"resources.checkpoint_seconds": 0.1}, grid={"method": ["vanilla", "lff+be+orbis"]}, seeds=2)
# What appears in --out as each stage is reached, and the longest wait after it in seconds.
MOMENTS = [
    ("store/format.json", 3.0),
    ("store/checkpoints/*", 0.5),
    ("store/simclr/*", 0.3),
    ("store/embeddings/*", 0.1),
    ("store/galleries/*", 1.0),
    ("store/trials/*/commit.json", 1.0),
    ("mlflow.db", 1.0),
    ("sweep/results.csv", 2.0),
]
FAULTS = ["driver", "worker", "Ctrl-C", "group", "Ctrl-C twice", "SIGTERM"]


def strike(fault, driver, folder):
    """Returns the exit statuses that may follow, or None if there was nothing to strike."""
    if fault == "worker":
        workers = [
            pid for pid, line in processes_in(folder).items() if line.startswith(("ray::Trials", "ray::_perform"))
        ]
        for pid in workers[:1]:
            os.kill(pid, signal.SIGKILL)
        return {0} if workers else None
    if fault in ("driver", "group"):
        (os.kill if fault == "driver" else os.killpg)(driver.pid, signal.SIGKILL)
        return {-signal.SIGKILL}
    os.killpg(driver.pid, signal.SIGTERM if fault == "SIGTERM" else signal.SIGINT)
    if fault == "Ctrl-C twice":
        time.sleep(0.05)
        os.killpg(driver.pid, signal.SIGINT)
    return {130}


def disturbed_run(folder, out, rng, survived):
    """Starts the sweep until it ends by itself, striking at a few moments on the way."""
    moments = sorted(rng.sample(range(len(MOMENTS)), min(5, KILLS - survived.total())))
    driver, expected = None, {0}
    with (folder / "log").open("a") as log:
        for pattern, delay in [*(MOMENTS[at] for at in moments), ("", 0)]:
            if driver is None or driver.returncode is not None:
                line = command_line("sweep.yaml", "--out", out)
                driver = subprocess.Popen(
                    line, cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log, start_new_session=True
                )
                wait_until(lambda started=driver: started.poll() is not None or is_running(started))
            if not pattern:
                break
            wait_until(lambda p=pattern, started=driver: started.poll() is not None or any(out.glob(p)), 600)
            time.sleep(rng.uniform(0, delay))
            fault, expected = FAULTS[survived.total() % len(FAULTS)], None
            with contextlib.suppress(ProcessLookupError):
                expected = strike(fault, driver, folder) if driver.poll() is None else None
            if expected and fault != "worker":
                assert driver.wait(120) in expected | {0}, (folder / "log").read_text()
            if expected and driver.returncode != 0:
                survived[fault] += 1
        assert driver.wait(600) == 0, (folder / "log").read_text()


def is_running(driver):
    """Whether Python has got far enough to handle signals."""
    caught = next(line for line in Path(f"/proc/{driver.pid}/status").read_text().splitlines() if "SigCgt" in line)
    return int(caught.split()[1], 16) >> (signal.SIGTERM - 1) & 1


@slow
def test_kills_change_nothing_and_leave_nothing(tmp_path):
    rng, survived = random.Random(os.environ.get("KILL_SEED", "0")), Counter()
    undisturbed = results_csv(run(SWEEP, tmp_path / "undisturbed").folder)
    write_sweep(tmp_path / "sweep.yaml", SWEEP)
    for attempt in itertools.count():
        disturbed_run(tmp_path, out := tmp_path / f"out{attempt}", rng, survived)
        assert results_csv(out / "sweep") == undisturbed
        runs = runs_of(client_of(Store(str(out))), "row")
        assert sorted((r.data.tags["orbis.key"], r.info.status) for r in runs) == sorted(
            (row["key"], "FINISHED") for row in undisturbed
        )
        if survived.total() >= KILLS:
            break
    print("survived:", dict(survived))
    assert "Traceback" not in (tmp_path / "log").read_text()
    wait_until(lambda: not processes_in(tmp_path), 90)
