"""Seeing which files, late modules and environment variables a plug-in's code reads.

Python reports each `open` and each module that it runs to an audit hook. A read belongs to the plug-in files that are
on the call stack. It has a name and a digest, and its value is never recorded. The names are `file:<path>`,
`folder:<path>` for a listing, `exists:<path>` for the question whether something is there, and `env:<variable>`.

What a stage makes itself is no input: a file that it writes, renames or deletes, all that lies in a folder that it
has made, and a file that changed while a program that it started was at work.
"""

import contextlib
import hashlib
import os
import pkgutil
import re
import sys
import tempfile
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import cache, lru_cache, update_wrapper
from pathlib import Path
from types import FrameType, MethodType
from typing import Any, Protocol

from orbis_ray.store import files

Reads = dict[str, str]
"""The digests of some reads, by name."""
MADE = "made by the plug-in"
"""The digest of a read once the plug-in has made that path itself, such as a folder for its logs."""

on_import: dict[str, Reads] = defaultdict(dict)
"""What each plug-in file read while the plug-ins were loaded. This is part of its code's digest."""
later: dict[str, Reads] = defaultdict(dict)
"""What each plug-in file has read in this process while a stage ran, and may have kept in memory since."""
watched: set[str] = set()
"""The files of plug-ins, and of the user's modules that they import."""


class Listener(Protocol):
    """A running stage, which is told what plug-ins read and write."""

    def add(self, readers: set[str], found: Reads) -> None:
        """Take in what these plug-in files have just read."""

    def wrote(self, path: str, is_listed: bool) -> None:
        """A plug-in has made this path. `is_listed` says that it lies in a folder that a plug-in has listed."""

    def outputs(self) -> Container[str]:
        """The paths that any stage is known to have made, in any process."""


_listeners: weakref.WeakSet[Listener] = weakref.WeakSet()
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NOT_THE_USERS = tuple(
    os.path.join(folder, "") for folder in (os.path.dirname(os.__file__), _PACKAGE, "/proc", "/sys", "/dev")
)
_INSTALLED = re.compile(r"/(site|dist)-packages/")
_EVENTS = frozenset(("open", "exec", "os.listdir", "os.scandir", "os.mkdir", "os.rename", "os.remove"))
_LAUNCHES = frozenset(("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"))
_SCRIPTS = (".py", ".sh", ".R", ".r", ".jl")
_CLOCK_TICK_NS = 10_000_000
"""A file's times come from a clock that may lag by this much."""
_PASSING_ON = ("os", "collections", "posixpath", "genericpath", "pathlib", "glob")
"""Modules that ask for a variable or a path only on their caller's behalf."""
_QUESTIONS = ((os.path, ("exists", "isfile", "isdir")), (Path, ("exists", "is_file", "is_dir")))
_made: set[str] = set()
"""The files and folders that the running stages have made."""
_unwatched: list[tuple[Any, str, Any]] = []
"""The owner, name and value of each attribute that `_watch` has replaced."""
_state = threading.local()
_is_loading = False
_launched_ns = 0
"""When a plug-in first started another program in its current turn; 0 if it has not."""
_variables: Mapping[str, str | None] = {}


@contextlib.contextmanager
def loading(sources: Iterable[str], variables: Mapping[str, str | None]) -> Iterator[None]:
    """Watch the import of these files. For `variables`, they see these values in place of this process's own."""
    global _is_loading, _variables
    watched.update(sources)
    _watch()
    _is_loading, _variables = True, variables
    try:
        yield
    finally:
        _is_loading, _variables = False, {}
        _rest()


def listen(listener: Listener) -> None:
    """Tell `listener` of the plug-ins' reads from now on. Without any listener, those of stages are passed over."""
    _watch()
    _listeners.add(listener)


def stop_listening(listener: Listener) -> None:
    _listeners.discard(listener)
    _rest()


def end_turn() -> None:
    """The plug-in's code has returned, so a file that changes from now on is not the work of its child process."""
    global _launched_ns
    _launched_ns = 0


@cache
def _add_hook() -> None:
    sys.addaudithook(_audit)
    tempfile.gettempdir()  # its first call reads variables and files, which are not the plug-in's


