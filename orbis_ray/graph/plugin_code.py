"""Loading a sweep's plug-ins, and their source in a form that travels to workers without the driver's disk."""

import importlib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from orbis_ray.errors import InputError
from orbis_ray.graph import reads
from orbis_ray.graph.code import add_import_root, import_root, own_modules, source_file, source_of, with_packages
from orbis_ray.graph.plugin_globals import remember_imported
from orbis_ray.store import files
from orbis_ray.store.hashing import content_digest, value_digest

_LARGEST_SENT = 16 << 20
"""A data file beside a plug-in is sent up to this many bytes. A larger one must be on a disk that workers share."""
_READ_WITHOUT_PYTHON = re.compile(rb"""["']([^"'\n]+\.(?:safetensors|parquet|arrow|feather|h5|hdf5|onnx))["']""")
"""Libraries open these files in compiled code, which no audit hook sees, so they are found by name in the source."""


def import_plugin(module: str, variables: Mapping[str, str | None] | None = None) -> ModuleType:
    """Import a plug-in, and record what it and the user's modules that it imports read meanwhile."""
    sources = {name: str(source_file(name)) for name in own_modules((module,))} if source_file(module) else {}
    unseen = [name for name, source in sources.items() if source not in reads.on_import]
    with reads.loading(sources.values(), variables or {}):
        for name in unseen:
            reads.on_import[sources[name]] = _files_named_in(name)
        try:
            for name in reversed([name for name in unseen if name in sys.modules and name != "__main__"]):
                importlib.reload(sys.modules[name])  # it was imported before anything was watching
            imported = importlib.import_module(module)
        except BaseException:
            for name in unseen:
                del reads.on_import[sources[name]]
            raise
    remember_imported(unseen)
    return imported


def _files_named_in(module: str) -> reads.Reads:
    folder = Path(str(source_file(module))).parent
    named = (os.fsdecode(name) for name in _READ_WITHOUT_PYTHON.findall(source_of(module)))
    paths = {os.path.abspath(start / name) for name in named for start in (folder, Path.cwd())}
    return {f"file:{path}": reads.current_digest(f"file:{path}") for path in paths if os.path.isfile(path)}


@dataclass(frozen=True)
class PluginCode:
    """What a worker needs to load the plug-ins as the driver did. It may hold secrets, so it is never stored."""

    modules: tuple[str, ...] = ()
    folders: dict[str, dict[str, bytes]] = field(default_factory=dict, repr=False)
    """For each folder that the driver imports plug-ins from, their sources and small data files by relative path."""
    variables: dict[str, str | None] = field(default_factory=dict, repr=False)
    """The environment variables that the plug-ins read on import."""

    @classmethod
    def of(cls, modules: Sequence[str]) -> "PluginCode":
        """The code of these modules, which `import_plugin` has loaded."""
        folders: dict[str, dict[str, bytes]] = {}
        variables: dict[str, str | None] = {}
        for name in with_packages(own_modules(tuple(modules))):
            if not (path := source_file(name)):
                continue
            read = reads.on_import.get(str(path), {})
            changed = [each.partition(":")[2] for each, digest in read.items() if reads.current_digest(each) != digest]
            if path.read_bytes() != source_of(name):
                changed.insert(0, str(path))
            if changed:
                raise InputError(f"{changed[0]} has changed since this process imported {name}. Start Python again.")
            root = import_root(name, path)
            sent = folders.setdefault(str(root), {})
            sent[str(path.relative_to(root))] = source_of(name)
            for kind, _, what in (each.partition(":") for each in read):
                if kind == "env":
                    variables[what] = os.environ.get(what)
                elif Path(what).is_relative_to(root) and (stat := files.stat(what)) and stat.size <= _LARGEST_SENT:
                    sent[str(Path(what).relative_to(root))] = files.read(what)
        return cls(tuple(modules), folders, variables)

    def install(self) -> None:
        """Import the plug-ins here: from their own folder if it holds the same code, else from a copy."""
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
        for module in self.modules:
            import_plugin(module, self.variables)
