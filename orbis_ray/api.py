"""Running a sweep from Python."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from orbis_ray.errors import InputError, OrbisError
from orbis_ray.execution import SWEEP_ARGUMENTS, check_platform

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
    rerun: bool = False,
    callbacks: Sequence[str | type] = (),
) -> "pd.DataFrame":
    """Run a sweep file, or its content as a mapping, and return the rows of `results.csv`.

    The arguments are those of the command; `overrides` is its `--set`. A mapping's `plugins`, and `callbacks`, may hold
    classes that a notebook has defined.

    Bad input raises `InputError`, while a failed trial is a row with the status `failed`. The sweep has a process of
    its own, so that a notebook keeps its environment and an edited plug-in is read afresh. With `in_process`, every
    stage runs here instead, without Ray.
    """
    check_platform()
    import pandas as pd

    from orbis_ray.results.rows import load_results
    from orbis_ray.runner import Invocation, Options, default_out
    from orbis_ray.store.entries import Store
    from orbis_ray.store.plans import load_plan

    if in_process and (callbacks or address):
        raise InputError("in_process runs without Ray, so it takes neither `callbacks` nor `address`")
    overrides = as_overrides(overrides)
    options = Options(default_out(os.fspath(out or "")), address, tracking_uri, tracking, in_process, rerun)
    source = as_source(source, str(options.out))
    if in_process:
        with Invocation.open(source, overrides, options) as invocation:
            results = invocation.run().results
    else:
        flags = {"--out": options.out, "--address": address, "--tracking-uri": tracking_uri}
        arguments = [f"{flag}={value}" for flag, value in flags.items() if value]
        arguments += [f"--set={each}" for each in overrides]
        arguments += [f"--callback={_named(each, options.out)}" for each in callbacks]
        if not tracking:
            arguments.append("--no-tracking")
        if rerun:
            arguments.append("--rerun")
        summary = _run_command(source, arguments)
        store = Store(str(options.out))
        results = load_results(store, load_plan(store, summary["name"], summary["invocation"]))
    return pd.DataFrame(results.rows(), columns=results.columns)


def as_source(source: str | os.PathLike[str] | Mapping[str, Any], out: str) -> str | dict[str, Any]:
    """A sweep file's location, or its content in plain values. A class under `plugins` becomes a file below `out`."""
    from orbis_ray.spec.notebook import plugin_file

    if not isinstance(source, Mapping):
        return os.fspath(source)
    if plugins := source.get("plugins"):
        listed = plugins if isinstance(plugins, list | tuple) else [plugins]
        source = {**source, "plugins": [plugin_file(each, out) if isinstance(each, type) else each for each in listed]}
    return json.loads(_as_yaml(source))


def as_overrides(overrides: Mapping[str, Any] | Sequence[str]) -> Sequence[str]:
    """Settings in the `KEY=VALUE` form of `--set`."""
    if isinstance(overrides, Mapping):
        return [f"{key}={_as_yaml(value)}" for key, value in overrides.items()]
    return overrides


def _named(callback: str | type, out: str | None) -> str:
    from orbis_ray.spec.notebook import plugin_file

    if not isinstance(callback, str | type):
        raise InputError("callbacks: the sweep has a process of its own, so give a callback's class, not an instance")
    return callback if isinstance(callback, str) else f"{plugin_file(callback, str(out))}:{callback.__name__}"


def load_predictions(
    name: str | os.PathLike[str] | None = None, *, out: str | os.PathLike[str] | None = None, select: str | None = None
) -> "pd.DataFrame":
    """The rows of `orbis-ray report --predictions`: each finished trial's answer for each held-out input.

    `name` is a sweep's name or file, by default the latest sweep. `select` is a checkpoint rule in place of its own.
    """
    from orbis_ray.results.predictions import PredictionRows
    from orbis_ray.results.questions import ask
    from orbis_ray.runner import default_out
    from orbis_ray.store.entries import Store

    results = ask(Store(default_out(os.fspath(out or ""))), [os.fspath(name)] if name else [], select=select)
    return PredictionRows(results).table().to_pandas()


def _run_command(source: str | dict[str, Any], arguments: list[str]) -> dict[str, Any]:
    file, content = ("-", _as_yaml(source)) if isinstance(source, dict) else (source, "")
    command = [sys.executable, "-m", "orbis_ray.sweep"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    environment[SWEEP_ARGUMENTS] = json.dumps(["--json", *arguments, "--", file])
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
