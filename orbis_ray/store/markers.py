"""Looking up many entries in a bucket, where each look-up by itself takes several requests, one after another.

A folder's look-ups go one by one until they have cost as much as listing the folder, and then as much as fetching all
its markers side by side. So a few never pay for a large store, and thousands do not wait in line. Markers stay in the
node's cache, and the next sweep needs only the listing.
"""

import contextlib
import threading
from collections import Counter, defaultdict

from orbis_ray.store import files, node_cache
from orbis_ray.store.buckets import REQUESTS_AT_ONCE
from orbis_ray.store.files import FileStat
from orbis_ray.store.hashing import content_digest

MARKER = "commit.json"
_LOOK_UPS_BEFORE_LISTING = 4


class Markers:
    """A cache of a bucket's commit markers. One that it lacks is asked for, so a later commit is found too."""

    def __init__(self) -> None:
        self._listed: dict[str, FileStat] = {}
        self._unread: dict[str, set[str]] = defaultdict(set)
        """The listed markers of each folder that are not in `_contents`."""
        self._contents: dict[str, bytes] = {}
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def stat(self, location: str) -> FileStat | None:
        return self._listed.get(location) or files.stat(location)

    def read(self, marker: str) -> bytes:
        with self._lock:
            if marker not in self._contents:
                folder = files.parent(files.parent(marker))
                self._fetch(marker)
                self._unread[folder].discard(marker)
                self._asked[folder] += 1
                if self._asked[folder] == _LOOK_UPS_BEFORE_LISTING:
                    self._list(folder)
                if self._asked[folder] * REQUESTS_AT_ONCE >= len(self._unread[folder]):
                    list(files.threaded_map(self._fetch_if_there, self._unread.pop(folder)))
            return self._contents[marker]

    def forget(self, marker: str) -> None:
        with self._lock:
            self._contents.pop(marker, None)
            self._listed.pop(marker, None)

    def _list(self, folder: str) -> None:
        found = {file.location: file for file in files.walk(folder)}
        self._listed |= found
        for marker in (location for location in found if location.endswith(f"/{MARKER}")):
            if marker in self._contents:
                node_cache.offer(self._copy(marker), self._contents[marker])
            elif files.stat(self._copy(marker)):
                self._contents[marker] = files.read(self._copy(marker))
            else:
                self._unread[folder].add(marker)

    def _copy(self, marker: str) -> str:
        return node_cache.path_of(content_digest(repr(self._listed[marker]).encode()))

    def _fetch(self, marker: str) -> None:
        self._contents[marker] = files.read(marker)
        if marker in self._listed:
            node_cache.offer(self._copy(marker), self._contents[marker])

    def _fetch_if_there(self, marker: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._fetch(marker)