def _watch() -> None:
    """Python has no audit event for reading a variable, or for asking whether a path exists, so those are wrapped."""
    _add_hook()
    if _unwatched:
        return
    _unwatched.append((os.environ, "__class__", type(os.environ)))
    os.environ.__class__ = _WatchedEnvironment
    for owner, names in _QUESTIONS:
        for name in names:
            _unwatched.append((owner, name, getattr(owner, name)))
            setattr(owner, name, _WatchedQuestion(getattr(owner, name)))


def _rest() -> None:
    """Undo `_watch`, unless a plug-in is still loading or running."""
    if _is_loading or _listeners:
        return
    for owner, name, original in _unwatched:
        setattr(owner, name, original)
    _unwatched.clear()
    _made.clear()
    end_turn()


def current_digest(name: str, outputs: Container[str] = ()) -> str:
    """What a read of this name would find now. A listing leaves out the paths among `outputs`."""
    kind, _, what = name.partition(":")
    if kind == "env":
        return _text_digest(name, os.environ.get(what))
    if kind == "exists":
        if not os.path.exists(what):
            return "absent"
        return "folder" if os.path.isdir(what) else "file"
    try:
        if kind == "folder":
            shown = [child for child in os.listdir(what) if not child.startswith((".", "__"))]
            return _text_digest(kind, repr(sorted(child for child in shown if f"{what}/{child}" not in outputs)))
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
    """The plug-in files that ask for themselves. What a library looks for, such as a proxy or a cache, is its own."""
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _PASSING_ON:
        frame = frame.f_back
    return _readers(frame) if frame.f_code.co_filename in watched else set()


@contextlib.contextmanager
def _unheard() -> Iterator[None]:
    """Keep this module's own work with files from counting as a plug-in's."""
    _state.is_busy = True
    try:
        yield
    finally:
        _state.is_busy = False


def _record(readers: set[str], name: str, digest: str | None = None) -> None:
    """Note a read of these plug-in files. Its digest is by default that of what is there now."""
    read = {name: digest or current_digest(name)}
    # Output may appear between the driver's import and a worker's, so listings and `exists` are only traced.
    for source in readers:
        (on_import if _is_loading and name.startswith(("file:", "env:")) else later)[source] |= read
    if not _is_loading:
        for listener in list(_listeners):
            listener.add(readers, read)


def _is_on() -> bool:
    return (_is_loading or bool(_listeners)) and not getattr(_state, "is_busy", False)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if (event not in _EVENTS and event not in _LAUNCHES) or not _is_on():
        return
    caller = sys._getframe(1)
    is_import = event != "exec" and "importlib" in caller.f_code.co_filename  # its `exec` follows
    if is_import or not (readers := _readers(caller)):
        return
    with _unheard():
        if event in _LAUNCHES:
            _launch(readers, event, arguments)
        elif event == "exec":
            source = getattr(arguments[0], "co_filename", "<")
            if (path := _users_path(source)) and os.path.isfile(path):
                watched.add(source)
                _read(readers, path)
        elif event == "os.rename":
            for path in filter(None, map(_users_path, arguments[:2])):
                _make(readers, path)
        elif path := _users_path(arguments[0] or "."):
            _touch(readers, event, path, arguments)


def _users_path(target: Any) -> str | None:
    """The absolute path, unless it is an open file's number or belongs to Python, a library or this package."""
    if isinstance(target, int):
        return None
    path = os.path.abspath(os.fsdecode(target))
    # The source of a module that a plug-in imports by name is in the key already, and without its comments.
    return None if path.startswith(_NOT_THE_USERS) or _INSTALLED.search(path) or path in on_import else path


