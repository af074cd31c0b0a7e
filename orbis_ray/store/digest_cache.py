"""Content digests of input files, read again only when a file has been written, replaced or moved."""

import io
import time
from collections.abc import Iterator, Sequence

import numpy as np

from orbis_ray.errors import InputError
from orbis_ray.store import files
from orbis_ray.store.entries import Store, array_bytes
from orbis_ray.store.files import FileStat
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest, value_digest

UNREACHABLE = content_digest(b"\0a file that is missing or cannot be opened")
"""The digest of a file that cannot be opened, so that it is reported with the other unreadable images."""
_FILES_PER_BATCH = 512
_SECONDS_BETWEEN_SAVES = 60


class DigestCache:
    """The digests that a store remembers, under each file's path, size, times and inode."""

    def __init__(self, store: Store, save: bool) -> None:
        self._folder = f"{store.root}/digests"
        self._save = save

    def digests(self, source: str, stats: Sequence[FileStat]) -> np.ndarray:
        """One digest per file. `source` is the folder or list that the files came from, and names their cache."""
        stamps, digests, new = self.recall(source, stats)
        saved_at = time.monotonic()
        for start in range(0, len(new), _FILES_PER_BATCH):
            batch = new[start : start + _FILES_PER_BATCH]
            contents = read_files([stats[row].location for row in batch])
            digests[batch] = [UNREACHABLE if content is None else content_digest(content) for content in contents]
            # A million files take long enough that an interrupted first reading must not start again.
            if batch[-1] == new[-1] or time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                self.remember(source, stamps, digests)
                saved_at = time.monotonic()
        return digests

    def recall(self, source: str, stats: Sequence[FileStat]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each file's stamp and its remembered digest, and the rows that have none and are now safe to read."""
        stamps = np.fromiter((content_digest(repr(tuple(stat)).encode()) for stat in stats), DIGEST_DTYPE, len(stats))
        known_stamps, known_digests = _load(f"{self._folder}/{value_digest(source)}")
        found, rows = look_up(stamps, known_stamps)
        digests = np.full(len(stats), UNREACHABLE, DIGEST_DTYPE)
        digests[found] = known_digests[rows]
        new = np.array([row for row in np.flatnonzero(~found).tolist() if stats[row].size != files.ABSENT], np.int64)
        if len(new):
            _wait_out_tick(max(stats[row].ctime_ns for row in new.tolist()))
        return stamps, digests, new

    def remember(self, source: str, stamps: np.ndarray, digests: np.ndarray) -> None:
        """Replace what is remembered of `source`, if this cache saves."""
        if self._save:
            read = digests != np.array(UNREACHABLE, DIGEST_DTYPE)
            content = array_bytes(np.stack([stamps[read], digests[read]])[:, np.argsort(stamps[read])])
            files.write(f"{self._folder}/{value_digest(source)}", content_digest(content) + content)


def _wait_out_tick(changed_ns: int) -> None:
    """A file that was written just now could be written again within one tick of its file system's clock."""
    tick = 2.0 if changed_ns % 10**9 == 0 else 0.02
    time.sleep(min(tick, max(0.0, changed_ns / 1e9 + tick - time.time())))


def look_up(wanted: np.ndarray, sorted_known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the `wanted` values that are known, and the position of each of those in `sorted_known`."""
    rows = np.searchsorted(sorted_known, wanted)
    found = rows < len(sorted_known)
    found[found] = sorted_known[rows[found]] == wanted[found]
    return found, rows[found]


def _load(location: str) -> np.ndarray:
    """[2, N] stamps in order and their digests; none if the cache is missing or fails its own check."""
    stored = files.read(location) if files.stat(location) else b""
    check, content = stored[: DIGEST_DTYPE.itemsize], stored[DIGEST_DTYPE.itemsize :]
    return np.load(io.BytesIO(content)) if check == content_digest(content) else np.zeros((2, 0), DIGEST_DTYPE)


def read_files(locations: Sequence[str]) -> Iterator[bytes | None]:
    """Each file's content, or None for one that is missing or cannot be opened."""
    if files.is_remote(locations[0]):
        yield from files.threaded_map(_content, locations)
        return
    for start in range(0, len(locations), _FILES_PER_BATCH):
        files.read_ahead(batch := locations[start : start + _FILES_PER_BATCH])  # threads would contend for Python
        yield from map(_content, batch)


def _content(location: str) -> bytes | None:
    try:
        return files.read(location)
    except (FileNotFoundError, PermissionError):
        return None
    except OSError as error:
        raise InputError(f"cannot read {location}: {error}") from None
