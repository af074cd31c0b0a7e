"""The Tune callbacks that a user attaches to a sweep."""

import os
import pkgutil
from typing import Any

from orbis_ray.errors import InputError, describe
from orbis_ray.graph.code import add_import_root


def load_callback(name: str) -> Any:
    """The Tune callback at `FILE.py:NAME` or `MODULE:NAME`, which may be a class or function that makes one."""
    from ray.tune import Callback

    source, _, attribute = name.rpartition(":")
    if source.endswith(".py"):
        folder, source = os.path.split(os.path.abspath(os.path.expanduser(source.removesuffix(".py"))))
        add_import_root(folder)
    try:
        found = pkgutil.resolve_name(f"{source}:{attribute}") if source else None
        callback = found() if callable(found) else found
    except Exception as error:  # it is the user's code, which may raise anything
        raise InputError(f"--callback: '{name}': {describe(error)}") from error
    if not isinstance(callback, Callback):
        raise InputError(f"--callback: '{name}': accepted: FILE.py:NAME or MODULE:NAME of a ray.tune.Callback")
    return callback
