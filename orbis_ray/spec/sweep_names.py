"""The name that a sweep has in one store, so that two files of one name never share a report."""

import contextlib
import itertools
import os
from collections.abc import Iterator

from orbis_ray.errors import InputError
from orbis_ray.spec.sweep_file import SweepFile
from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import Plan, invocations, load_plan


def stored_name(store: Store, file: SweepFile) -> str:
    """The file's `name`; or else its stem, led by its folder's name if another file in this store has that stem."""
    if "name" in file.single:
        return file.name
    folder = files.parent(file.location).rpartition("/")[2].lstrip(".")[:40]
    longer = f"{folder}-{file.name}" if folder else file.name
    names = itertools.chain(dict.fromkeys([file.name, longer]), (f"{longer}-{n}" for n in itertools.count(2)))
    owners = ((name, next(_latest_plans(store, name), None)) for name in names)
    return next(name for name, plan in owners if plan is None or is_same_file(plan, file.location, store))


def is_same_file(plan: Plan, location: str, store: Store) -> bool:
    """Whether `plan` was made from the file that is now at `location`, which is empty for a sweep without a file."""
    has_moved_with_store = bool(plan.file_from_out) and plan.file_from_out == seen_from(store, location)
    return plan.is_from(location) or has_moved_with_store


def seen_from(store: Store, location: str) -> str:
    """The way from the output folder to a sweep file; empty unless both are on this machine."""
    is_local = location and not files.is_remote(location) and not files.is_remote(store.out)
    return os.path.relpath(os.path.realpath(location), os.path.realpath(store.out)) if is_local else ""


def _latest_plans(store: Store, name: str) -> Iterator[Plan]:
    for invocation in reversed(invocations(store, name)):
        with contextlib.suppress(InputError):
            yield load_plan(store, name, invocation)
