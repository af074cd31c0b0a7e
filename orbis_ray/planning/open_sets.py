"""Planning the reading of open sets. The driver only lists their files; workers read the new ones, each once."""

from dataclasses import replace

import numpy as np

from orbis_ray.data.images.collection import ImageFiles, Images
from orbis_ray.data.images.open_set import OpenFiles
from orbis_ray.embedding.segments import by_digest
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.openset.intake import IntakeStage, seconds_per_byte
from orbis_ray.planning.labelled import LoadedDatasets
from orbis_ray.planning.scans import Scans
from orbis_ray.spec.setup import Setup
from orbis_ray.store.hashing import array_digest, value_digest


class OpenSets:
    """The open sets of a sweep, each listed once and read once."""

    def __init__(self, builder: Builder, datasets: LoadedDatasets) -> None:
        self._builder, self._datasets = builder, datasets
        self._listed: dict[str, OpenFiles] = {}

    def check(self, setup: Setup) -> None:
        """List the cell's open set now, so that a wrong `open.root` is refused before any work."""
        if setup.open and (root := setup.open.root) and root not in self._listed:
            self._listed[root] = OpenFiles.find(root, "open.root")

    def images(self, setup: Setup, table: Scans) -> Promise[Images]:
        """Sorted by digest. Files that are read now go into `table` on the way, so name the one that is needed next."""
        assert setup.open
        return self._builder.tasks.once((OpenSets, setup.open.root or setup.data), lambda: self._images(setup, table))

    async def _images(self, setup: Setup, table: Scans) -> Images:
        assert setup.open
        if not (root := setup.open.root):
            return by_digest(self._datasets[setup.data].dataset.open_set())
        self.check(setup)
        cache = self._datasets.finder.cache
        stamps, digests, new = cache.recall(root, self._listed[root].loose)
        loose = self._listed[root].loose_images(digests)
        found = self._listed[root] = replace(self._listed[root], loose=[])  # a million of these are large
        batches = [new[rows] for rows in table.segment_rows(loose.take(new))]
        of_loose = [self._of_files(loose.take(rows), stamps[rows], table, setup.resources) for rows in batches]
        of_shards = self._of_shards(found, table, setup.resources)
        for rows, index in zip(batches, of_loose, strict=True):
            digests[rows] = (await index)["digest"]
        if batches:
            cache.remember(root, stamps, digests)
        return by_digest(found.joined(loose, await all_of(of_shards)))

    def _of_files(
        self, batch: ImageFiles, stamps: np.ndarray, table: Scans, resources: ResourceSettings
    ) -> Promise[np.ndarray]:
        stage = IntakeStage(table.table, table.stored, batch.locations.tolist(), array_digest(stamps))
        stage.seconds = table.table.seconds(batch)
        return self._builder.tasks.start(self._index(stage, table, resources))

    def _of_shards(self, found: OpenFiles, table: Scans, resources: ResourceSettings) -> list[Promise[np.ndarray]]:
        stages = {s: IntakeStage(table.table, table.stored, s.location, value_digest(s)) for s in found.shards}
        if unread := [shard for shard, stage in stages.items() if not self._builder.is_stored(stage)]:
            rate = seconds_per_byte(table.table, unread)
            for shard in unread:
                stages[shard].seconds = rate * shard.size
        return [self._builder.tasks.start(self._index(stages[shard], table, resources)) for shard in found.shards]

    async def _index(self, stage: IntakeStage, table: Scans, resources: ResourceSettings) -> np.ndarray:
        await self._builder.build(stage, resources)
        entry = self._builder.store[stage.ref]
        if not self._builder.is_stored(stage):
            table.adopt(entry.meta["segments"], entry.meta["scanned"])
        return entry.array("index")
