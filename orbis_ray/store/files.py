"""Files at a location, which is an absolute local path or a URI, through pyarrow's file systems."""

import contextlib
import difflib
import os
import re
import tempfile
import urllib.parse
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from stat import S_ISREG
from typing import NamedTuple, TypeVar

import pyarrow as pa
from pyarrow import fs

from orbis_ray.errors import InputError
from orbis_ray.store import buckets

T = TypeVar("T")
R = TypeVar("R")

ABSENT = -1
"""The size of a file that `walk` or `stats` cannot reach, such as a broken link."""

_LOCAL = fs.LocalFileSystem()
_PARTIAL = ".partial-"
_URI = re.compile(
    r"(?P<scheme>[^:]*://)(?P<user>[^/:@]*:[^@]*@|[^/@]*@)?(?P<bucket>[^/?]*)(?P<path>[^?]*)(?P<query>.*)", re.S
)
_AZURE_CONTAINER = re.compile(r"abfss?://[^:@]+@")


class FileStat(NamedTuple):
    """What tells, without reading a file, whether it is still the same."""

    location: str
    size: int
    mtime_ns: int
    ctime_ns: int = 0
    """On a disk, when the file was last written or replaced. Unlike `mtime_ns`, no archive or copy can set it."""
    inode: int = 0


def is_remote(location: str) -> bool:
    return "://" in location


def absolute(location: str, start: str = "") -> str:
    """`location` as seen from the folder `start` (by default the working directory)."""
    location = location.removeprefix("file://")
    if is_remote(location) and (uri := _URI.fullmatch(location)):
        # Azure writes the container where other schemes have the user.
        container = uri["user"] if _AZURE_CONTAINER.fullmatch(f"{uri['scheme']}{uri['user']}") else ""
        bucket = uri["scheme"] + container + uri["bucket"]
        if (uri["user"] and not container) or uri["query"]:
            user = urllib.parse.quote(uri["user"] or "", safe=":@%")  # secret keys often hold a slash
            buckets.remember(bucket, uri["scheme"] + user + uri["bucket"] + uri["query"])
        return bucket + uri["path"].rstrip("/")
    if is_remote(start) and not os.path.isabs(location):
        scheme, _, folder = start.partition("://")
        return f"{scheme}://{os.path.normpath(os.path.join(folder, location))}"
    return os.path.abspath(os.path.join(start, location))


def parent(location: str) -> str:
    return location.rpartition("/")[0] or "/"


@cache
def node_cache() -> str:
    """A folder on this machine's disk that only this user can write to."""
    folder = os.environ.get("ORBIS_CACHE") or os.path.join(tempfile.gettempdir(), f"orbis-cache-{os.getuid()}")
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if os.stat(folder).st_uid != os.getuid():
        raise InputError(f"the cache folder {folder} belongs to another user. Set ORBIS_CACHE to one of your own.")
    return os.path.abspath(folder)


def _split(location: str) -> tuple[fs.FileSystem, str]:
    scheme, remote, path = location.partition("://")
    if not remote:
        return _LOCAL, location
    bucket, _, inside = path.partition("/")
    system, start = buckets.file_system(f"{scheme}://{bucket}")
    return system, start + inside if inside else start.removesuffix("/") or start


def _info(location: str) -> fs.FileInfo:
    system, path = _split(location)
    return system.get_file_info(path)


def is_folder(location: str) -> bool:
    return _info(location).type == fs.FileType.Directory


def stat(location: str) -> FileStat | None:
    """A file's size and times, or None unless `location` is a file."""
    if not (info := _info(location)).is_file:
        return None
    return FileStat(location, info.size, info.mtime_ns) if is_remote(location) else _stat_on_disk(location)


def _listing(folder: str, recursive: bool) -> list[fs.FileInfo]:
    system, path = _split(folder)
    return system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))


def children(folder: str) -> list[str]:
    """The sorted names of the files and folders directly inside `folder`; none if it is missing."""
    return sorted(info.base_name for info in _listing(folder, False) if not info.base_name.startswith(_PARTIAL))


def near_miss(location: str) -> str:
    """A hint for the message about a missing `location`: a name beside it that it may be a slip for, or nothing."""
    with contextlib.suppress(OSError, ValueError):
        if names := difflib.get_close_matches(location.rpartition("/")[2], children(parent(location)), 1, 0.75):
            return f" (did you mean '{names[0]}'?)"
    return ""


