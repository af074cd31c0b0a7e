"""Which processes are writing to a destination, and which were killed while they did.

A writer keeps a locked file for as long as it may have runs marked RUNNING. The system frees the lock however the
process ends, so a file that is there and not locked names a writer whose runs nobody will end.
"""

import contextlib
import fcntl
import glob
import os
import uuid
from typing import NamedTuple

from orbis_ray.tracking.destination import Destination


class Claim(NamedTuple):
    """The file by which one writer claims a sweep."""

    writer: str
    sweep: str
    is_alive: bool


class OwnClaim:
    """This process's claim to be writing one sweep. Make it with the destination's lock held."""

    def __init__(self, destination: Destination, sweep: str) -> None:
        self.writer = uuid.uuid4().hex
        self._file = open(_path(destination, self.writer), "w", encoding="utf-8")  # noqa: SIM115
        fcntl.flock(self._file, fcntl.LOCK_EX)
        print(sweep, end="", file=self._file, flush=True)

    def drop(self) -> None:
        """Give up the claim. From now on the writer counts as dead."""
        self._file.close()


def claims(destination: Destination) -> list[Claim]:
    """The claims of this machine's writers, alive or dead."""
    found = []
    for path in glob.glob(glob.escape(_path(destination, "")) + "*"):
        with contextlib.suppress(FileNotFoundError), open(path, encoding="utf-8") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                is_alive = False
            except BlockingIOError:
                is_alive = True
            found.append(Claim(path.rpartition("-")[2], file.read(), is_alive))
    return found


def forget(destination: Destination, claim: Claim) -> None:
    """Remove a dead writer's file, once its runs are ended."""
    os.remove(_path(destination, claim.writer))


def _path(destination: Destination, writer: str) -> str:
    return f"{destination.lock}.writer-{writer}"
