"""The `predict` verb."""

import sys
from typing import Annotated

import typer

from orbis_ray.cli.parts.ending import FAILED
from orbis_ray.cli.parts.options import absolute
from orbis_ray.errors import InputError

_EARLIER_PREDICTIONS = (b"path,prediction,", b"path,score.", b"path,row,predict", b"path,row,score.")


def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A folder that export wrote.")],
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUTS...", help="Images or folders of them; for texts and vectors, files of rows."),
    ],
    to: Annotated[
        str | None, typer.Option("--to", metavar="FILE", help="A .csv file to write. By default standard output.")
    ] = None,
    device: Annotated[
        str,
        typer.Option("--device", metavar="auto|cpu|cuda", help="By default $ORBIS_DEVICE, else a GPU if there is one."),
    ] = "auto",
) -> None:
    """Classify images, texts or vectors with an exported model, and write one line of CSV for each."""
    from orbis_ray.execution.hardware import claim_device
    from orbis_ray.store import files

    if to and not to.lower().endswith(".csv"):
        raise InputError(f"--to: {to} must end in .csv")
    if to and files.stat(absolute(to)) and not files.read(absolute(to), 16).startswith(_EARLIER_PREDICTIONS):
        raise InputError(f"--to: {to} exists and holds no predictions, so it is left as it is. Name a new file.")

    device = claim_device(device)

    from orbis_ray.export.predictions import predictions
    from orbis_ray.results.spreadsheet import csv_bytes

    rows = list(predictions(absolute(model), inputs, device))
    content = csv_bytes(list(rows[0]), (row.values() for row in rows))
    if to:
        files.write(absolute(to), content)
        print(f"Wrote {len(rows):,} rows to {to}")
    else:
        sys.stdout.buffer.write(content)
    if unreadable := [row for row in rows if row["error"]]:
        first = f"{unreadable[0]['path']}: {unreadable[0]['error']}"
        print(f"{len(unreadable):,} of {len(rows):,} images could not be read. The first is {first}", file=sys.stderr)
        raise typer.Exit(FAILED)
