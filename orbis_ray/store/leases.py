"""Signs of life from running commands, as files. They need no locks, which a network file system may lack."""

import contextlib
import random
import threading
import time
import uuid
from collections.abc import Iterator

from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.files import FileStat

LEASE_SECONDS = 120
"""A killed command's lease runs out after this long, by when its workers have stopped too."""
_LONGEST_PAUSE_SECONDS = 2.0


def leased(store: Store) -> contextlib.AbstractContextManager[str]:
    """Keep a lease on the store for as long as the block runs, so that `gc` keeps out of the way."""
    return _lease_in(f"{store.root}/leases")


@contextlib.contextmanager
def only_lease_in(folder: str) -> Iterator[None]:
    """Run the block once no other process, on any machine, holds a lease in this folder."""
    while True:
        with _lease_in(folder) as own:
            # Each writes before it looks, so of two that come together at least one sees the other.
            if not any(is_current(lease) and lease.location != own for lease in files.walk(folder)):
                yield
                return
        time.sleep(random.SystemRandom().uniform(0.1, _LONGEST_PAUSE_SECONDS))


@contextlib.contextmanager
def _lease_in(folder: str) -> Iterator[str]:
    location, ended = f"{folder}/{uuid.uuid4().hex}", threading.Event()

    def renew() -> None:
        with contextlib.suppress(OSError):  # a full disk is for the command's own writes to report
            files.write(location, b"")

    def keep_renewing() -> None:
        while not ended.wait(LEASE_SECONDS / 6):
            renew()

    renew()
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield location
    finally:
        ended.set()
        renewer.join()
        with contextlib.suppress(OSError):
            files.delete(location)


def is_current(lease: FileStat) -> bool:
    return time.time() - lease.mtime_ns / 1e9 < LEASE_SECONDS


def is_in_use(store: Store) -> bool:
    return any(map(is_current, files.walk(f"{store.root}/leases")))
