"""A class that was defined in a notebook or a script, written out as a plug-in file.

The file holds the class and all that it refers to by name, as that stands now. So its key changes with a constant in
another cell, and not with the rest of the notebook.
"""

import ast
import builtins
import contextlib
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from pathlib import PurePath
from types import ModuleType
from typing import Any

from orbis_ray import lazy
from orbis_ray.errors import InputError
from orbis_ray.graph.code import source_file
from orbis_ray.settings import Settings
from orbis_ray.store import files
from orbis_ray.store.hashing import content_digest

ONLY_CLASS = "_THE_PLUG_IN"
"""The variable that holds the file's own class. Others in it, such as its base class, may have files of their own."""


def plugin_file(kind: type, out: str) -> str:
    """Write `kind` as a module, and return its path. It is kept below `out`, since `export` needs it again."""
    statements: dict[str, str] = {}
    _define(kind.__name__, kind, statements)
    lines = ["from __future__ import annotations", *statements.values(), f"{ONLY_CLASS} = {kind.__name__}"]
    source = "\n\n".join(lines).encode() + b"\n"
    folder = files.node_cache() if files.is_remote(out) else f"{files.absolute(out)}/store"
    files.write(path := f"{folder}/plugins/plugin_{content_digest(source).hex()}.py", source)
    return path


def _define(name: str, value: Any, statements: dict[str, str]) -> None:
    """Add a statement that binds `name`, after those of the names that it needs."""
    if name in statements:
        return
    statements[name] = ""  # so that a class may refer to itself
    statement = _statement(name, value, statements)
    del statements[name]
    statements[name] = statement


def _statement(name: str, value: Any, statements: dict[str, str]) -> str:
    if isinstance(value, ModuleType):
        deferred = next((each for each in ("torch", "nn", "F") if getattr(lazy, each) is value), None)
        if deferred:
            return f"from orbis_ray.lazy import {deferred} as {name}"
        return f"import {value.__name__} as {name}"
    if inspect.isclass(value) or inspect.isfunction(value):
        if _is_importable(value):
            return f"from {value.__module__} import {value.__name__} as {name}"
        definition = _definition(value)
        known = _names_in_reach(value)
        local = _local_names(definition)
        for used in dict.fromkeys(node.id for node in ast.walk(definition) if isinstance(node, ast.Name)):
            if used in known and used != value.__name__ and used not in local:
                _define(used, known[used], statements)
        for path in (ast.unparse(node) for node in ast.walk(definition) if isinstance(node, ast.Attribute)):
            package = path.partition(".")[0]
            if statements.get(package) == f"import {package} as {package}" and source_file(path):
                statements.setdefault(path, f"import {path}")  # `import PIL` does not give `PIL.ImageOps`
        lines = [ast.unparse(definition)]
        if name != value.__name__:
            lines.append(f"{name} = {value.__name__}")
        return "\n".join([*lines, *_current_values(name, value, statements)])
    try:
        return f"{name} = {_literal(value, statements)}"
    except ValueError:
        homes = [module for module in list(sys.modules) if module != "__main__" and not module.startswith("_")]
        for home in sorted(homes, key=len):
            if getattr(sys.modules[home], "__dict__", {}).get(name) is value and name not in vars(builtins):
                return f"from {home} import {name}"
        raise InputError(
            f"plugins: the class refers to {name}, a {type(value).__name__}, which cannot be written as code. "
            "Make it inside the class, or load it from a file there."
        ) from None


def _current_values(name: str, value: Any, statements: dict[str, str]) -> Iterator[str]:
    """Statements that give a class or function its present attributes and defaults, whose sources may have changed."""
    if inspect.isfunction(value):
        held = {"__defaults__": value.__defaults__, "__kwdefaults__": value.__kwdefaults__}
    else:
        held = {attribute: each for attribute, each in vars(value).items() if not attribute.startswith("__")}
    if inspect.isclass(value) and issubclass(value, Settings):
        return
    for attribute, each in held.items():
        if inspect.isfunction(each):
            yield from _current_values(f"{name}.{attribute}", each, statements)
        elif each is not None or inspect.isclass(value):
            with contextlib.suppress(ValueError):
                yield f"{name}.{attribute} = {_literal(each, statements)}"


def _literal(value: Any, statements: dict[str, str]) -> str:
    if isinstance(value, PurePath):
        return f"__import__('pathlib').Path({str(value.absolute() if hasattr(value, 'absolute') else value)!r})"
    if (library := type(value).__module__) in ("numpy", "torch") and hasattr(value, "tolist"):
        dtype = repr(str(value.dtype)) if library == "numpy" else str(value.dtype)
        statements.setdefault(library, f"import {library}")
        return f"{library}.asarray({_literal(value.tolist(), statements)}, dtype={dtype})"
    try:
        ast.literal_eval(text := repr(value))
    except (SyntaxError, TypeError) as error:
        raise ValueError from error
    return text


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(value.__module__)
    is_top_level = getattr(module, value.__name__, None) is value
    return value.__module__ != "__main__" and is_top_level and getattr(module, "__spec__", None) is not None


def _functions(value: Any) -> list[Any]:
    members = [value] if inspect.isfunction(value) else vars(value).values()
    members = [m.__func__ if isinstance(m, classmethod | staticmethod) else m for m in members]
    found = (inspect.unwrap(member) for member in members if inspect.isfunction(member))
    return [each for each in found if each.__module__ == value.__module__ and each.__code__.co_filename != "<string>"]


def _definition(value: Any) -> ast.AST:
    """The `class` or `def` statement of a value. A notebook keeps each cell's text in `linecache`, the latest last."""
    code = next((function.__code__ for function in _functions(value)), None)
    script = getattr(sys.modules.get(value.__module__), "__file__", None)
    home = code.co_filename if code else script
    places = [home] if home else list(reversed(linecache.cache))
    for place in places:
        try:
            nodes = list(ast.walk(ast.parse("".join(linecache.getlines(place)))))
        except SyntaxError:
            continue
        for node in reversed(nodes):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == value.__name__:
                first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
                if not code or first <= code.co_firstlineno <= (node.end_lineno or first):
                    return node
    raise InputError(f"plugins: the source of {value.__name__} cannot be found. Define it with `class` or `def`.")


def _names_in_reach(value: Any) -> dict[str, Any]:
    names = dict(getattr(sys.modules.get(value.__module__), "__dict__", {}))
    for function in _functions(value):
        names |= function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    return names


def _local_names(definition: ast.AST) -> set[str]:
    """The names that are only ever a function's own, so that a notebook's variable of that name is not meant."""
    table = symtable.symtable(ast.unparse(definition), "plug-in", "exec")
    scopes, outer, inner = [table], set[str](), set[str]()
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        for symbol in scope.get_symbols():
            is_own = scope.get_type() == "function" and not symbol.is_global()
            if symbol.is_referenced() and not is_own:
                outer.add(symbol.get_name())
            else:
                inner.add(symbol.get_name())
    return inner - outer
