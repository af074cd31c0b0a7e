"""Copies of a bucket's files on this machine's disk, under their content digests, shared by all its workers."""

import contextlib
import shutil

from orbis_ray.store import files
from orbis_ray.store.hashing import content_digest

_SHARE_LEFT_FOR_RAY = 0.05
"""Ray refuses work on a disk that is 95% full."""
_BYTES_LEFT_FOR_RESULTS = 10 * 10**9


def path_of(digest: bytes) -> str:
    return f"{files.node_cache()}/{digest[:1].hex()}/{digest.hex()}"


def read(digest: bytes) -> bytes | None:
    """The content with this digest, or None unless this node has a whole copy."""
    with contextlib.suppress(OSError):
        if content_digest(content := files.read(path_of(digest))) == digest:
            return content
    return None


def offer(path: str, content: bytes) -> None:
    """Keep a copy if there is room to spare. Nothing is evicted: a pass over more than fits would then never hit."""
    with contextlib.suppress(OSError):
        disk = shutil.disk_usage(files.node_cache())
        reserve = _SHARE_LEFT_FOR_RAY * disk.total + min(_BYTES_LEFT_FOR_RESULTS, disk.total / 10)
        if disk.free - len(content) > reserve:
            files.write(path, content)
