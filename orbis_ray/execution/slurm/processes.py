"""The processes that a job starts on one node, which are the only ones that it ever ends."""

import contextlib
import ctypes
import signal
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36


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


def start_shielded(command: Sequence[str], **options: Any) -> subprocess.Popen[str]:
    """Start a process that SIGTERM does not reach, nor any that it starts.

    Slurm sends that signal to all of a preempted job's processes at once, and Ray would end before the checkpoints.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        return subprocess.Popen(command, text=True, **options)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
