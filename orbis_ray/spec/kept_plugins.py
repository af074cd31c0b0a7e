"""A copy of each plug-in's source in the store, and finding a stored plan's plug-ins after a project has moved."""

import os
from collections.abc import Sequence
from pathlib import Path

from orbis_ray.graph.code import import_root, own_modules, source_file, source_of, with_packages
from orbis_ray.graph.moves import moved
from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.plans import Plan


def keep_sources(store: Store, locations: Sequence[str]) -> None:
    """Copy each loaded plug-in, with the user's modules that it imports. No data file is copied: it may be secret."""
    for location in locations:
        if not location.endswith(".py") or location.startswith(f"{store.root}/"):
            continue
        for module in with_packages(own_modules((Path(location).stem,))):
            if path := source_file(module):
                copy = f"{_folder(store, location)}/{path.relative_to(import_root(module, path))}"
                _write_if_new(copy, source_of(module))


def located_plugins(store: Store, plan: Plan) -> list[str]:
    """A plan's plug-ins: where they have moved to with the output folder, where they were, or else the store's copy."""
    return [_located(store, plan, plugin) if plugin.endswith(".py") else plugin for plugin in plan.plugins]


def _located(store: Store, plan: Plan, location: str) -> str:
    name, places = os.path.basename(location), [location]
    if plan.file and plan.file_from_out and not files.is_remote(store.out):
        sweep_file = os.path.normpath(os.path.join(os.path.realpath(store.out), plan.file_from_out))
        places.insert(0, moved(location, plan.file, sweep_file))
    if files.parent(location).endswith("/store/plugins"):  # a notebook's class
        places.insert(0, f"{store.root}/plugins/{name}")
    if found := next((place for place in places if os.path.isfile(place)), None):
        return found
    folder = _folder(store, location)
    if not files.stat(f"{folder}/{name}"):
        return location
    if not files.is_remote(folder):
        return f"{folder}/{name}"
    local = f"{files.node_cache()}/plugins/{value_digest(folder)}"
    for source in files.walk(folder):
        _write_if_new(local + source.location.removeprefix(folder), files.read(source.location))
    return f"{local}/{name}"


def _folder(store: Store, location: str) -> str:
    """Plug-ins that lay in one folder share one here, since they may import each other."""
    return f"{store.root}/plugins/{value_digest(files.parent(location))}"


def _write_if_new(location: str, content: bytes) -> None:
    if not files.stat(location) or files.read(location) != content:
        files.write(location, content)
