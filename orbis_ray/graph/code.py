"""The digest of the code that a stage runs: its modules and all that they import, but for installed libraries.

A module of orbis_ray that is as `released.json` lists it counts by its version alone, so an upgrade keeps its keys.
An edited one counts by its syntax tree, and a plug-in's also by what it read on import.
"""

import ast
import importlib
import importlib.util
import json
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path

from orbis_ray.errors import InputError, StageError
from orbis_ray.graph import reads
from orbis_ray.graph.versions import VERSIONS
from orbis_ray.store.hashing import content_digest, value_digest

# Code that moves bytes or finds classes cannot change a result, so editing it must not redo a week of training.
_PLUMBING = ("orbis_ray.store", "orbis_ray.graph", "orbis_ray.errors", "orbis_ray.lazy", "orbis_ray.registry")
# Metrics only view stored predictions, so a change to them measures again and trains nothing.
_MEASURING = "orbis_ray.evaluation."
_BUILT_FROM_SOURCE = ("torch", "torchvision")
"""Libraries, even where they are imported from a checkout."""

RELEASED = Path(__file__).with_name("released.json")
"""For each module, the digest of its bytes, that of its syntax tree, and the modules of ours that it imports."""
_digested: set[str] = set()


def add_import_root(folder: str) -> None:
    """A plug-in's folder. It goes last, so that a file there cannot stand in for a library."""
    if folder not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()


def top_level_spec(name: str) -> ModuleSpec | None:
    """How Python finds, or has found, a module or package that lies in no other."""
    return getattr(sys.modules.get(name), "__spec__", None) or importlib.util.find_spec(name)


