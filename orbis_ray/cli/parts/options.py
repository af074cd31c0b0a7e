"""The arguments that several verbs take."""

import os
from typing import Annotated

import typer

SweepFileArgument = Annotated[str, typer.Argument(metavar="FILE", help="The sweep file, or - for standard input.")]
Out = Annotated[
    str | None,
    typer.Option("--out", metavar="DIR", help="A folder or an s3:// URI. By default $ORBIS_OUT, else runs."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Fix a setting for every cell, or set seeds. May be repeated."),
]
Address = Annotated[
    str | None,
    typer.Option("--address", metavar="RAY", help="A Ray cluster. By default $RAY_ADDRESS, else a private local Ray."),
]
TrackingUri = Annotated[
    str | None,
    typer.Option("--tracking-uri", metavar="URI", help="An MLflow server or database. By default mlflow.db in --out."),
]


def absolute(argument: str) -> str:
    """A path or URI from the command line. A shell leaves the `~` of `--to=~/model` as it is."""
    from orbis_ray.store import files

    return files.absolute(os.path.expanduser(argument))