def walk(folder: str, skipped: Callable[[str], bool] = lambda name: False) -> list[FileStat]:
    """Every file below `folder`, sorted by location, but for the files and folders whose name is `skipped`."""
    if not is_remote(folder):
        return sorted(_walk_disk(folder, skipped, ())) if is_folder(folder) else []
    found = _listed_files(folder, True)
    return sorted(file for file in found if not any(map(skipped, file.location[len(folder) + 1 :].split("/"))))


def _listed_files(folder: str, recursive: bool) -> list[FileStat]:
    path = _split(folder)[1]
    listed = (info for info in _listing(folder, recursive) if info.is_file)
    return [FileStat(f"{folder}/{i.path.removeprefix(path).lstrip('/')}", i.size, i.mtime_ns) for i in listed]


def _walk_disk(folder: str, skipped: Callable[[str], bool], above: tuple[bytes, ...]) -> Iterator[FileStat]:
    """pyarrow's own walk goes round a loop of links, drops a broken link silently, and cannot leave a folder out."""
    path = folder.encode(errors="surrogateescape")  # names are UTF-8 whatever the locale, as pyarrow takes them
    if (real := os.path.realpath(path)) in above:
        return
    with os.scandir(path) as entries:
        for entry in entries:
            if not skipped(name := entry.name.decode(errors="surrogateescape")):
                if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    yield from _walk_disk(f"{folder}/{name}", skipped, (*above, real))
                else:
                    yield _stat_on_disk(f"{folder}/{name}")


def _stat_on_disk(location: str) -> FileStat:
    try:
        found = os.stat(location.encode(errors="surrogateescape"))
    except (OSError, ValueError):
        return FileStat(location, ABSENT, 0)
    size = found.st_size if S_ISREG(found.st_mode) else ABSENT
    return FileStat(location, size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def stats(locations: Sequence[str]) -> list[FileStat]:
    """The size and times of each file. In a bucket, one listing of a folder takes the place of a request for each."""
    remote = [location for location in locations if is_remote(location)]
    listings = threaded_map(lambda folder: _listed_files(folder, False), set(map(parent, remote)))
    listed = {file.location: file for listing in listings for file in listing}
    return [
        listed.get(location, FileStat(location, ABSENT, 0)) if is_remote(location) else _stat_on_disk(location)
        for location in locations
    ]


def read(location: str, most: int | None = None) -> bytes:
    if not is_remote(location):  # for a small image, pyarrow's file object costs more than the reading
        with open(location.encode(errors="surrogateescape"), "rb") as local:
            return local.read(most)
    with opened(location) as file:
        return file.read(most)


def opened(location: str) -> pa.NativeFile:
    """A file to read parts of, which in a bucket are fetched by range."""
    system, path = _split(location)
    return system.open_input_file(path)


def read_ahead(locations: Iterable[str]) -> None:
    """Have the system fetch these files together. From a cold disk, one after another takes three times as long."""
    if not hasattr(os, "posix_fadvise"):
        return
    for location in locations:
        with contextlib.suppress(OSError, ValueError):  # reading it will tell
            descriptor = os.open(location.encode(errors="surrogateescape"), os.O_RDONLY | os.O_NONBLOCK)
            try:
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)


def threaded_map(act: Callable[[T], R], items: Iterable[T], threads: int = buckets.REQUESTS_AT_ONCE) -> Iterator[R]:
    """`map` on threads, which hide a bucket's latency. It runs only a little ahead, so memory stays small."""
    if threads == 1:
        yield from map(act, items)
        return
    started: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            started.append(pool.submit(act, item))
            if len(started) > 4 * threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def write(location: str, content: bytes | list[memoryview]) -> None:
    """Write a file atomically, by a bucket's upload or a local rename: readers see the old one or the whole new one.

    A list holds the pieces of the content, which are then never joined in memory.
    """
    pieces = content if isinstance(content, list) else [content]
    system, path = _split(location)
    if is_remote(location):
        with system.open_output_stream(path, compression=None) as stream:
            stream.writelines(pieces)
        return
    system.create_dir(parent(path))
    partial = f"{parent(path)}/{_PARTIAL}{uuid.uuid4().hex}"
    try:
        with pa.OSFile(partial, "wb") as stream:
            stream.writelines(pieces)
        system.move(partial, path)
    except BaseException:
        delete(partial)
        raise


def delete(location: str) -> None:
    """Remove a file, or a folder with its contents, unless another process already has."""
    system, path = _split(location)
    with contextlib.suppress(FileNotFoundError):
        if is_folder(location):
            system.delete_dir(path)
        else:
            system.delete_file(path)
