"""The `gc` verb."""

from collections import defaultdict
from typing import Annotated

import typer

from orbis_ray.cli.parts.options import Out


def gc(
    out: Out = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete it, too.")] = False,
    keep_last: Annotated[
        int | None,
        typer.Option("--keep-last", min=1, metavar="N", help="Drop what the same command has redone N times."),
    ] = None,
    forget: Annotated[
        list[str] | None, typer.Option("--forget", metavar="SWEEP", help="Do not count this sweep. May be repeated.")
    ] = None,
    paths: Annotated[bool, typer.Option("--paths", help="List every file and folder, not only the totals.")] = False,
) -> None:
    """List what the store holds that no sweep refers to."""
    from rich.filesize import decimal

    from orbis_ray.results.words import counted
    from orbis_ray.runner import default_out
    from orbis_ray.store.entries import Store
    from orbis_ray.store.garbage import Garbage, delete_garbage, find_garbage
    from orbis_ray.store.leases import is_in_use

    store = Store(default_out(out))
    garbage = (delete_garbage if delete else find_garbage)(store, keep_last, forget or ())
    by_reason: dict[str, list[Garbage]] = defaultdict(list)
    for item in garbage:
        by_reason[item.reason].append(item)
    for reason, items in by_reason.items():
        print(f"{decimal(sum(item.bytes for item in items)):>10}  {len(items):>6,}  {reason}")
        for item in items if paths else ():
            print(f"{decimal(item.bytes):>10}  {'':6}    {store.root}/{item.path}")
    total = f"{counted(len(garbage), 'item')} ({decimal(sum(item.bytes for item in garbage))})"
    if not garbage:
        print("Nothing to delete. Without --keep-last or --forget, every invocation of every sweep counts.")
    elif delete:
        print(f"Deleted {total}.")
    elif is_in_use(store):
        print(f"Found {total}, but a sweep is running and may need some of that. Nothing was deleted.")
    else:
        print(f"Found {total}. Nothing was deleted: add --delete.")
