"""Seeing which files, late modules and environment variables a plug-in's code reads.

Python reports each `open` and each module that it runs to an audit hook. A read belongs to the plug-in files that are
on the call stack. It has a name and a digest, and its value is never recorded. The names are `file:<path>`,
`folder:<path>` for a listing, `exists:<path>` for the question whether something is there, and `env:<variable>`.
"""

import contextlib
import hashlib
import os
import re
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any

from orbis_ray.store import files

Reads = dict[str, str]
"""Digests by name."""
MADE = "made by the plug-in"
"""The digest of `exists:<path>` once the plug-in has made that path itself, such as a folder for its logs."""

on_import: dict[str, Reads] = defaultdict(dict)
"""By plug-in file: what it read while the plug-ins were loaded. This is part of its code's digest."""
later: dict[str, Reads] = defaultdict(dict)
"""By plug-in file: what it has read in this process while a stage ran, and may have kept in memory since."""
watched: set[str] = set()
"""The files of plug-ins, and of the user's modules that they import."""
listeners: list[Callable[[set[str], Reads], None]] = []
"""Told of each later read, with the plug-in files that made it. Without a listener, such reads are passed over."""

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NOT_THE_USERS = tuple(
    os.path.join(folder, "") for folder in (os.path.dirname(os.__file__), _PACKAGE, "/proc", "/sys", "/dev")
)
_INSTALLED = re.compile(r"/(site|dist)-packages/")
_EVENTS = frozenset(("open", "exec", "os.listdir", "os.scandir", "os.mkdir"))
_PASSING_ON = ("os", "collections", "posixpath", "genericpath", "pathlib", "glob")
"""Modules that ask for a variable or a path only on their caller's behalf."""
_written: set[str] = set()
_made: set[str] = set()
_asked_about: set[str] = set()
_state = threading.local()
_is_loading = False
_variables: Mapping[str, str | None] = {}


@contextlib.contextmanager
def loading(sources: Iterable[str], variables: Mapping[str, str | None]) -> Iterator[None]:
    """Surrounds the import of these files. For `variables`, they see these values in place of this process's own."""
    global _is_loading, _variables
    if type(os.environ) is not _WatchedEnvironment:
        # Python has no audit event for reading a variable, or for asking whether a path exists.
        os.environ.__class__ = _WatchedEnvironment
        for owner, names in ((os.path, ("exists", "isfile", "isdir")), (Path, ("exists", "is_file", "is_dir"))):
            for name in names:
                setattr(owner, name, _watched_question(getattr(owner, name)))
        sys.addaudithook(_audit)
        tempfile.gettempdir()  # its first call reads variables and files, which are not the plug-in's
    watched.update(sources)
    _is_loading, _variables = True, variables
    try:
        yield
    finally:
        _is_loading, _variables = False, {}


def current_digest(name: str) -> str:
    """What a read of this name would find now."""
    kind, _, what = name.partition(":")
    if kind == "env":
        return _text_digest(name, os.environ.get(what))
    if kind == "exists":
        return "folder" if os.path.isdir(what) else "file" if os.path.exists(what) else "absent"
    try:
        if kind == "folder":
            return _text_digest(kind, repr(sorted(n for n in os.listdir(what) if not n.startswith((".", "__")))))
        return _file_digest(stat) if (stat := files.stat(what)) else "absent"
    except OSError:
        return "absent"


@lru_cache(maxsize=1 << 16)
def _file_digest(stat: files.FileStat) -> str:
    with open(stat.location, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _text_digest(name: str, value: str | None) -> str:
    return hashlib.sha256(repr((name, value)).encode()).hexdigest()[:32]


def _readers(frame: FrameType | None) -> set[str]:
    """The plug-in files on whose behalf this frame runs. What orbis_ray or a library's import reads is their own."""
    found = set()
    while frame and not (source := frame.f_code.co_filename).startswith(_PACKAGE):
        if source in watched:
            found.add(source)
        elif not found and frame.f_code.co_name == "<module>":
            break
        frame = frame.f_back
    return found


def _direct_readers(frame: FrameType) -> set[str]:
    """As `_readers`, but none if a library asks: what that looks for, such as a proxy or a cache, is its own affair."""
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _PASSING_ON:
        frame = frame.f_back
    return _readers(frame) if frame.f_code.co_filename in watched else set()


def _record(readers: set[str], name: str, digest: str | None = None) -> None:
    """Note a read of these plug-in files. Its digest is by default that of what is there now."""
    _state.is_busy = True
    try:
        read = {name: digest or current_digest(name)}
        # Output may appear between the driver's import and a worker's, so listings and `exists` are only traced.
        for source in readers:
            (on_import if _is_loading and name.startswith(("file:", "env:")) else later)[source] |= read
        for listener in () if _is_loading else listeners:
            listener(readers, read)
    finally:
        _state.is_busy = False


def _is_on() -> bool:
    return (_is_loading or bool(listeners)) and not getattr(_state, "is_busy", False)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _is_on():
        return
    caller = sys._getframe(1)
    target = getattr(arguments[0], "co_filename", "<") if event == "exec" else arguments[0] or "."
    is_import = event != "exec" and "importlib" in caller.f_code.co_filename  # its `exec` follows
    if isinstance(target, int) or is_import or not (readers := _readers(caller)):
        return
    path = os.path.abspath(os.fsdecode(target))
    # The source of a module that a plug-in imports by name is in the key already, and without its comments.
    if path.startswith(_NOT_THE_USERS) or _INSTALLED.search(path) or path in on_import:
        return
    if event == "exec" and not os.path.isfile(path):
        return
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT)
    if is_write or event == "os.mkdir":
        _made.add(path)
        if is_write:
            _written.add(path)
        if path in _asked_about:
            _record(readers, f"exists:{path}", MADE)
    elif event.startswith("os.") or os.path.isdir(path):
        if not any(each.startswith(path + os.sep) for each in _written):
            _record(readers, f"folder:{path}")
    else:
        if event == "exec":
            watched.add(target)
        if path not in _written:  # the plug-in's own log or scratch file is no input
            _record(readers, f"file:{path}")


def _watched_question(ask: Callable[..., bool]) -> Callable[..., bool]:
    """Wraps `os.path.exists` or the like, so that `if file.exists(): ...` runs again once the file is there."""

    @wraps(ask)
    def watched_ask(path: Any, **options: Any) -> bool:
        answer = ask(path, **options)
        if _is_on() and not isinstance(path, int) and (readers := _direct_readers(sys._getframe(1))):
            _asked_about.add(place := os.path.abspath(os.fsdecode(path)))
            _record(readers, f"exists:{place}", MADE if place in _made else None)
        return answer

    return watched_ask


class _WatchedEnvironment(type(os.environ)):  # type: ignore[misc]
    def __getitem__(self, variable: str) -> str:
        if not _is_on() or not (readers := _direct_readers(sys._getframe(1))):
            return super().__getitem__(variable)
        value = _variables[variable] if variable in _variables else self.get(variable)
        _record(readers, name := f"env:{variable}", _text_digest(name, value))
        if value is None:
            raise KeyError(variable)
        return value
