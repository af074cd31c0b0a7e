"""Sweeps on a real Slurm, which are interrupted in the middle of their trials."""

import re
import sys
from pathlib import Path

import pytest

from tests.cluster.dawdling import FIRST_SLOW_STEP
from tests.clusters import slow
from tests.processes import processes_in
from tests.slurm import local_slurm, needs_slurm
from tests.sweeps import results_csv, run, write_sweep

pytestmark = [slow, needs_slurm]

STEPS = 400
PATIENCE = 300


@pytest.fixture
def slurm():
    with local_slurm() as slurm:
        yield slurm


class Job:
    """A submitted sweep, whose trials dawdle until `hurry` is called. Only a notice makes them checkpoint."""

    def __init__(self, slurm, folder, methods, seeds, *arguments):
        self.slurm, self.folder, self.seeds = slurm, folder, seeds
        base = {"train": {"steps": STEPS, "eval_every": 100}, "resources.checkpoint_seconds": 10_000}
        sweep = {"plugins": [str(Path(__file__).with_name("dawdling.py"))], "base": base, "grid": {"method": methods}}
        self.file = write_sweep(folder / "sweep.yaml", sweep | {"seeds": seeds})
        (folder / "slowly").touch()
        slurm.environment["DAWDLE"] = str(folder)
        said = slurm.run(sys.executable, "-m", "orbis_ray", "slurm", "sweep.yaml", *arguments, cwd=folder)
        self.number, self.log = re.search(r"job (\d+)", said)[1], Path(re.search(r"Log: +(.+)", said)[1])

    def steps(self, seed):
        file = self.folder / f"steps-{seed}"
        return list(map(int, file.read_text().split())) if file.exists() else []

    def wait_until(self, condition):
        """Fails at once if the job ends first."""
        self.slurm.wait_until(lambda: self.has_ended() or condition(), PATIENCE, self.log)
        assert condition(), self.log.read_text()

    def wait_until_training(self):
        self.wait_until(lambda: all(len(self.steps(seed)) > FIRST_SLOW_STEP for seed in range(self.seeds)))

    def has_ended(self):
        return self.slurm.job(self.number)["JobState"] in ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL")

    def hurry_after_the_restart(self):
        self.wait_until(lambda: "start 2" in self.log.read_text())
        (self.folder / "slowly").unlink()
        self.wait_until(self.has_ended)
        return self.slurm.job(self.number)

    def check_against_an_undisturbed_run(self, monkeypatch):
        self.slurm.wait_until(lambda: not processes_in(self.folder), 60, self.log)
        for seed in range(self.seeds):
            assert self.steps(seed).count(FIRST_SLOW_STEP - 1) == 1, "it did not go on from a checkpoint"
        monkeypatch.setenv("DAWDLE", str(self.folder))
        undisturbed = run(self.file, self.folder / "undisturbed").folder
        assert results_csv(self.folder / "runs" / "sweep") == results_csv(undisturbed)


def test_a_job_on_two_nodes_checkpoints_at_the_warning_and_requeues_itself(slurm, tmp_path, monkeypatch):
    if not slurm.is_isolated:
        pytest.skip("srun and Ray's nodes would listen beyond loopback")
    job = Job(slurm, tmp_path, ["dawdling"], 2, "--nodes", "2", "--no-tracking")
    job.wait_until_training()  # each node has one CPU, so both are at work
    slurm.run("scancel", "--batch", "--signal=USR2", job.number)
    ended = job.hurry_after_the_restart()
    assert (ended["JobState"], ended["Restarts"]) == ("COMPLETED", "1"), job.log.read_text()
    job.check_against_an_undisturbed_run(monkeypatch)


def test_a_preempted_job_checkpoints_and_its_failed_row_is_not_requeued(slurm, tmp_path, monkeypatch):
    job = Job(slurm, tmp_path, ["dawdling", "failing"], 1, "--no-tracking", "--", "--partition", "cancelling")
    job.wait_until_training()
    slurm.run("sbatch", "--partition=urgent", "--nodes=2", "--wrap=true")
    ended = job.hurry_after_the_restart()
    assert (ended["JobState"], ended["Restarts"], ended["ExitCode"]) == ("FAILED", "1", "1:0"), job.log.read_text()
    job.check_against_an_undisturbed_run(monkeypatch)