def _touch(readers: set[str], event: str, path: str, arguments: tuple[Any, ...]) -> None:
    """Sort an event on one path into reads and writes. The event comes before the act."""
    if event == "os.mkdir":
        if not os.path.exists(path):
            _make(readers, path)
    elif event == "os.remove":
        if os.path.exists(path):  # `rmtree` gives names from a folder other than the working one
            _make(readers, path)
    elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT):
        if not os.path.isdir(path):  # `tempfile` opens the folder for a file without a name
            _make(readers, path)
    elif event == "open" and not os.path.isdir(path):
        _read(readers, path)
    elif not _is_made(path):
        for child in [each for each in _made if os.path.dirname(each) == path]:
            _tell_of_output(child, is_listed=True)
        outputs = next((listener.outputs() for listener in _listeners), ())
        _record(readers, name := f"folder:{path}", current_digest(name, outputs))


def _read(readers: set[str], path: str) -> None:
    name = f"file:{path}"
    # A file that was an input until now may as well have been edited by the user, so it stays one.
    was_input = any(later[source].get(name, MADE) != MADE for source in readers)
    if _is_made(path):
        _make(readers, path)
    elif was_input or not _is_from_child(path):
        _record(readers, name)
    elif _was_read(readers, f"exists:{path}"):
        _record(readers, f"exists:{path}", MADE)


def _make(readers: set[str], path: str) -> None:
    """Note that the plug-in has made this path, so that its earlier reads of it were of no input."""
    if path in _made:
        return
    _made.add(path)
    for name in (f"file:{path}", f"folder:{path}", f"exists:{path}"):
        if _was_read(readers, name):
            _record(readers, name, MADE)
    _tell_of_output(path, is_listed=_was_read(readers, f"folder:{os.path.dirname(path)}"))


def _was_read(readers: set[str], name: str) -> bool:
    return any(name in later[source] for source in readers)


def _tell_of_output(path: str, is_listed: bool) -> None:
    for listener in list(_listeners):
        listener.wrote(path, is_listed)


def _is_made(path: str) -> bool:
    return path in _made or any(str(folder) in _made for folder in Path(path).parents)


def _is_from_child(path: str) -> bool:
    """Whether the file has changed since the plug-in started another program, in the call that is still running."""
    return bool(_launched_ns and (stat := files.stat(path)) and stat.ctime_ns >= _launched_ns)


def _launch(readers: set[str], event: str, arguments: tuple[Any, ...]) -> None:
    """Note the start of another program. Of all that it reads, only a script among its words can be known."""
    global _launched_ns
    if not _launched_ns:
        _launched_ns = time.time_ns()
        time.sleep(_CLOCK_TICK_NS / 1e9)
    if event == "subprocess.Popen":
        words, folder = [os.fsdecode(word) for word in arguments[1]], os.fsdecode(arguments[2] or "")
        if len(words) > 2 and words[1] == "-c":  # a shell's line
            words += words[2].split()
    else:
        words, folder = os.fsdecode(arguments[0]).split() if event == "os.system" else [], ""
    for word in words:
        if word.endswith(_SCRIPTS) and os.path.isfile(path := os.path.abspath(os.path.join(folder, word))):
            _read(readers, path)


class _WatchedQuestion:
    """A stand-in for `os.path.exists` or the like, so that `if file.exists(): ...` runs again once the file exists."""

    def __init__(self, ask: Callable[..., bool]) -> None:
        self._ask = ask
        update_wrapper(self, ask)

    def __call__(self, path: Any, **options: Any) -> bool:
        answer = self._ask(path, **options)
        if _is_on() and not isinstance(path, int) and (readers := _direct_readers(sys._getframe(1))):
            with _unheard():
                place = os.path.abspath(os.fsdecode(path))
                is_own = _is_made(place) or _is_from_child(place)
                _record(readers, f"exists:{place}", MADE if is_own else None)
        return answer

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        is_method = instance is not None and self._ask.__module__.startswith("pathlib")
        return MethodType(self, instance) if is_method else self

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"{self._ask.__module__}:{self._ask.__qualname__}",)


class _WatchedEnvironment(type(os.environ)):  # type: ignore[misc]
    def __getitem__(self, variable: str) -> str:
        if not _is_on() or not (readers := _direct_readers(sys._getframe(1))):
            return super().__getitem__(variable)
        with _unheard():
            value = _variables[variable] if variable in _variables else self.get(variable)
            _record(readers, name := f"env:{variable}", _text_digest(name, value))
        if value is None:
            raise KeyError(variable)
        return value
