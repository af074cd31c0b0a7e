"""The source of a sweep's plug-ins, in a form that travels to workers that do not share the driver's disk."""

import importlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orbis_ray.errors import InputError
from orbis_ray.graph.code import add_import_root, import_root, modules_used, source_file, source_of, with_packages
from orbis_ray.store import files
from orbis_ray.store.hashing import content_digest, value_digest


@dataclass(frozen=True)
class PluginCode:
    folders: dict[str, dict[str, bytes]] = field(default_factory=dict)
    """For each folder that the driver imports plug-ins from, their sources by relative path."""

    @classmethod
    def of(cls, modules: Sequence[str]) -> "PluginCode":
        folders: dict[str, dict[str, bytes]] = {}
        used = [name for name in modules_used(tuple(modules)) if name.partition(".")[0] != "orbis_ray"]
        for name in with_packages(used):
            if path := source_file(name):
                if path.read_bytes() != source_of(name):
                    raise InputError(f"{path} has changed since this process imported it. Start Python again.")
                root = import_root(name, path)
                folders.setdefault(str(root), {})[str(path.relative_to(root))] = source_of(name)
        return cls(folders)

    def install(self) -> None:
        """Make the plug-ins importable here: from their own folder if it holds the same code, else from a copy."""
        for folder, sources in self.folders.items():
            if not all(files.stat(f"{folder}/{n}") and Path(folder, n).read_bytes() == s for n, s in sources.items()):
                digest = value_digest({name: content_digest(source).hex() for name, source in sources.items()})
                folder = f"{files.node_cache()}/plugins/{digest}"
                if folder not in sys.path:
                    for name, source in sources.items():
                        files.write(f"{folder}/{name}", source)
                    sys.path.insert(0, folder)
                    importlib.invalidate_caches()
            add_import_root(folder)
