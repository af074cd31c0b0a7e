"""An MLflow client for a destination, and the lock under which this machine's writers take turns."""

import contextlib
import fcntl
import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import sqlalchemy
from mlflow import MlflowClient

from orbis_ray.store import files
from orbis_ray.tracking.contents import Contents, save_receipt, stamp
from orbis_ray.tracking.destination import Destination, sqlite_uri

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_PAGE_SIZE = 250
_PAUSES_SECONDS = (0.5, 1, 2, 4, 8, 16, 32)
"""Together over a minute, which is the usual window of a rate limit."""
_TOO_MANY_REQUESTS = re.compile(r"(code|many) 429\b|\b429 client|too.many.requests|rate.limit|request.limit", re.I)
"""MLflow drops the status of an answer in JSON, so its words have to tell."""


@contextlib.contextmanager
def locked(destination: Destination) -> Iterator[None]:
    """Keeps this machine's other writers out."""
    os.makedirs(files.parent(destination.lock), exist_ok=True)
    with open(destination.lock, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def connect(destination: Destination) -> MlflowClient:
    """A client, with the SQLite file made if it is missing. Call with the lock held."""
    if destination.database:
        _prepare_database(destination)
    elif not destination.is_server:
        sqlalchemy.create_engine(destination.uri).connect().close()  # MLflow would retry a refusal for minutes
    uri = destination.full_uri()
    client = MlflowClient(uri, registry_uri=uri)
    return cast(MlflowClient, _Patient(client)) if destination.is_server else client


class _Patient:
    """A client that waits and asks again when the server answers 429, Too Many Requests.

    MLflow's own retries are off, since they also repeat a request that timed out, which can make a run twice.
    """

    def __init__(self, client: MlflowClient) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._client, name)

        def call(*arguments: Any, **options: Any) -> Any:
            for pause in _PAUSES_SECONDS:
                try:
                    return method(*arguments, **options)
                except Exception as error:  # its type depends on the part of MLflow that asked
                    if not _TOO_MANY_REQUESTS.search(str(error)):
                        raise
                time.sleep(pause)
            return method(*arguments, **options)

        return call


def every_page(search: Callable[..., Any]) -> Iterator[Any]:
    """All that one of the client's searches finds."""
    token = None
    while True:
        page = search(max_results=_PAGE_SIZE, page_token=token)
        yield from page
        if not (token := page.token):
            return


def leave_receipt(client: MlflowClient, destination: Destination) -> None:
    """Spare the next command the import of MLflow, if the SQLite file stays as it is now."""
    if destination.database:
        stamped = stamp(destination)
        ours = every_page(partial(client.search_experiments, filter_string="tags.`orbis.holds` != ''"))
        save_receipt(destination, stamped, {each.name: Contents.of(each.experiment_id, each.tags) for each in ours})


def _prepare_database(destination: Destination) -> None:
    path = destination.database
    if destination.is_default:
        sqlalchemy.event.listen(sqlalchemy.Engine, "connect", _skip_syncing)
        if _is_damaged(path):
            os.replace(path, f"{path}.damaged")
    if not (os.path.exists(path) and os.path.getsize(path)):
        # MLflow makes its tables one by one, and cannot open a file that a kill left with only some of them.
        unfinished = f"{files.parent(path)}/.{os.path.basename(path)}.partial"
        for stale in (unfinished, f"{unfinished}-journal", f"{path}-journal"):
            files.delete(stale)
        os.makedirs(destination.artifacts, exist_ok=True)
        with contextlib.chdir(destination.artifacts):  # where MLflow's own experiment, Default, will keep its files
            MlflowClient(sqlite_uri(unfinished), registry_uri=sqlite_uri(unfinished))
        os.replace(unfinished, path)


def _skip_syncing(connection: sqlite3.Connection, _record: Any) -> None:
    # The journal still undoes a killed process's write. Only a power cut can do damage, and the store then refills it.
    connection.execute("PRAGMA synchronous = OFF")


def _is_damaged(path: str) -> bool:
    if not os.path.exists(path):
        return False
    with contextlib.closing(sqlite3.connect(path, timeout=20)) as connection:
        try:
            return connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode in _DAMAGED:
                return True
            raise
