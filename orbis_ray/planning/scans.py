"""Getting inputs into a table of embeddings or fingerprints, scanning only those that it lacks."""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from orbis_ray.data.inputs import Inputs
from orbis_ray.data.packed.texts import Texts
from orbis_ray.embedding.scan import LARGEST_SEGMENT, EmbeddingTable, ScanStage
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.store.digest_cache import look_up
from orbis_ray.store.entries import DamagedEntry, Ref

_SEGMENT_SECONDS = (1.0, 60.0)
"""Short segments keep every worker busy to the end, and long ones keep their number down."""
_SEGMENTS_WANTED = 64


class _Segment(NamedTuple):
    ref: Ref
    digests: np.ndarray
    scanning: Promise[None] | None


class Scans:
    """Plans the scans that fill one table."""

    def __init__(self, builder: Builder, table: EmbeddingTable) -> None:
        self.table = table
        self._builder = builder
        self._segments: list[_Segment] = []
        folder = f"{table.kind}/{table.key}"
        self.stored = [Ref(table.kind, f"{table.key}/{name}") for name in sorted(builder.listing(folder))]
        """The table's segments as the sweep began."""
        builder.named.update(self.stored)
        self._unread = list(self.stored)
        for need in table.encoder.needs if table.encoder else ():
            builder.name(need)

    def cover(self, inputs: Inputs, resources: ResourceSettings, is_open: bool = False) -> Promise[list[Ref]]:
        """Segments that between them hold all of `inputs`."""
        key = ("cover", self.table.key, inputs.digest)
        return self._builder.tasks.once(key, lambda: self._cover(inputs, resources, is_open))

    def adopt(self, keys: list[str], images: int) -> None:
        """Take note of the segments that an `IntakeStage` has just stored, and of how many images they hold."""
        refs = [Ref(self.table.kind, key) for key in keys if key.startswith(self.table.key)]
        self._builder.named.update(refs)
        self._unread += refs
        self._builder.tally.embedded += images if self.table.encoder else 0

    def segment_rows(self, inputs: Inputs) -> list[np.ndarray]:
        """The rows of each segment, if all these inputs were to be scanned."""
        if not len(inputs):
            return []
        seconds = self.table.seconds(inputs)
        batch = self.table.encoder.batch_size if self.table.encoder else 1
        size = np.clip(seconds / _SEGMENTS_WANTED, *_SEGMENT_SECONDS) / seconds * len(inputs)
        size = math.ceil(min(size, LARGEST_SEGMENT) / batch) * batch
        return np.split(np.arange(len(inputs)), range(size, len(inputs), size))

    async def _cover(self, inputs: Inputs, resources: ResourceSettings, is_open: bool) -> list[Ref]:
        digests, first_rows = np.unique(inputs.digests, return_index=True)
        lacking = np.ones(len(digests), bool)
        useful = []
        for segment in self._known():
            rows = look_up(segment.digests, digests)[1]
            if lacking[rows].any():
                lacking[rows] = False
                useful.append(segment)
        for stage in self._scans(inputs.take(np.sort(first_rows[lacking]))):
            useful.append(_Segment(stage.ref, stage.scanned.digests, self._builder.build(stage, resources)))
            self._known().append(useful[-1])
        await all_of(segment.scanning for segment in useful if segment.scanning)
        self._builder.tally.embedded += int(lacking.sum()) if is_open and self.table.encoder else 0
        return [segment.ref for segment in useful]

    def _known(self) -> list[_Segment]:
        for ref in self._unread:
            with contextlib.suppress(DamagedEntry):  # its images then count as lacking
                self._segments.append(_Segment(ref, self._builder.store[ref].array("digests"), None))
        self._unread = []
        return self._segments

    def _scans(self, inputs: Inputs) -> list[ScanStage]:
        if isinstance(inputs, Texts):  # a segment of like lengths fills its batches
            inputs = inputs.take(np.argsort([sum(map(len, row)) for row in inputs.rows()], kind="stable"))
        return [ScanStage(self.table, inputs.take(rows)) for rows in self.segment_rows(inputs)]


class Tables:
    """The `Scans` of each table that a sweep uses."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._by_key: dict[str, Scans] = {}

    def __getitem__(self, table: EmbeddingTable) -> Scans:
        if table.key not in self._by_key:
            self._by_key[table.key] = Scans(self._builder, table)
        return self._by_key[table.key]
