"""The installed libraries that a plug-in imports, so that upgrading one of them retrains the plug-in's trials."""

import sys
from functools import cache
from pathlib import Path

from orbis_ray.graph.code import own_modules, parse_module, top_level_spec
from orbis_ray.store.hashing import value_digest

_SHARED = {"orbis_ray", "torch", "torchvision", "numpy", "pydantic"}
"""Every trial uses these. An upgrade of them retrains no built-in method, and so no plug-in beside one either."""


@cache
def libraries_used(roots: tuple[str, ...]) -> dict[str, str]:
    """A digest of each library that the user's modules among `roots`, or those that they import, import by name."""
    own = own_modules(roots)
    imported = {name.partition(".")[0] for module in own for name in parse_module(module)[1]}
    others = imported - _SHARED - sys.stdlib_module_names - {module.partition(".")[0] for module in own}
    return {name: digest for name in sorted(filter(None, others)) if (digest := _installed(name))}


@cache
def _installed(name: str) -> str | None:
    """Its version, and its installer's record of its sources: a lab's own library changes under one version."""
    from importlib.metadata import distributions

    if not (spec := top_level_spec(name)):
        return None
    folder = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or "")).parent
    found = []
    for package in distributions(path=[str(folder)]):
        record = (package.read_text("RECORD") or "").splitlines()
        if lines := [line for line in record if line.startswith((f"{name}/", f"{name}."))]:
            found.append([package.version, *sorted(line for line in lines if ".py," in line)])
    return value_digest(sorted(found)) if found else None
