"""Planning the screen that each labelled data set passes before any of its trials is keyed."""

import numpy as np

from orbis_ray.copies.labelled import CopiesStage, LeftOut, Screening, held_out_from
from orbis_ray.data.images.collection import Images
from orbis_ray.data.manifest import Manifest
from orbis_ray.embedding.scan import labelled_fingerprints
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.planning.scans import Tables

_MOST_SPLITTINGS = 3
"""Moving an image to its copy's split may part it from another copy. What is still apart after this is left out."""


class Screens:
    """Has every labelled image decoded once, to leave out the unreadable ones and the copies of held-out ones."""

    def __init__(self, builder: Builder, tables: Tables) -> None:
        self._builder, self._tables = builder, tables

    def screened(self, data: LabelledData, resources: ResourceSettings) -> Promise[None]:
        """Once this is done, `data` is what its trials train on."""
        return self._builder.tasks.once((Screens, data), lambda: self._screen(data, resources))

    async def _screen(self, data: LabelledData, resources: ResourceSettings) -> None:
        if data.kind == "image":
            findings = Screening()
            for splitting in range(_MOST_SPLITTINGS, 0, -1):
                is_decoded = await self._add_findings(data.read, data.choice.settings.keep_copies, findings, resources)
                if not (is_decoded and splitting > 1 and data.split_again(findings)):
                    break
            data.leave_out(findings if is_decoded else None)
        if listing := data.listing:
            self._builder.build(listing, resources)

    async def left_out(self, manifest: Manifest, keep_copies: bool, resources: ResourceSettings) -> LeftOut:
        """What the screen leaves out of data whose splits are settled."""
        findings = Screening.of_empty_files(manifest)
        if manifest.splits["train"].inputs.kind == "image":
            await self._add_findings(manifest, keep_copies, findings, resources)
        return LeftOut(manifest, findings, keep_copies)

    async def _add_findings(
        self, manifest: Manifest, keep_copies: bool, findings: Screening, resources: ResourceSettings
    ) -> bool:
        """False in a dry run that would have to decode images. It plans on as if they held no near copies."""
        splits = {name: split.inputs for name, split in manifest.splits.items()}
        fingerprints = self._tables[labelled_fingerprints()]

        def build(name: str) -> tuple[CopiesStage, Promise[None]]:
            others = [] if keep_copies else held_out_from(manifest, name)
            compared: list[Images] = [manifest.splits[each].as_images() for each in (name, *others)]
            held_out = np.concatenate([splits[name].digests[:0], *(each.digests for each in compared[1:])])
            stage = CopiesStage(splits[name].digests, held_out)

            async def prepare() -> None:
                covers = await all_of(fingerprints.cover(each, resources) for each in compared)
                stage.segments = list(dict.fromkeys(ref for cover in covers for ref in cover))

            return stage, self._builder.build(stage, resources, prepare)

        building = [build(name) for name in splits]
        if not self._builder.writes and not all(self._builder.is_stored(stage) for stage, _ in building):
            return False
        for stage, built in building:
            await built
            findings.add(self._builder.store[stage.ref])
        return True
