"""Planning the open-set stages: encoder, screening, embedding, scores and the pool that a trial draws on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from orbis_ray.data.decode import Geometry
from orbis_ray.data.images import Images, JoinedImages
from orbis_ray.data.open_set import read_open_set
from orbis_ray.data.pack import LARGEST_PACKED_OPEN_SET, PixelSource
from orbis_ray.errors import InputError, StageError
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import Promise
from orbis_ray.models.weights import PretrainedWeights, WeightsFromFile, WeightsStage
from orbis_ray.openset.encoder import Encoder
from orbis_ray.openset.gallery import GalleryStage
from orbis_ray.openset.scan import EmbeddingTable
from orbis_ray.openset.scores import ScoreStage
from orbis_ray.openset.screen import LeftOutStage, ScreenStage
from orbis_ray.openset.segments import by_digest, distinct
from orbis_ray.openset.selection import relevant_rows
from orbis_ray.openset.simclr import SimclrStage
from orbis_ray.planning.labelled import LabelledData, LoadedDatasets
from orbis_ray.planning.scans import Scans
from orbis_ray.spec.setup import Setup, needs_scores
from orbis_ray.store.entries import Entry
from orbis_ray.store.plans import PoolSummary
from orbis_ray.streams import stream_rng
from orbis_ray.training.inputs import Pool

_MOST_COPIES_NAMED = 10


@dataclass(frozen=True)
class Screened:
    usable: Images
    """Sorted by digest."""
    left_out: LeftOutStage


@dataclass(frozen=True)
class Selection:
    images: Images
    nearest: np.ndarray | None
    """The nearest class of each image, and its score, if the open set was scored."""
    scores: np.ndarray | None
    summary: PoolSummary


class Pools:
    def __init__(self, builder: Builder, datasets: LoadedDatasets) -> None:
        self._builder, self._datasets = builder, datasets
        self._once = builder.tasks.once
        self._open_sets: dict[Any, Images] = {}
        self._coverages: dict[str, Scans] = {}

    def open_set(self, setup: Setup) -> Images:
        """Sorted by digest."""
        assert setup.open
        key = setup.open if setup.open.root else setup.data
        if key not in self._open_sets:
            own = self._datasets[setup.data].dataset.open_set
            self._open_sets[key] = by_digest(
                read_open_set(setup.open, self._datasets.finder) if setup.open.root else own()
            )
        return self._open_sets[key]

    def embedded(self) -> int:
        """The open images that this sweep has embedded."""
        scans = (scan for each in self._coverages.values() if each.table.encoder for scan in each.open_scans)
        return sum(len(scan.images) for scan in scans if self._builder.has_made(scan.ref))

    def weights(self, setup: Setup) -> Promise[WeightsStage]:
        """The stage that gives the encoder's weights. It is built only when something missing needs it."""
        opened = self.open_set(setup).digest if setup.open else None
        return self._once(("encoder", setup.encoder, opened), lambda: self._weights(setup))

    def selection(self, setup: Setup, seed: int) -> Promise[Selection]:
        return self._once(("selection", *self.identity(setup, seed)), lambda: self._selection(setup, seed))

    def pool(self, setup: Setup, seed: int) -> Promise[tuple[Pool, PoolSummary]]:
        with_classes = any(part.kind.uses_pool_classes for part in setup.spec.parts)

        async def pool() -> tuple[Pool, PoolSummary]:
            selection = await self.selection(setup, seed)
            source = PixelSource(selection.images, setup.data.settings.geometry, LARGEST_PACKED_OPEN_SET)
            return Pool(source, selection.nearest if with_classes else None), selection.summary

        return self._once(("pool", *self.identity(setup, seed), with_classes), pool)

    def check_extra(self, setup: Setup) -> Promise[None]:
        """Extra training images come from the open world too, so none may copy a held-out image."""
        data = self._datasets[setup.data]

        async def check() -> None:
            assert data.manifest.extra
            stage = ScreenStage(by_digest(data.manifest.extra), data.held_out)
            stage.label = f"{len(stage.open_images):,} extra images"
            if copies := stage.left_out(await self._screen(stage, self._fingerprints(), setup, False)).leaked:
                listed = "; ".join(f"{copy} of {original}" for copy, original in copies[:_MOST_COPIES_NAMED])
                raise StageError(
                    f"data.extra holds copies of validation or test images, {len(copies):,} in all: {listed}. "
                    "Remove them."
                )

        return self._once(("extra", data), check)

    def identity(self, setup: Setup, seed: int) -> tuple[Any, ...]:
        """Equal for trials that are sure to get one selection."""
        assert setup.pool
        pool = "all" if setup.pool.pool == "all" else id(setup.pool)
        drawn_by = seed if setup.pool.pool == "random" else None
        return setup.data, id(setup.open), setup.encoder, pool, drawn_by, self._is_scored(setup)

    def _is_scored(self, setup: Setup) -> bool:
        assert setup.pool
        return needs_scores(setup.pool, [part.kind for part in setup.spec.parts])

    async def _weights(self, setup: Setup) -> WeightsStage:
        encoder = setup.encoder
        assert encoder
        size = encoder.settings.side
        if encoder.settings.is_file:
            try:
                digest = self._datasets.finder.file_digest(encoder.settings.name)
            except InputError as error:
                raise InputError(f"encoder.name: {error}") from None
            return WeightsFromFile(encoder.backbone, size, encoder.settings.name, digest)
        if not encoder.simclr:
            return PretrainedWeights(encoder.backbone, size)
        unseen = [self._datasets[choice].held_out for choice in encoder.unseen]
        stage = ScreenStage(self.open_set(setup), distinct(JoinedImages(unseen)) if unseen else None)
        usable = (await self._screened(stage, self._fingerprints(), setup)).usable
        if len(usable) < 2:
            raise StageError("SimCLR needs at least two usable open images")
        images = PixelSource(usable, Geometry(size), LARGEST_PACKED_OPEN_SET)
        return SimclrStage(encoder.backbone, images, encoder.simclr, encoder.hardware)

    def _fingerprints(self) -> Scans:
        return self._coverage(EmbeddingTable(None), None)

    def _coverage(self, table: EmbeddingTable, weights: WeightsStage | None) -> Scans:
        if table.key not in self._coverages:
            self._coverages[table.key] = Scans(self._builder, table, [weights] if weights else [])
        return self._coverages[table.key]

    async def _screen(self, stage: ScreenStage, coverage: Scans, setup: Setup, is_open: bool) -> Entry:
        """`coverage` may be any table, since embedding an image takes its fingerprint too."""

        async def prepare() -> None:
            screened = coverage.cover(stage.open_images, setup.resources, is_open)
            if stage.held_out:
                stage.held_out_segments = await self._fingerprints().cover(stage.held_out, setup.resources)
            stage.open_segments = await screened

        await self._builder.build(stage, setup.resources, prepare)
        return self._builder.store[stage.ref]

    def _screened(self, stage: ScreenStage, coverage: Scans, setup: Setup) -> Promise[Screened]:
        async def screened() -> Screened:
            entry = await self._screen(stage, coverage, setup, is_open=True)
            usable, left_out = stage.open_images.take(entry.array("usable")), stage.left_out(entry)
            if not len(usable):
                raise StageError(
                    f"none of the {len(stage.open_images):,} open images can be used: {len(left_out.skipped):,} "
                    f"are unreadable, and {len(left_out.leaked):,} duplicate validation or test images"
                )
            return Screened(usable, left_out)

        return self._once(("screened", stage.ref), screened)

    async def _scored(self, setup: Setup, by_class: bool) -> tuple[Screened, Entry]:
        assert setup.encoder
        data, weights = self._datasets[setup.data], await self.weights(setup)
        embeddings = self._coverage(EmbeddingTable(Encoder(weights, setup.encoder.hardware)), weights)
        screen = ScreenStage(self.open_set(setup), data.held_out)
        screening = self._screened(screen, self._fingerprints() if setup.encoder.simclr else embeddings, setup)
        if not self._builder.is_stored(screen):  # so that the training images join the open set's pass
            embeddings.cover(data.train, setup.resources)
        screened = await screening
        stage = ScoreStage(embeddings.table, screened.usable, data.train, data.memberships, by_class)

        async def prepare() -> None:
            opened = embeddings.cover(screened.usable, setup.resources, is_open=True)
            stage.train_segments = await embeddings.cover(data.train, setup.resources)
            stage.open_segments = await opened

        await self._builder.build(stage, setup.resources, prepare)
        self._once(("train duplicates", data), lambda: self._note_train_duplicates(data, embeddings, setup))
        return screened, self._builder.store[stage.ref]

    async def _note_train_duplicates(self, data: LabelledData, embeddings: Scans, setup: Setup) -> None:
        stage = ScreenStage(by_digest(data.train), data.held_out)
        stage.is_for_reports, stage.label = True, f"{len(data.train):,} training images"
        data.copies = stage.left_out(await self._screen(stage, embeddings, setup, is_open=False)).leaked

    async def _selection(self, setup: Setup, seed: int) -> Selection:
        settings = setup.pool
        assert settings
        data, scores = self._datasets[setup.data], None
        if self._is_scored(setup):
            by_class = settings.per_class and settings.pool == "relevant"
            key = ("scored", setup.data, id(setup.open), setup.encoder, by_class)
            screened, scores = await self._once(key, lambda: self._scored(setup, by_class))
        else:
            screen = ScreenStage(self.open_set(setup), data.held_out)
            screened = await self._screened(screen, self._fingerprints(), setup)
        usable = len(screened.usable)
        if settings.pool == "all":
            rows = np.arange(usable)
        elif scores and settings.pool == "relevant":
            rows = relevant_rows(scores, settings)
        else:
            count = (
                len(relevant_rows(scores, settings)) if scores and settings.tau is not None else settings.count(usable)
            )
            rows = np.sort(stream_rng(seed, "pool").permutation(usable)[:count])
        images, left_out = screened.usable.take(rows), screened.left_out
        self._builder.build(left_out, setup.resources)
        summary = PoolSummary(
            selected=len(rows), skipped=len(left_out.skipped), leaked=len(left_out.leaked), screen=left_out.ref.key
        )
        if not scores:
            return Selection(images, None, None, summary)
        best, nearest = scores.array("best")[rows], scores.array("nearest")[rows]
        summary.scores = scores.ref.key
        summary.per_class = np.bincount(nearest, minlength=data.task.classes).tolist()
        if settings.pool == "relevant":
            summary.threshold = float(best.min()) if settings.tau is None else settings.tau
            gallery = GalleryStage(images, best, nearest, data.train, data.memberships)
            self._builder.tasks.start(self._add_gallery(gallery, summary, setup))
        return Selection(images, nearest, best, summary)

    async def _add_gallery(self, gallery: GalleryStage, summary: PoolSummary, setup: Setup) -> None:
        await self._builder.build(gallery, setup.resources)
        summary.gallery = gallery.ref.key
