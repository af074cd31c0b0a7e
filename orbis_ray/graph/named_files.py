"""The content of the files and folders that a setting, a command or `depends_on` names, for a key.

Compiled code and other programs open files where no audit hook sees it, so these are hashed before the stage runs.
A setting may also name a place to write to. What a stage has written there is no input.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from orbis_ray.errors import InputError, StageError
from orbis_ray.graph.outputs import Outputs
from orbis_ray.settings import Settings
from orbis_ray.store import files
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.entries import Store
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest, value_digest

Named = dict[str, str | None]
"""The digest of what lies at each absolute location, or None for nothing."""
_DECLARED = "declared:"
"""Comes before a location in `Named` that is an input whatever a stage does to it."""


class Contents:
    """The digests of files and folders, as one planning or one stage of this store first finds them."""

    def __init__(self, store: Store | None = None, save: bool = False) -> None:
        self._store = store
        self._cache = DigestCache(store, save) if store else None
        self._found: dict[tuple[str, bool], str | None] = {}
        self._outputs = Outputs(store) if store else None

    def digest(self, location: str, is_declared: bool = False) -> str | None:
        """The digest of a file or folder, or None if there is no input.

        A declared one counts even if a stage wrote it.
        """
        if (location, is_declared) not in self._found:
            self._found[location, is_declared] = self._digest(location, is_declared)
        return self._found[location, is_declared]

    def _digest(self, location: str, is_declared: bool) -> str | None:
        if not is_declared and (self._is_output(location) or self._is_workplace(location)):
            return None
        if stat := files.stat(location):
            return self._file_digests(location, [stat])[0]
        if not files.is_folder(location):
            return None
        stats = [stat for stat in files.walk(location, _is_clutter) if stat.size != files.ABSENT]
        if self._store:
            stats = [stat for stat in stats if not stat.location.startswith(f"{self._store.out}/")]
        if not is_declared:
            stats = [stat for stat in stats if not self._is_output(stat.location, below=location)]
            if not stats:
                return None
        names = [stat.location.removeprefix(location) for stat in stats]
        return value_digest(dict(zip(names, self._file_digests(location, stats), strict=True)))

    def _file_digests(self, source: str, stats: list[files.FileStat]) -> list[str]:
        if not self._cache:
            return [_streamed_digest(stat.location).hex() for stat in stats]
        stamps, digests, new = self._cache.recall(source := f"named:{source}", stats)
        for row in new.tolist():
            digests[row] = _streamed_digest(stats[row].location)
        if len(new):
            self._cache.remember(source, stamps, digests)
        return [digests[row : row + 1].tobytes().hex() for row in range(len(stats))]  # an item would drop zero bytes

    def _is_workplace(self, location: str) -> bool:
        """Whether this folder is, or holds, the output folder or the temporary one. Its content never stands still."""
        busy = [tempfile.gettempdir(), self._store.out] if self._store else [tempfile.gettempdir()]
        return any(f"{folder}/".startswith(location.rstrip("/") + "/") for folder in busy)

    def _is_output(self, location: str, below: str | None = None) -> bool:
        """Whether a stage has written this path or, within the folder `below`, made a folder that holds it."""
        if not self._outputs:
            return False
        paths = [location]
        while below and len(files.parent(paths[-1])) > len(below):
            paths.append(files.parent(paths[-1]))
        return any(path in self._outputs for path in paths)


_contents = Contents()
_collected: ContextVar[Named | None] = ContextVar("collected", default=None)


def look_afresh(store: Store, save: bool) -> None:
    """Begin a planning. Each file is hashed once for all of its keys."""
    global _contents
    _contents = Contents(store, save)


@contextlib.contextmanager
def collected() -> Iterator[Named]:
    """Gathers what `digests_if_files` finds inside the block, so that a stage can check it again when it runs."""
    found: Named = {}
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def digests_if_files(words: Iterable[str], start: str = "") -> dict[str, str]:
    """The content digest of each word that names a file or a folder, as seen from the folder `start`.

    Other words are passed over. No digest depends on where the file lies.
    """
    digests = {}
    for word in words:
        is_separator = not any(map(str.isalnum, word))  # such as "/" or "."
        if is_separator or (files.is_remote(word) and not word.startswith(("s3://", "file://"))):
            continue
        try:
            location = files.absolute(os.path.expanduser(word), start)
            digest = _contents.digest(location)
        except (OSError, ValueError):  # it is too long or too odd for a path
            continue
        if (found := _collected.get()) is not None:
            found[location] = digest
        if digest:
            digests[word] = digest
    return digests


def digests_of_files(paths: Iterable[str | os.PathLike[str]], start: str = "", what: str = "depends_on") -> list[str]:
    """The content digest of each of these files or folders, in order. `what` is the list's name, for the error."""
    digests = []
    for path in paths:
        location = files.absolute(os.path.expanduser(path), start)
        if not (digest := _contents.digest(location, is_declared=True)):
            raise InputError(f"{what}: there is no file or folder {location}{files.near_miss(location)}")
        if (found := _collected.get()) is not None:
            found[_DECLARED + location] = digest
        digests.append(digest)
    return digests


