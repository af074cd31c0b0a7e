"""The `init` verb."""

import os
import re
import shlex
from typing import Annotated

import typer

from orbis_ray.cli.parts.options import absolute
from orbis_ray.errors import InputError


def init(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A table, a folder of class folders or of tables, or a benchmark.")
    ],
    open_root: Annotated[
        str | None, typer.Option("--open", metavar="DIR", help="Unlabelled images for ORBIS: a folder or a list file.")
    ] = None,
    file: Annotated[str, typer.Option("-o", "--output", metavar="FILE", help="The new file.")] = "sweep.yaml",
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting for the file, such as data.label_column=gender."),
    ] = None,
) -> None:
    """Look at your data and write a sweep file for it, sized for this machine."""
    from orbis_ray.cli.parts.starter import starter_file
    from orbis_ray.store import files

    target = absolute(file)
    if files.is_remote(target):
        raise InputError(f"-o: {target} is not on this machine's disk")
    if os.path.lexists(target):
        raise InputError(f"{file} exists, and is left as it is. Name a new file with -o.")
    try:
        opened = absolute(open_root) if open_root else None
        text = starter_file(absolute(path), opened, files.parent(target), overrides or [])
    except InputError as error:  # there is no file yet to put a column's name in
        raise InputError(re.sub(r"with (data\.\w+_column)\.", r"with --set \1=NAME.", str(error))) from None
    os.makedirs(files.parent(target), exist_ok=True)
    with open(target, "x", encoding="utf-8") as output:
        output.write(text)
    print(f"{text}\nWrote {file}. Run it with: orbis-ray sweep {shlex.quote(file)}")