def source_file(module: str) -> Path | None:
    """Where a module's source lies, found without importing it."""
    top, *rest = module.split(".")
    if not (found := top_level_spec(top)):
        return None
    if not rest:
        return Path(found.origin) if found.origin and found.origin.endswith(".py") else None
    stems = [Path(folder, *rest) for folder in found.submodule_search_locations or ()]
    candidates = [path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py")]
    return next((path for path in candidates if path.is_file()), None)


@cache
def source_of(module: str) -> bytes:
    """A module's source, read once per process as an import is, so that a digest describes the code that runs."""
    path = source_file(module)
    if path is None:
        raise StageError(f"the source of {module} cannot be read, so its results cannot be keyed")
    return path.read_bytes()


def _is_own(name: str, importer: str) -> bool:
    """Whether this import is code of ours or of the user's, and so no library."""
    top = name.partition(".")[0]
    if top in ("orbis_ray", importer.partition(".")[0]):
        return not name.startswith(_PLUMBING) and name != "orbis_ray" and source_file(name) is not None
    if importer.startswith("orbis_ray.") or not top or not (path := source_file(name)):
        return False
    is_library = top in sys.stdlib_module_names or top in _BUILT_FROM_SOURCE
    return not is_library and not _holds_installed_packages(import_root(name, path))


def import_root(module: str, path: Path) -> Path:
    """The folder that `module`, whose source is `path`, is imported from."""
    return path.parents[module.count(".") + (path.stem == "__init__")]


@cache
def _holds_installed_packages(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def with_packages(modules: Iterable[str]) -> set[str]:
    """These dotted names, and those of the packages that they lie in."""
    return {module.rsplit(".", depth)[0] for module in modules for depth in range(module.count(".") + 1)}


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def parse_source(source: bytes, package: str) -> tuple[str, set[str]]:
    """The digest of a module without its docstrings, comments and layout, and every name that it might import."""
    tree = ast.parse(source)
    imported: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_docstring(statement)]
        if isinstance(node, ast.Import):
            imported |= with_packages(alias.name for alias in node.names)  # `import a.b` gives the names of `a` too
        elif isinstance(node, ast.ImportFrom):
            anchor = package.rsplit(".", node.level - 1)[0] if node.level else ""
            origin = ".".join(filter(None, (anchor, node.module)))
            imported.update([origin], (f"{origin}.{alias.name}" for alias in node.names))
    return value_digest(ast.unparse(tree)), imported


def parse_module(module: str) -> tuple[str, set[str]]:
    """The digest and the imports of the module of this name, as `parse_source` gives them."""
    path = source_file(module)
    return parse_source(source_of(module), module if path and path.stem == "__init__" else module.rpartition(".")[0])


def release_entry(module: str) -> list[str]:
    """What `released.json` holds for this module as it is now."""
    digest, imported = parse_module(module)
    own = sorted(name for name in imported if _is_own(name, module))
    return [content_digest(source_of(module)).hex(), digest, *own]


@cache
def _module(module: str) -> tuple[str, list[str]]:
    """A module's digest and imports. They come from `released.json` if possible, since parsing is half of a rerun."""
    _digested.add(module)
    entry = _released().get(module)
    if not entry or entry[0] != content_digest(source_of(module)).hex():
        entry = release_entry(module)
    return entry[1], entry[2:]


@cache
def modules_used(roots: tuple[str, ...]) -> dict[str, str]:
    """The digest of each of `roots` and of each module that they import, however indirectly."""
    found: dict[str, str] = {}
    waiting = list(roots)
    while waiting:
        if (module := waiting.pop()) not in found:
            found[module], imported = _module(module)
            is_measuring = module.startswith(_MEASURING)
            waiting += [name for name in imported if is_measuring or not name.startswith(_MEASURING)]
    return found


@cache
def own_modules(roots: tuple[str, ...]) -> list[str]:
    """The user's own modules among `modules_used`."""
    return [module for module in modules_used(roots) if not module.startswith("orbis_ray.")]


@cache
def sources_of(roots: tuple[str, ...]) -> list[str]:
    """The files of `own_modules`."""
    return [str(source_file(module)) for module in own_modules(roots)]


def versions(roots: tuple[str, ...]) -> dict[str, int]:
    """The versions that have been raised, among the modules that `roots` use."""
    return {module: VERSIONS[module] for module in sorted(modules_used(roots)) if module in VERSIONS}


@cache
def _released() -> dict[str, list[str]]:
    return json.loads(RELEASED.read_bytes())


@cache
def edited_modules(roots: tuple[str, ...]) -> list[str]:
    """The modules used that are not as they were released: a plug-in's, and any that were edited here."""
    return [name for name, digest in modules_used(roots).items() if [digest] != _released().get(name, [])[1:2]]


def name_in_keys(module: str) -> str:
    """What keys call a module of ours. A stage's module declares `NAME_IN_KEYS`, so moving its file keeps its keys.

    A method, model, task or data set declares none, since its file is named after it.
    """
    declared = re.search(r'^NAME_IN_KEYS = "(.+)"$', source_of(module).decode(), re.MULTILINE)  # without importing it
    return f"orbis_ray.{declared[1]}" if declared else module


@cache
def _digest_of_sources(roots: tuple[str, ...]) -> str:
    names = sorted({name_in_keys(module) for module in set(roots) - set(own_modules(roots))})
    edited = sorted(modules_used(roots)[name] for name in edited_modules(roots))
    return value_digest([names, versions(roots), edited])


def files_read_on_import(roots: tuple[str, ...]) -> dict[str, str]:
    """The digest of each file that the user's modules read on import, by a name that holds wherever the project is."""
    found, outside = {}, {}
    for module, source in zip(own_modules(roots), sources_of(roots), strict=True):
        root = import_root(module, Path(source))
        for name, digest in reads.on_import.get(source, {}).items():
            if not name.startswith("file:"):
                continue
            if (path := Path(name.removeprefix("file:"))).is_relative_to(root):
                found[str(path.relative_to(root))] = digest
            else:
                outside[path] = digest
    # Files that lie elsewhere are named by as few of their last folders as tell them all apart.
    depth = 1
    while len({path.parts[-depth:] for path in outside}) < len(outside):
        depth += 1
    return found | {str(Path("…", *path.parts[-depth:])): digest for path, digest in outside.items()}


def code_digest(roots: tuple[str, ...]) -> str:
    """What stands in a key for the code of these modules."""
    read = sorted({digest for source in sources_of(roots) for digest in reads.on_import.get(source, {}).values()})
    if len(named := files_read_on_import(roots)) > 1:  # or two files could swap their contents unnoticed
        read.append(value_digest(named))
    return value_digest([_digest_of_sources(roots), read]) if read else _digest_of_sources(roots)


def _is_edited(module: str) -> bool:
    path = source_file(module)
    source = path.read_bytes() if path else b""
    return source != source_of(module) and parse_source(source, "")[0] != parse_source(source_of(module), "")[0]


def pin_imported_code() -> None:
    """Read the package's imported modules now: a key that is made days later must describe them, not a later edit."""
    for module in [name for name in list(sys.modules) if name.startswith("orbis_ray.")]:
        if path := source_file(module):
            source_of(module)
            if module in _digested and _is_edited(module):
                raise InputError(f"{path} has changed since this process imported it. Start Python again.")


def load_same_code(roots: tuple[str, ...], expected: str, with_torch: bool = True) -> None:
    """Refuse work that was planned with other code, and import it all now so that a later edit cannot slip in.

    What is not imported yet needs torch, and a stage that does without torch never reaches it.
    """
    to_import = [module for module in modules_used(roots) if with_torch and module not in sys.modules]
    if code_digest(roots) != expected or any(map(_is_edited, to_import)):
        raise StageError(
            "this worker's code differs from the code that the sweep was planned with, or a file that a plug-in "
            "reads does. If you edited it during the sweep, run the command again; on a cluster, "
            "install the same version on every node."
        )
    if with_torch:
        for module in modules_used(roots):
            importlib.import_module(module)
