"""The first process of a sweep's Slurm job. It runs the sweep, has it checkpoint when time is up, and requeues."""

import contextlib
import json
import os
import queue
import secrets
import signal
import subprocess
import sys
import threading
import time
from datetime import datetime

from orbis_ray.errors import OrbisError
from orbis_ray.execution import SWEEP_ARGUMENTS
from orbis_ray.execution.ray_session import LOOPBACK, TOKEN, scratch_folder
from orbis_ray.execution.slurm.commands import ask, shown
from orbis_ray.execution.slurm.node import SECONDS_TO_CHECKPOINT
from orbis_ray.execution.slurm.processes import owning_descendants, start_shielded
from orbis_ray.training.state import notice

_SECONDS_TO_START_RAY = 600.0
_SECONDS_TO_STOP = 5.0
_TICK = 0.1


class _Nodes:
    """The tasks of `node.py`, which keep one Ray up across the allocation."""

    def __init__(self, count: int) -> None:
        self._count = count
        os.environ.update({"RAY_AUTH_MODE": "token", TOKEN: secrets.token_hex(32)})
        os.environ.pop(LOOPBACK, None)
        srun = ["srun", f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1", "--whole", "--cpu-bind=none"]
        srun += ["--export=ALL", "--input=all", "--kill-on-bad-exit=1", "--quiet"]
        task = [sys.executable, "-m", "orbis_ray.execution.slurm.node", os.environ["SLURMD_NODENAME"]]
        self._srun = start_shielded([*srun, *task], {}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1)
        self._answers: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def start_ray(self) -> str:
        """Returns the head's address, once every node has joined."""
        if head := self._wait_for(1, _SECONDS_TO_START_RAY):
            address = head[0].removeprefix("up ")
            self._tell(f"join {address}")
            if len(self._wait_for(self._count - 1, _SECONDS_TO_START_RAY)) == self._count - 1:
                return address
        raise OrbisError(f"Ray did not come up on all {self._count} nodes")

    def give_notice(self) -> bool:
        """Have all trials checkpoint. Returns whether any node made progress."""
        self._tell("notice")
        return "progress" in self._wait_for(self._count, SECONDS_TO_CHECKPOINT + 2)

    def close(self) -> None:
        assert self._srun.stdin
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self._srun.stdin.close()
            self._srun.wait(2 * _SECONDS_TO_STOP)

    def _tell(self, line: str) -> None:
        with contextlib.suppress(BrokenPipeError):
            print(line, file=self._srun.stdin, flush=True)

    def _listen(self) -> None:
        for line in self._srun.stdout or ():
            if line.startswith(("up ", "progress", "idle")):  # a site's prolog may print too
                self._answers.put(line.strip())

    def _wait_for(self, count: int, seconds: float) -> list[str]:
        """That many answers, or fewer if time runs out or the tasks have ended."""
        answers: list[str] = []
        deadline = time.monotonic() + seconds
        while len(answers) < count and time.monotonic() < deadline and self._srun.poll() is None:
            with contextlib.suppress(queue.Empty):
                answers.append(self._answers.get(timeout=_TICK))
        return answers


def main() -> int:
    """Returns the job's exit status, which is the sweep's if that ended by itself."""
    signals: list[int] = []
    for number in (signal.SIGUSR2, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signals.append(number))
    # Ray would judge memory by the whole node's, and kill our workers for what other jobs use.
    os.environ.setdefault("RAY_memory_monitor_refresh_ms", "0")
    arguments = json.loads(os.environ.pop(SWEEP_ARGUMENTS))
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        arguments.insert(arguments.index("--"), f"--set=seeds=[{task}]")
    _say(f"start {int(os.environ.get('SLURM_RESTART_COUNT', 0)) + 1}, on {os.environ['SLURM_JOB_NODELIST']}")
    with scratch_folder() as scratch, owning_descendants(), contextlib.ExitStack() as undo:
        nodes, address = None, "local"
        if (count := int(os.environ["SLURM_JOB_NUM_NODES"])) > 1:
            nodes = undo.enter_context(contextlib.closing(_Nodes(count)))
            address = nodes.start_ray()
        variables = {SWEEP_ARGUMENTS: json.dumps([f"--address={address}", *arguments]), notice.FOLDER_VARIABLE: scratch}
        sweep = start_shielded([sys.executable, "-m", "orbis_ray.sweep"], variables)
        while sweep.poll() is None and not signals:
            time.sleep(_TICK)
        if not signals:
            return sweep.returncode
        _say("the job is about to end, so its trials checkpoint")
        has_progressed = bool(nodes and nodes.give_notice()) | notice.give(scratch, SECONDS_TO_CHECKPOINT)
        sweep.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            if (status := sweep.wait(_SECONDS_TO_STOP)) == 0:
                return status
        return _requeue_if_worthwhile(has_progressed, was_warned=signal.SIGTERM not in signals)


def _requeue_if_worthwhile(has_progressed: bool, was_warned: bool) -> int:
    job = _job()
    if shown("job", job, "JobState") == "PENDING" or _was_requeued(job):
        _say("Slurm has requeued it")
        return 0
    was_preempted = shown("job", job, "PreemptTime") not in ("", "None")
    if not (was_warned or was_preempted or shown("job", job, "Reason") == "TimeLimit"):
        _say("it was cancelled. The same command continues from here")
        return 1
    if not has_progressed and not was_preempted:
        _say("it is not requeued, since it stored no checkpoint and no result. Give it a longer --time")
        return 1
    _say("requeueing")
    ask("scontrol", "requeue", job)
    return 0


def _was_requeued(job: str) -> bool:
    return int(shown("job", job, "Restarts") or 0) > int(os.environ.get("SLURM_RESTART_COUNT", 0))


def _job() -> str:
    """One task of an array has the array's own number, under which all the tasks would be requeued."""
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    return os.environ["SLURM_JOB_ID"]


def _say(message: str) -> None:
    print(f"[{datetime.now():%Y-%m-%d %H:%M:%S}] job {_job()}: {message}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OrbisError as error:
        sys.exit(f"error: {error}")
