"""Reading and running sweeps in the test's own process, and running the real command."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

from typer.testing import CliRunner

from orbis_ray.cli.app import app
from orbis_ray.models.hardware import Hardware
from orbis_ray.runner import Invocation, Options
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.sweep_file import load_sweep_file
from orbis_ray.spec.yaml_file import parse_yaml

ROOT = Path(__file__).parents[1]
BRIEF = {"device": "cpu", "train.steps": 20, "train.eval_every": 10, "encoder.steps": 3, "encoder.size": 12}
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("ORBIS_", "PYTEST_", "RAY_ADDRESS"))
} | {"PYTHONPATH": str(ROOT)}


def document(source):
    """A path, a mapping, or YAML text."""
    if isinstance(source, str):
        return parse_yaml(source.encode(), "the sweep")
    return source if isinstance(source, dict) else str(source)


def sweep_of(source, *overrides):
    return Sweep(load_sweep_file(document(source), overrides), lambda device, precision: Hardware("cpu", "fp32"))


def brief(settings=(), **top):
    return {"base": BRIEF | dict(settings), **top}


def run(source, out, *overrides):
    """With no Ray, no MLflow and no HTML page, whose plots would take longer than the training."""
    options = Options(str(out), tracks=False, in_process=True)
    with (
        mock.patch("orbis_ray.report.outputs.write_page"),
        Invocation.open(document(source), overrides, options) as invocation,
    ):
        return invocation.run()


def forecast(source, out, *overrides):
    with Invocation.open(document(source), overrides, Options(str(out))) as invocation:
        return invocation.forecast()


def command_line(*arguments, module="orbis_ray.sweep"):
    return [sys.executable, "-m", module, *map(str, arguments)]


def command(*arguments, module="orbis_ray.sweep", before=(), **options):
    options = {"env": ENVIRONMENT, "capture_output": True, "text": True, "timeout": 900} | options
    return subprocess.run([*before, *command_line(*arguments, module=module)], check=False, **options)


def invoke(*arguments):
    """A verb in this process. Returns what it printed."""
    ended = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert ended.exit_code == 0, ended.output
    return ended.output


def summary(*arguments, **options):
    ended = command(*arguments, "--json", **options)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


def write_sweep(path, sweep):
    path.write_text(json.dumps(sweep))
    return path


def results_csv(folder):
    with open(Path(folder, "results.csv"), newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
