"""The digest of the code that a stage runs: its modules and all that they import, but for installed libraries."""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from orbis_ray.errors import InputError, StageError
from orbis_ray.store.hashing import value_digest

# Code that moves bytes or finds classes cannot change a result, so editing it must not redo a week of training.
_PLUMBING = ("orbis_ray.store", "orbis_ray.graph", "orbis_ray.errors", "orbis_ray.lazy", "orbis_ray.registry")
_BUILT_FROM_SOURCE = ("torch", "torchvision")
"""Libraries, even where they are imported from a checkout."""

_digested: set[str] = set()


def add_import_root(folder: str) -> None:
    """A plug-in's folder. It goes last, so that a file there cannot stand in for a library."""
    if folder not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()


def source_file(module: str) -> Path | None:
    top, *rest = module.split(".")
    found = getattr(sys.modules.get(top), "__spec__", None) or importlib.util.find_spec(top)
    if not found:
        return None
    if not rest:
        return Path(found.origin) if found.origin and found.origin.endswith(".py") else None
    stems = [Path(folder, *rest) for folder in found.submodule_search_locations or ()]
    candidates = [path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py")]
    return next((path for path in candidates if path.is_file()), None)


@cache
def source_of(module: str) -> bytes:
    """Read once per process, as an import is, so that a digest describes the code that this process runs."""
    path = source_file(module)
    if path is None:
        raise StageError(f"the source of {module} cannot be read, so its results cannot be keyed")
    return path.read_bytes()


def _is_own(name: str, importer: str) -> bool:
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


@cache
def _module(module: str) -> tuple[str, list[str]]:
    source, path = source_of(module), source_file(module)
    _digested.add(module)
    digest, imported = parse_source(source, module if path and path.stem == "__init__" else module.rpartition(".")[0])
    return digest, [name for name in imported if _is_own(name, module)]


@cache
def modules_used(roots: tuple[str, ...]) -> dict[str, str]:
    """The digest of each of `roots` and of each module that they import, however indirectly."""
    found: dict[str, str] = {}
    waiting = list(roots)
    while waiting:
        if (module := waiting.pop()) not in found:
            found[module], imported = _module(module)
            waiting += imported
    return found


@cache
def code_digest(roots: tuple[str, ...]) -> str:
    return value_digest(sorted(modules_used(roots).values()))


def _is_edited(module: str) -> bool:
    path = source_file(module)
    source = path.read_bytes() if path else b""
    return source != source_of(module) and parse_source(source, "")[0] != _module(module)[0]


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
            "this worker's code differs from the code that the sweep was planned with. If you edited it during the "
            "sweep, run the command again; on a cluster, install the same version on every node."
        )
    for module in modules_used(roots) if with_torch else ():
        importlib.import_module(module)
