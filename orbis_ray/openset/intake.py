"""The first reading of open images, which takes each one's digest and scans it from the same bytes."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from orbis_ray.data.images.collection import EncodedImages
from orbis_ray.data.images.shards import Member, index_of, members
from orbis_ray.embedding.scan import LARGEST_SEGMENT, EmbeddingTable, ScanStage
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store.digest_cache import UNREACHABLE, look_up, read_files
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.files import FileStat
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest, value_digest

NAME_IN_KEYS = "openset.intake"

_INDEX_FORMAT = 1
_BYTES_AT_ONCE = 64 << 20
_SAMPLE = 8


class _InMemory(EncodedImages):
    def __init__(self, contents: Sequence[bytes], digests: np.ndarray) -> None:
        self._contents, self.digests = contents, digests
        self.sizes = np.array([len(content) for content in contents], np.int64)

    def content(self, row: int) -> bytes:
        return self._contents[row]


class IntakeStage(Stage):
    """The stage that reads one shard, or some loose files, that the store has not seen.

    Its output is their `index`, which no encoder affects. On the way it adds the images that `table` lacks to that
    table, and its meta lists those `segments` and counts the images `scanned`.
    """

    kind = "indexes"
    is_shard = True

    def __init__(self, table: EmbeddingTable, stored: Sequence[Ref], read: str | list[str], stamp: str) -> None:
        """An intake of `read`, a shard or loose files.

        `stamp` changes when they do, and `stored` are the table's segments.
        """
        self.table, self.stored, self.read = table, tuple(stored), read
        self.label = read if isinstance(read, str) else f"{len(read):,} open files"
        self.device = table.encoder.hardware.device if table.encoder else None
        self.needs = table.encoder.needs if table.encoder else ()
        self.ref = Ref(self.kind, value_digest([stamp, _INDEX_FORMAT]))

    def inputs(self) -> dict[str, Any]:
        return {"files": self.ref.key}

    def code_roots(self) -> tuple[str, ...]:
        return (__name__, *self.table.code_roots)

    def run(self, store: Store, progress: Progress) -> Output:
        known, rows, segments, scanned = _digests_in(store.out, self.stored), [], [], 0
        for batch in self._batches():
            digests = [content_digest(member.content) if member else UNREACHABLE for member in batch]
            found = zip(digests, (member or Member(b"") for member in batch), strict=True)
            rows += [(digest, len(member.content), member.start, member.name) for digest, member in found]
            distinct, first = np.unique(np.array(digests, DIGEST_DTYPE), return_index=True)
            is_new = ~look_up(distinct, known)[0] & (distinct != np.array(UNREACHABLE, DIGEST_DTYPE))
            if is_new.any():
                contents = [member.content for row in first[is_new] if (member := batch[row])]
                scan = ScanStage(self.table, _InMemory(contents, distinct[is_new]))
                store.put(scan.ref, scan.key_inputs, scan.run(store, lambda stage, share: None))
                segments.append(scan.ref.key)
                scanned += len(contents)
        return Output({"segments": segments, "scanned": scanned}, {"index": index_of(rows)})

    def _batches(self) -> Iterator[list[Member | None]]:
        """The images to take in, a batch at a time. None stands for a file that cannot be opened."""
        if isinstance(self.read, str):
            found: Iterator[Member | None] = members(self.read)
        else:
            found = (None if content is None else Member(content) for content in read_files(self.read))
        batch, size = [], 0
        for member in found:
            batch.append(member)
            size += len(member.content) if member else 0
            if size >= _BYTES_AT_ONCE or len(batch) == LARGEST_SEGMENT:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


def seconds_per_byte(table: EmbeddingTable, shards: Sequence[FileStat]) -> float:
    """The rough cost of taking in these shards, judged by their first few images."""
    sample = list(itertools.islice((member for shard in shards for member in members(shard.location)), _SAMPLE))
    contents = [member.content for member in sample]
    seconds = table.seconds(_InMemory(contents, np.zeros(len(contents), DIGEST_DTYPE)))
    return seconds / max(1, sum(map(len, contents)), *(member.start + len(member.content) for member in sample))


@lru_cache(maxsize=1)
def _digests_in(out: str, segments: tuple[Ref, ...]) -> np.ndarray:
    """The sorted digests that these segments hold. A worker loads them once for all its stages."""
    entries = filter(None, map(Store(out).get, segments))
    return np.sort(np.concatenate([np.zeros(0, DIGEST_DTYPE), *(entry.array("digests") for entry in entries)]))
