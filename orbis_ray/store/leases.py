"""Signs of life from the commands that are writing to a store, so that `gc` can keep out of their way."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.files import FileStat

LEASE_SECONDS = 120
"""A killed command's lease runs out after this long, by when its workers have stopped too."""


@contextlib.contextmanager
def leased(store: Store) -> Iterator[None]:
    """Keep a lease on the store for as long as the block runs."""
    location, ended = f"{store.root}/leases/{uuid.uuid4().hex}", threading.Event()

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
        yield
    finally:
        ended.set()
        renewer.join()
        with contextlib.suppress(OSError):
            files.delete(location)


def is_current(lease: FileStat) -> bool:
    return time.time() - lease.mtime_ns / 1e9 < LEASE_SECONDS


def is_in_use(store: Store) -> bool:
    return any(map(is_current, files.walk(f"{store.root}/leases")))