def described_with_files(kind: type, settings: Settings) -> dict[str, Any]:
    """A class's settings as JSON values for a key, with the content of the files that they and `depends_on` name."""
    values = settings.describe()
    if kind.__module__.startswith("orbis_ray."):
        return values
    home = _folder_of(kind)
    described = {name: _with_contents(value, home) for name, value in values.items()}
    if declared := declared_files(kind):
        digests = digests_of_files(declared, what=f"{kind.__name__}.depends_on")
        named = zip(map(os.path.basename, declared), digests, strict=True)
        described["declared files"] = [{"file": name, "content": digest} for name, digest in named]
    return described


def declared_files(kind: type) -> list[str]:
    """The locations in a class's `depends_on`. Each starts from the file that lists it, or else the working folder."""
    owner = next((base for base in kind.__mro__ if "depends_on" in vars(base)), None)
    listed = vars(owner)["depends_on"] if owner else ()
    if isinstance(listed, str | os.PathLike):
        listed = [listed]
    if not isinstance(listed, list | tuple) or not all(isinstance(each, str | os.PathLike) for each in listed):
        raise InputError(f"{kind.__name__}.depends_on must be a list of paths")
    locations = []
    for path in map(os.path.expanduser, listed):
        beside, here = files.absolute(path, _folder_of(owner or kind)), files.absolute(path)
        locations.append(here if os.path.exists(here) and not os.path.exists(beside) else beside)
    return locations


def undeclared(named: Named) -> list[str]:
    """The paths among `named` that may turn out to be outputs."""
    return [name for name in named if not name.startswith(_DECLARED)]


def changed_since(named: Named, store: Store) -> list[str]:
    """The inputs among `named` whose content is no longer what a key holds. A machine without them is not asked."""
    now, changed = Contents(store), []
    for name, digest in named.items():
        location = name.removeprefix(_DECLARED)
        if digest and now.digest(location, is_declared=name != location) not in (None, digest):
            changed.append(location)
    return changed


def check_content(named: Named, location: str, content: bytes) -> None:
    """Refuse the content of a file that was read after the planning, if a key holds another."""
    digest = named.get(location) or named.get(_DECLARED + location)
    if digest and digest != content_digest(content).hex():
        raise StageError(f"{location} has changed since the sweep was planned. Run the command again.")


def _with_contents(value: Any, home: str) -> Any:
    if isinstance(value, dict):
        return {name: _with_contents(item, home) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_contents(item, home) for item in value]
    if not isinstance(value, str) or not (digest := digests_if_files([value]).get(value)):
        return value
    # The name stays, since two equal files may have different neighbours. Only the project's own place is dropped.
    return {"file": value.removeprefix(f"{home}/"), "content": digest}


def _folder_of(kind: type) -> str:
    return os.path.dirname(os.path.abspath(getattr(sys.modules.get(kind.__module__), "__file__", None) or "here"))


def _is_clutter(name: str) -> bool:
    return name in ("__pycache__", ".git", ".DS_Store", ".ipynb_checkpoints")


def _streamed_digest(location: str) -> bytes:
    """`content_digest` of a file that may be larger than memory."""
    digest = hashlib.sha256()
    with files.opened(location) as file:
        while chunk := file.read(1 << 22):
            digest.update(chunk)
    return digest.digest()[: DIGEST_DTYPE.itemsize]
