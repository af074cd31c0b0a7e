"""Where the mirror lies: an SQLite file, a database server or an MLflow server."""

import contextlib
import os
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlsplit

from orbis_ray.errors import InputError
from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.hashing import value_digest

_ARTIFACTS_FOLDER = "mlflow-artifacts"
_SQLITE = "sqlite:///"
_SERVERS = ("http", "https")
_DATABASES = ("postgresql", "mysql", "mssql")
_SECRET_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")


@dataclass(frozen=True, repr=False)
class Destination:
    """One MLflow store, and the local files that go with it."""

    uri: str
    """The URI of a server or a database server, possibly with a password. It is empty for SQLite."""
    database: str
    """The absolute path of an SQLite file, or empty."""
    artifacts: str
    """The folder for a new experiment's artifacts. Empty for a server, which chooses its own."""
    lock: str
    is_default: bool
    """Whether the database is the one that belongs to the output folder, so that we may repair it."""

    @property
    def is_server(self) -> bool:
        """Whether MLflow is reached over HTTP."""
        return self.uri.partition(":")[0] in _SERVERS

    @property
    def shown(self) -> str:
        """The tracking URI without secrets."""
        return _SQLITE + quote(self.database) if self.database else _without_secrets(self.uri)

    @property
    def receipt(self) -> str:
        """The file that notes what an SQLite database held when it was last written."""
        return f"{self.lock}.receipt"

    def full_uri(self) -> str:
        """The URI with any password, to be given to MLflow alone."""
        return self.uri or sqlite_uri(self.database)

    def scrubbed(self, text: str) -> str:
        """The text with every password and token hidden."""
        parts = urlsplit(self.uri)
        secrets = [parts.password or parts.username, parts.query, *map(os.environ.get, _SECRET_VARIABLES)]
        for secret in filter(None, secrets):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
        return text


def find_destination(store: Store, tracking_uri: str | None) -> Destination:
    """Checks `tracking_uri` without writing anything or contacting anyone."""
    if files.is_remote(store.out):
        # MLflow reaches a bucket only through further packages, so its artifacts stay with the database.
        folder = f"{_state_folder()}/{value_digest(store.out)}"
        artifacts = f"{folder}/{_ARTIFACTS_FOLDER}"
    else:
        folder, artifacts = store.out, f"{store.root}/{_ARTIFACTS_FOLDER}"
    default, uri = f"{folder}/mlflow.db", (tracking_uri or "").strip()
    if not uri or uri.startswith(_SQLITE):
        database = _database_path(uri) if uri else default
        lock = f"{files.parent(database)}/.{os.path.basename(database)}.lock"
        return Destination("", database, artifacts, lock, is_default=database == default)
    scheme = _checked_scheme(uri)
    uri = scheme + uri[len(scheme) :].rstrip("/")
    lock = f"{_state_folder()}/{value_digest(_without_secrets(uri))}.lock"
    return Destination(uri, "", "" if scheme in _SERVERS else artifacts, lock, is_default=False)


def sqlite_uri(path: str) -> str:
    """The tracking URI of an SQLite file."""
    import sqlalchemy  # its versions differ in which characters of a path are escaped

    return sqlalchemy.URL.create("sqlite", database=path).render_as_string()


def _database_path(uri: str) -> str:
    path = uri.removeprefix(_SQLITE)
    database = os.path.abspath(os.path.expanduser(unquote(path)))
    if path in ("", ":memory:") or "?" in path or os.path.isdir(database):
        raise InputError(
            f"--tracking-uri: {_without_secrets(uri)} must name a database file and no options, "
            "as in sqlite:///runs/mlflow.db."
        )
    return database


def _checked_scheme(uri: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(uri)
        is_server = parts.scheme in _SERVERS and parts.hostname and not (parts.query or parts.fragment)
        is_database = parts.scheme.partition("+")[0] in _DATABASES and "://" in uri
        if (is_server or is_database) and parts.port != 0 and "@" not in parts.path:
            return parts.scheme
    raise InputError(
        f"--tracking-uri: cannot use '{_without_secrets(uri)}'. Accepted: http://HOST:PORT, https://HOST, "
        "sqlite:///PATH, or the URI of a postgresql, mysql or mssql database. "
        "Percent-encode special characters in a password."
    )


def _without_secrets(uri: str) -> str:
    if not uri.startswith(_SQLITE):
        uri = re.sub(r"^(\w[\w+]*://)?.*@", r"\1", uri, flags=re.DOTALL)
    return uri.partition("?")[0]


def _state_folder() -> str:
    return f"{os.environ.get('XDG_STATE_HOME') or os.path.expanduser('~/.local/state')}/orbis_ray"
