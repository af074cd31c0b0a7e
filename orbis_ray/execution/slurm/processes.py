"""The processes that a job starts on one node, which are the only ones that it ever ends."""

import contextlib
import ctypes
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_OF_A_RANK = ("SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", "SLURM_PROCID", "SLURM_LOCALID")
"""By these, Lightning and the like would take a trial for one rank of a training that spans the job."""


@contextlib.contextmanager
def owning_descendants() -> Iterator[None]:
    """Within it, orphans such as Ray's daemons stay this process's children. At its end, all are killed."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        for _ in range(3):  # one may fork as it is killed
            descendants = psutil.Process().children(recursive=True)
            for process in descendants:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            psutil.wait_procs(descendants, timeout=1)


def start_shielded(command: Sequence[str], variables: Mapping[str, str], **options: Any) -> subprocess.Popen[str]:
    """Start a process that SIGTERM does not reach, nor any that it starts. `variables` add to this process's.

    Slurm sends that signal to all of a preempted job's processes at once, and Ray would end before the checkpoints.
    """
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_A_RANK}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        return subprocess.Popen(command, env={**inherited, **variables}, text=True, **options)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
