"""Planning the open-set stages: encoder, screening, embedding, scores and the pool that a trial draws on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from orbis_ray.copies.open_set import LeftOutStage, ScreenStage
from orbis_ray.data.images.collection import Images, JoinedImages
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.packed.pixels import LARGEST_PACKED_OPEN_SET, PixelSource
from orbis_ray.embedding.encoder import Encoder
from orbis_ray.embedding.scan import EmbeddingTable, labelled_fingerprints
from orbis_ray.embedding.segments import distinct
from orbis_ray.errors import InputError, StageError
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.models.weights import PretrainedWeights, WeightsFromFile, WeightsStage
from orbis_ray.openset.gallery import GalleryStage
from orbis_ray.openset.scores import ScoreStage
from orbis_ray.openset.selection import relevant_rows
from orbis_ray.openset.simclr import SimclrStage
from orbis_ray.planning.labelled import LoadedDatasets
from orbis_ray.planning.open_sets import OpenSets
from orbis_ray.planning.scans import Scans, Tables
from orbis_ray.planning.screens import Screens
from orbis_ray.spec.setup import Setup, needs_scores
from orbis_ray.store.entries import Entry
from orbis_ray.store.plans import PoolSummary
from orbis_ray.streams import stream_rng
from orbis_ray.training.inputs import Pool


@dataclass(frozen=True)
class Screened:
    """An open set after its screen."""

    usable: Images
    """Sorted by digest."""
    left_out: LeftOutStage


@dataclass(frozen=True)
class Selection:
    """The open images that make up a pool."""

    images: Images
    nearest: np.ndarray | None
    """The nearest class of each image, and its score, if the open set was scored."""
    scores: np.ndarray | None
    summary: PoolSummary


class Pools:
    """Plans all that lies between an open set and the pool of a trial, each step once for the cells that share it."""

    def __init__(self, builder: Builder, datasets: LoadedDatasets) -> None:
        self._builder, self._datasets = builder, datasets
        self._once = builder.tasks.once
        self.open_sets = OpenSets(builder, datasets)
        self.tables = Tables(builder)
        self.screens = Screens(builder, self.tables)

    def weights(self, setup: Setup, size: int | None = None) -> Promise[WeightsStage]:
        """The stage that gives the encoder's weights. It is built only when something missing needs it.

        Weights that are loaded, and not trained, are fitted to images of `size`: a ViT's positions depend on that.
        """
        assert setup.encoder
        side = size if size and not setup.encoder.simclr else setup.encoder.settings.side
        return self._once(("encoder", setup.encoder, setup.data, setup.open, side), lambda: self._weights(setup, side))

    def selection(self, setup: Setup, seed: int) -> Promise[Selection]:
        """The open images that the cell's settings choose."""
        return self._once(("selection", *self.identity(setup, seed)), lambda: self._selection(setup, seed))

    def pool(self, setup: Setup, seed: int) -> Promise[tuple[Pool, Selection]]:
        """Those images as workers read them."""
        with_classes = any(part.kind.uses_pool_classes for part in setup.spec.parts)

        async def pool() -> tuple[Pool, Selection]:
            selection = await self.selection(setup, seed)
            source = PixelSource(selection.images, self._datasets[setup.data].geometry, LARGEST_PACKED_OPEN_SET)
            return Pool(source, selection.nearest if with_classes else None), selection

        return self._once(("pool", *self.identity(setup, seed), with_classes), pool)

    async def _note_weights(self, setup: Setup, weights: WeightsFromFile) -> None:
        await self._builder.build(weights, setup.resources)
        taken = self._builder.store[weights.ref].meta["taken"]
        self._datasets[setup.data].notes.append(f"The encoder is {taken} of {weights.location}.")

    def identity(self, setup: Setup, seed: int) -> tuple[Any, ...]:
        """Equal for trials that are sure to get one selection."""
        assert setup.pool
        pool = "all" if setup.pool.pool == "all" else id(setup.pool)
        drawn_by = seed if setup.pool.pool == "random" else None
        return setup.data, id(setup.open), setup.encoder, pool, drawn_by, self._is_scored(setup)

    def _is_scored(self, setup: Setup) -> bool:
        assert setup.pool
        return needs_scores(setup.pool, [part.kind for part in setup.spec.parts])

    async def _weights(self, setup: Setup, size: int) -> WeightsStage:
        encoder = setup.encoder
        assert encoder
        if encoder.settings.is_file:
            try:
                digest = self._datasets.finder.file_digest(encoder.settings.name)
            except InputError as error:
                raise InputError(f"encoder.name: {error}") from None
            weights = WeightsFromFile(encoder.backbone, size, encoder.settings.name, digest, encoder.settings.prefix)
            self._builder.tasks.start(self._note_weights(setup, weights))
            return weights
        if not encoder.simclr:
            return PretrainedWeights(encoder.backbone, size)
        # Only the images that remain are in SimCLR's key, so data sets that the open set has no copy of share it.
        datasets = [self._datasets[choice] for choice in dict.fromkeys((*encoder.unseen, setup.data))]
        # A screen may redraw the splits of data that came without them.
        await all_of(self.screens.screened(data, setup.resources) for data in datasets if data.read.unsplit)
        unseen = [data.held_out for data in datasets]
        usable = (await self._screened(setup, distinct(JoinedImages(unseen)), self.tables[EmbeddingTable(None)])).usable
        if len(usable) < 2:
            raise StageError("SimCLR needs at least two usable open images")
        images = PixelSource(usable, Geometry(size), LARGEST_PACKED_OPEN_SET)
        return SimclrStage(encoder.backbone, images, encoder.simclr, encoder.hardware)

    async def _screened(self, setup: Setup, held_out: Images, table: Scans) -> Screened:
        """`table` may be any, since embedding an image takes its fingerprint too."""
        stage = ScreenStage(await self.open_sets.images(setup, table), held_out)

        async def prepare() -> None:
            scanned = table.cover(stage.open_images, setup.resources, is_open=True)
            stage.held_out_segments = await self.tables[labelled_fingerprints()].cover(stage.held_out, setup.resources)
            stage.open_segments = await scanned

        async def screened() -> Screened:
            await self._builder.build(stage, setup.resources, prepare)
            entry = self._builder.store[stage.ref]
            usable, left_out = stage.open_images.take(entry.array("usable")), stage.left_out(entry)
            if not len(usable):
                raise StageError(
                    f"none of the {len(stage.open_images):,} open images can be used: {len(left_out.skipped):,} "
                    f"are unreadable, and {len(left_out.leaked):,} duplicate validation or test images"
                )
            return Screened(usable, left_out)

        return await self._once(("screened", stage.ref), screened)

    async def _scored(self, setup: Setup, by_class: bool) -> tuple[Screened, Entry]:
        assert setup.encoder
        data, weights = self._datasets[setup.data], await self.weights(setup)
        geometry = Geometry(weights.size, black=data.geometry.black, white=data.geometry.white)
        embeddings = self.tables[EmbeddingTable(Encoder(weights, setup.encoder.hardware, geometry))]
        if not embeddings.stored:  # so that the training images join the open set's pass
            embeddings.cover(data.train, setup.resources)
        table = self.tables[EmbeddingTable(None)] if setup.encoder.simclr else embeddings
        screened = await self._screened(setup, data.held_out, table)
        stage = ScoreStage(embeddings.table, screened.usable, data.train, data.memberships, by_class)

        async def prepare() -> None:
            opened = embeddings.cover(screened.usable, setup.resources, is_open=True)
            stage.train_segments = await embeddings.cover(data.train, setup.resources)
            stage.open_segments = await opened

        await self._builder.build(stage, setup.resources, prepare)
        return screened, self._builder.store[stage.ref]

    async def _selection(self, setup: Setup, seed: int) -> Selection:
        settings = setup.pool
        assert settings
        data, scores = self._datasets[setup.data], None
        await self.screens.screened(data, setup.resources)
        if self._is_scored(setup):
            by_class = settings.per_class and settings.pool == "relevant"
            key = ("scored", setup.data, id(setup.open), setup.encoder, by_class)
            screened, scores = await self._once(key, lambda: self._scored(setup, by_class))
        else:
            screened = await self._screened(setup, data.held_out, self.tables[EmbeddingTable(None)])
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
        scored = (scores.array("best")[rows], scores.array("nearest")[rows]) if scores else None
        if scores and scored:
            summary.scores = scores.ref.key
            summary.per_class = np.bincount(scored[1], minlength=data.task.classes).tolist()
            if settings.pool == "relevant":
                summary.threshold = float(scored[0].min()) if settings.tau is None else settings.tau
        gallery = GalleryStage(images, scored, data.manifest.splits["train"].as_images(), data.memberships)
        self._builder.tasks.start(self._add_gallery(gallery, summary, setup))
        return Selection(images, scored[1] if scored else None, scored[0] if scored else None, summary)

    async def _add_gallery(self, gallery: GalleryStage, summary: PoolSummary, setup: Setup) -> None:
        await self._builder.build(gallery, setup.resources)
        summary.gallery = gallery.ref.key
