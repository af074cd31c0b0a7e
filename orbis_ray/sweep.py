"""`python -m orbis_ray.sweep FILE`."""

import json
import os
import sys

import typer

from orbis_ray.cli.parts.ending import run_and_exit
from orbis_ray.cli.sweep import sweep
from orbis_ray.execution import SWEEP_ARGUMENTS

if __name__ == "__main__":
    sys.argv += json.loads(os.environ.pop(SWEEP_ARGUMENTS, "[]"))
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command(no_args_is_help=True)(sweep)
    run_and_exit(app, "python -m orbis_ray.sweep")
