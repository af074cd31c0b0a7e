"""How the trials on a node learn that their job is about to end, and how the job learns that they have checkpointed.

It all lies in one folder on the node's own disk, where files show at once and locks work.
"""

import contextlib
import fcntl
import os
import time
from pathlib import Path

FOLDER_VARIABLE = "ORBIS_NOTICE"
_GIVEN, _UNSAVED, _PROGRESS = "given", "unsaved", "progress"


class Watch:
    """A training loop's watch for the notice. The job waits until each one on its node is closed."""

    def __init__(self) -> None:
        self._folder = os.environ.get(FOLDER_VARIABLE)
        self._lock = open(f"{self._folder}/{_UNSAVED}", "a") if self._folder else None  # noqa: SIM115
        if self._lock:
            fcntl.flock(self._lock, fcntl.LOCK_SH)

    def has_given_notice(self) -> bool:
        """Whether the job is waiting for this loop's checkpoints."""
        return self._lock is not None and os.path.exists(f"{self._folder}/{_GIVEN}")

    def close(self) -> None:
        """Say that the loop has nothing more to save."""
        if self._lock:
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # a forked child may have the file open too
            self._lock.close()
            self._lock = None


def note_progress() -> None:
    """Record that a checkpoint or an output was stored, which makes the job worth requeueing."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        with contextlib.suppress(OSError):
            Path(folder, _PROGRESS).touch()


def give(folder: str, seconds: float) -> bool:
    """Have the node's trials checkpoint, and wait up to `seconds` for that. Returns whether the node made progress."""
    Path(folder, _GIVEN).touch()
    deadline = time.monotonic() + seconds
    with open(f"{folder}/{_UNSAVED}", "a") as lock:
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.05)
    return Path(folder, _PROGRESS).exists()
