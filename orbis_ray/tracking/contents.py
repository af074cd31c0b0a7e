"""What a destination's experiments hold, learnt without importing MLflow, which alone would double a rerun's time."""

import base64
import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from orbis_ray.store import files
from orbis_ray.store.hashing import content_digest
from orbis_ray.store.plans import Plan
from orbis_ray.tracking.destination import Destination
from orbis_ray.tracking.saved_views import intact_views

HOLDS_TAG = "orbis.holds"
"""The experiment's tag for the digest of the plan that it shows in full, or else the mark of its last writer."""

_LOOK_SECONDS = 2
_OF_ONE_INVOCATION = {"invocation", "source", "file", "overrides", "entries", "plugins", "finished", "wall_seconds"}


class Contents(NamedTuple):
    """What one experiment's tags say about it."""

    experiment_id: str
    holds: str
    views: list[str]
    """The keys of its saved views, the leading one first. Empty if one of them was deleted."""

    @classmethod
    def of(cls, experiment_id: str, tags: Mapping[str, str]) -> "Contents":
        """The contents that an experiment's tags describe."""
        return cls(experiment_id, tags.get(HOLDS_TAG, ""), intact_views(tags))

    def shows(self, digest: str) -> bool:
        """Whether the plan with this digest is mirrored in full."""
        return self.holds == digest and bool(self.views)


def plan_digest(plan: Plan, destination: Destination) -> str:
    """A digest that is equal for two invocations that give the same runs."""
    left_out: dict[str, Any] = dict.fromkeys(_OF_ONE_INVOCATION, True) | {"rows": {"__all__": {"reused"}}}
    return content_digest((plan.model_dump_json(exclude=left_out) + destination.artifacts).encode()).hex()


def look(destination: Destination, experiment: str) -> Contents | None:
    """The experiment, if a quick look finds it. When it does not, asking through MLflow's client decides."""
    if destination.is_server:
        return ask_server(destination.uri, experiment)
    with contextlib.suppress(OSError, ValueError, KeyError):
        receipt = json.loads(files.read(destination.receipt))
        if receipt["stamp"] == stamp(destination):
            return Contents(*receipt["experiments"][experiment])
    return None


def stamp(destination: Destination) -> list[int]:
    """An SQLite file's inode, size and time, which change when anyone writes to it or replaces it."""
    status = os.stat(destination.database)
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def save_receipt(destination: Destination, stamped: list[int], experiments: dict[str, Contents]) -> None:
    """Note what MLflow's client found in an SQLite file. That stays true for as long as the file keeps its stamp."""
    files.write(destination.receipt, json.dumps({"stamp": stamped, "experiments": experiments}).encode())


def ask_server(uri: str, experiment: str, seconds: float = _LOOK_SECONDS) -> Contents | None:
    """The experiment, by one call of MLflow's REST API.

    Importing MLflow's client would nearly double a rerun's time.
    """
    from http.client import HTTPException
    from urllib.request import ProxyHandler, Request, build_opener

    parts = urlsplit(uri)
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    request = Request(f"{address}/api/2.0/mlflow/experiments/get-by-name?experiment_name={quote(experiment)}")
    user = unquote(parts.username or "") or os.environ.get("MLFLOW_TRACKING_USERNAME")
    password = unquote(parts.password or "") or os.environ.get("MLFLOW_TRACKING_PASSWORD")
    if user and password:
        login = base64.b64encode(f"{user}:{password}".encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {login}")
    elif token := os.environ.get("MLFLOW_TRACKING_TOKEN"):
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    opener = build_opener(ProxyHandler({} if parts.hostname == "127.0.0.1" else None))
    with contextlib.suppress(OSError, HTTPException, ValueError, KeyError, TypeError):
        with opener.open(request, timeout=seconds) as response:
            found = json.load(response)["experiment"]
        if found["lifecycle_stage"] == "active":
            return Contents.of(found["experiment_id"], {tag["key"]: tag["value"] for tag in found["tags"]})
    return None
