"""Timing whole commands."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
checkout = ROOT
"""The copy of orbis_ray whose sweeps are timed."""


def timed_command(module: str, *arguments: object, environment: dict[str, str] | None = None) -> tuple[float, str]:
    """The seconds that `python -m module ...` takes, and what it prints."""
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    variables = os.environ | {"PYTHONPATH": str(ROOT)} | (environment or {})
    began = time.perf_counter()
    ended = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
    seconds = time.perf_counter() - began
    if ended.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{ended.stderr[-3000:]}")
    return seconds, ended.stdout


def timed(module: str, *arguments: object, environment: dict[str, str] | None = None) -> tuple[float, Any]:
    """The same, with the JSON of the last line printed."""
    seconds, printed = timed_command(module, *arguments, environment=environment)
    return seconds, json.loads(printed.splitlines()[-1])


def timed_sweep(sweep: dict[str, Any] | Path, out: Path, *arguments: object) -> tuple[float, dict[str, Any]]:
    if isinstance(sweep, dict):
        (file := out.with_suffix(".yaml")).write_text(json.dumps(sweep))
        sweep = file
    with contextlib.chdir(out.parent):  # Ray's workers import from the working directory first
        return timed(
            "orbis_ray.sweep", sweep, "--out", out, "--json", *arguments, environment={"PYTHONPATH": str(checkout)}
        )


def quiet_ray(home: Path) -> dict[str, str]:
    """Variables under which a stock Ray and MLflow stay on loopback, as a sweep does by itself."""
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "HF_HOME": os.environ.get("HF_HOME") or os.path.expanduser("~/.cache/huggingface"),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
