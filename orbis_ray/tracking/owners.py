"""Which experiment is a sweep's own, where several people's stores are mirrored to one server or database."""

import contextlib
import getpass
import uuid

from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.tracking.destination import Destination

OWNER_TAG = "orbis.owner"
"""On an experiment: the name of the store that it shows. Only that store may change its runs."""


def user_name() -> str:
    """Empty for a container's user, who may have no name."""
    with contextlib.suppress(KeyError, OSError):
        return getpass.getuser()
    return ""


def owner_name(store: Store) -> str:
    """The store's name among others, such as `ada-3f9a1c`. It is made on first use, and moves with the store."""
    if not files.stat(_owner_file(store)):
        files.write(_owner_file(store), f"{user_name()}-{uuid.uuid4().hex[:6]}".lstrip("-").encode())
    return files.read(_owner_file(store)).decode()


def own_experiment_name(store: Store, sweep: str) -> str:
    """The name of a sweep's experiment where another store has taken the sweep's own."""
    return f"{sweep} ({owner_name(store)})"


def experiment_names(store: Store, destination: Destination, sweep: str) -> list[str]:
    """The names that a sweep's experiment may have so far. Nothing is written."""
    if destination.is_default or not files.stat(_owner_file(store)):
        return [sweep]
    return [sweep, own_experiment_name(store, sweep)]


def _owner_file(store: Store) -> str:
    return f"{store.root}/owner"
