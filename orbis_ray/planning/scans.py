"""Getting inputs into a table of embeddings or fingerprints, scanning only those that it lacks."""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from orbis_ray.data.inputs import Inputs
from orbis_ray.data.texts import Texts
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.openset.scan import EmbeddingTable, ScanStage
from orbis_ray.store.digest_cache import look_up
from orbis_ray.store.entries import DamagedEntry, Ref

_SEGMENT_SECONDS = (1.0, 60.0)
"""Short segments keep every worker busy to the end, and long ones keep their number down."""
_SEGMENTS_WANTED = 64
_LARGEST_SEGMENT = 8192


class _Segment(NamedTuple):
    ref: Ref
    digests: np.ndarray
    scanning: Promise[None] | None


class Scans:
    """Plans the scans that fill one table."""

    def __init__(self, builder: Builder, table: EmbeddingTable) -> None:
        self.table = table
        self.open_scans: list[ScanStage] = []
        """The scans of open images that this sweep asked for."""
        self._builder = builder
        self._segments: list[_Segment] | None = None
        folder = f"{table.kind}/{table.key}"
        self._stored = [Ref(table.kind, f"{table.key}/{name}") for name in sorted(builder.listing(folder))]
        builder.named.update(self._stored)
        for need in table.encoder.needs if table.encoder else ():
            builder.name(need)

    def cover(self, inputs: Inputs, resources: ResourceSettings, is_open: bool = False) -> Promise[list[Ref]]:
        """Segments that between them hold all of `inputs`."""
        key = ("cover", self.table.key, inputs.digest)
        return self._builder.tasks.once(key, lambda: self._cover(inputs, resources, is_open))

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
            self.open_scans += [stage] * is_open
        await all_of(segment.scanning for segment in useful if segment.scanning)
        return [segment.ref for segment in useful]

    def _known(self) -> list[_Segment]:
        if self._segments is None:
            self._segments = []
            for ref in self._stored:
                with contextlib.suppress(DamagedEntry):  # its images then count as lacking
                    self._segments.append(_Segment(ref, self._builder.store[ref].array("digests"), None))
        return self._segments

    def _scans(self, inputs: Inputs) -> list[ScanStage]:
        if not len(inputs):
            return []
        if isinstance(inputs, Texts):  # a segment of like lengths fills its batches
            inputs = inputs.take(np.argsort([sum(map(len, row)) for row in inputs.rows()], kind="stable"))
        seconds = self.table.seconds(inputs)
        batch = self.table.encoder.batch_size if self.table.encoder else 1
        size = np.clip(seconds / _SEGMENTS_WANTED, *_SEGMENT_SECONDS) / seconds * len(inputs)
        size = math.ceil(min(size, _LARGEST_SEGMENT) / batch) * batch
        starts = range(0, len(inputs), size)
        return [ScanStage(self.table, inputs.take(np.arange(at, min(at + size, len(inputs))))) for at in starts]


class Tables:
    """The `Scans` of each table that a sweep uses."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._by_key: dict[str, Scans] = {}

    def __getitem__(self, table: EmbeddingTable) -> Scans:
        if table.key not in self._by_key:
            self._by_key[table.key] = Scans(self._builder, table)
        return self._by_key[table.key]

    def embedded(self) -> int:
        """How many open images this sweep has embedded."""
        scans = (scan for each in self._by_key.values() if each.table.encoder for scan in each.open_scans)
        return sum(len(scan.scanned) for scan in scans if self._builder.has_made(scan.ref))
