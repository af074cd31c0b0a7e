"""`orbis-ray`, with all its verbs."""

import typer

from orbis_ray.cli.catalogue import list_names, schema
from orbis_ray.cli.evaluate import evaluate
from orbis_ray.cli.export import export
from orbis_ray.cli.gc import gc
from orbis_ray.cli.init import init
from orbis_ray.cli.parts.ending import run_and_exit
from orbis_ray.cli.predict import predict
from orbis_ray.cli.report import report
from orbis_ray.cli.run import run
from orbis_ray.cli.select import select
from orbis_ray.cli.slurm import slurm
from orbis_ray.cli.sweep import sweep
from orbis_ray.cli.ui import ui

app = typer.Typer(
    help="Sweeps and ablations for research on dataset bias.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command(no_args_is_help=True)(init)
app.command(no_args_is_help=True)(sweep)
app.command(no_args_is_help=True)(slurm)
app.command()(report)
app.command(no_args_is_help=True)(evaluate)
app.command()(ui)
app.command(no_args_is_help=True)(export)
app.command(no_args_is_help=True)(predict)
app.command(no_args_is_help=True)(select)
app.command(no_args_is_help=True)(run)
app.command("list")(list_names)
app.command()(schema)
app.command()(gc)


def main() -> None:
    run_and_exit(app, "orbis-ray")
