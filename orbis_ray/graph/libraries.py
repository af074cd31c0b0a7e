"""The installed libraries that a plug-in imports, so that upgrading one of them retrains the plug-in's trials."""

import base64
import hashlib
import sys
from functools import cache
from pathlib import Path

from orbis_ray.graph.code import own_modules, parse_module, top_level_spec
from orbis_ray.store import files
from orbis_ray.store.hashing import value_digest

_SHARED = {"orbis_ray", "torch", "torchvision", "numpy", "pydantic"}
"""Every trial uses these libraries. Upgrading one retrains no built-in method, and so no plug-in beside one either."""


@cache
def libraries_used(roots: tuple[str, ...]) -> dict[str, str]:
    """A digest of each library that the user's modules among `roots`, or those that they import, import by name."""
    own = own_modules(roots)
    imported = {name.partition(".")[0] for module in own for name in parse_module(module)[1]}
    others = imported - _SHARED - sys.stdlib_module_names - {module.partition(".")[0] for module in own}
    return {name: digest for name in sorted(filter(None, others)) if (digest := _installed(name))}


@cache
def _installed(name: str) -> str | None:
    """A digest of a library's version and Python sources, since a lab's own library changes under one version."""
    from importlib.metadata import distributions

    if not (spec := top_level_spec(name)):
        return None
    place = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
    found: list[list[str]] = []
    recorded: dict[str, tuple[str, int]] = {}
    for package in distributions(path=[str(place.parent)]):
        record = (package.read_text("RECORD") or "").splitlines()
        if lines := [line for line in record if line.startswith((f"{name}/", f"{name}."))]:
            sources = sorted(line for line in lines if ".py," in line)
            found.append([package.version, *sources])
            installed_ns = _installed_ns(place.parent, record)
            recorded |= {line.rsplit(",", 2)[0]: (line, installed_ns) for line in sources}
    if edited := _edited_sources(place, recorded):
        found.append(edited)
    return value_digest(sorted(found)) if found else None


def _installed_ns(folder: Path, record: list[str]) -> int:
    """When the installer wrote this record, which lists itself."""
    own = next((line.partition(",")[0] for line in record if ".dist-info/RECORD," in line), None)
    stat = files.stat(str(folder / own)) if own else None
    return stat.mtime_ns if stat else 0


def _edited_sources(place: Path, recorded: dict[str, tuple[str, int]]) -> list[str]:
    """A line, as in an installer's record, for each source at `place` that is not as it was installed.

    `recorded` has each installed source's line and time. Only a file that is newer or of another size is read.
    """
    if not place.is_absolute():
        return []
    stats = files.walk(str(place), lambda name: name == "__pycache__") or files.stats([str(place)])
    edited = []
    for stat in stats:
        if not stat.location.endswith(".py") or stat.size == files.ABSENT:
            continue
        name = stat.location.removeprefix(f"{place.parent}/")
        line, installed_ns = recorded.get(name, ("", 0))
        if stat.mtime_ns > installed_ns or not line.endswith(f",{stat.size}"):
            digest = base64.urlsafe_b64encode(hashlib.sha256(files.read(stat.location)).digest()).decode().rstrip("=")
            if (now := f"{name},sha256={digest},{stat.size}") != line:
                edited.append(now)
    return edited
