"""Running a sweep from Python."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from orbis_ray.errors import InputError, OrbisError

if TYPE_CHECKING:
    import pandas as pd


def run_sweep(
    source: str | os.PathLike[str] | Mapping[str, Any],
    *,
    out: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    address: str | None = None,
    tracking_uri: str | None = None,
    tracking: bool = True,
    in_process: bool = False,
) -> "pd.DataFrame":
    """Run a sweep file, or its content as a mapping, and return the rows of `results.csv`.

    The arguments are those of the command; `overrides` is its `--set`. Bad input raises `InputError`, while a failed
    trial is a row with the status `failed`. The sweep has a process of its own, so that a notebook keeps its
    environment and an edited plug-in is read afresh. With `in_process`, every stage runs here instead, without Ray.
    """
    import pandas as pd

    from orbis_ray.report.results import load_results
    from orbis_ray.runner import Invocation, Options, default_out
    from orbis_ray.store.entries import Store
    from orbis_ray.store.plans import load_plan

    if isinstance(overrides, Mapping):
        overrides = [f"{key}={_as_yaml(value)}" for key, value in overrides.items()]
    options = Options(default_out(os.fspath(out or "")), address, tracking_uri, tracking, in_process)
    if in_process:
        sweep = json.loads(_as_yaml(source)) if isinstance(source, Mapping) else os.fspath(source)
        with Invocation.open(sweep, overrides, options) as invocation:
            results = invocation.run().results
    else:
        flags = {"--out": options.out, "--address": address, "--tracking-uri": tracking_uri}
        arguments = [f"{flag}={value}" for flag, value in flags.items() if value] + [
            f"--set={each}" for each in overrides
        ]
        summary = _run_command(source, arguments + ["--no-tracking"] * (not tracking))
        store = Store(str(options.out))
        results = load_results(store, load_plan(store, summary["name"], summary["invocation"]))
    return pd.DataFrame(results.rows(), columns=results.columns)


def _run_command(source: str | os.PathLike[str] | Mapping[str, Any], arguments: list[str]) -> dict[str, Any]:
    file, content = ("-", _as_yaml(source)) if isinstance(source, Mapping) else (os.fspath(source), "")
    command = [sys.executable, "-m", "orbis_ray.sweep", "--json", *arguments, "--", file]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    ended = subprocess.run(command, input=content.encode(), stdout=subprocess.PIPE, env=environment, check=False)
    summary = json.loads(ended.stdout or "{}")
    if "invocation" not in summary:
        kind = InputError if ended.returncode == 2 else OrbisError
        raise kind(summary.get("error", f"the sweep ended with status {ended.returncode}"))
    return summary


def _as_yaml(value: Any) -> str:
    """JSON is YAML. Paths, ranges and NumPy's values are what callers have at hand."""

    def plain(item: Any) -> Any:
        if isinstance(item, Mapping | range):
            return dict(item) if isinstance(item, Mapping) else list(item)
        if isinstance(item, os.PathLike) or hasattr(item, "tolist"):
            return os.fspath(item) if isinstance(item, os.PathLike) else item.tolist()
        raise InputError(f"a sweep holds numbers, text, lists and mappings, not {type(item).__name__}")

    return json.dumps(value, default=plain, ensure_ascii=False)
