"""One pass over some inputs, which stores a segment: the fingerprints of images and, given an encoder, embeddings."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from orbis_ray.data.images.collection import Images, MadeImages
from orbis_ray.data.images.decode import FULL_DETAIL, Geometry, UnreadableImage, levels
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.packed.texts import Texts
from orbis_ray.embedding.encoder import Encoder
from orbis_ray.embedding.fingerprints import DETAIL, SIDE, Fingerprints, thumbnail, thumbnails
from orbis_ray.graph.code import code_digest
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.lazy import torch
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.hashing import value_digest

NAME_IN_KEYS = "openset.scan"

LARGEST_SEGMENT = 8192
_BATCH_SIZE = 256


@dataclass(frozen=True)
class EmbeddingTable:
    """All the segments of one encoder, or of none. It only grows, and inputs are looked up in it by digest."""

    encoder: Encoder | None
    detail: int = FULL_DETAIL
    """The side that a JPEG is decoded down to."""

    @property
    def kind(self) -> str:
        """The table's folder in the store."""
        return "embeddings" if self.encoder else "fingerprints"

    @property
    def code_roots(self) -> tuple[str, ...]:
        """The modules that its segments depend on."""
        return (__name__, type(self.encoder.backbone).__module__) if self.encoder else (__name__,)

    @cached_property
    def key(self) -> str:
        """A digest that is equal for tables that give an input the same values."""
        encoder = self.encoder.describe() if self.encoder else None
        return value_digest([encoder, self.detail, code_digest(self.code_roots)])

    def seconds(self, inputs: Inputs) -> float:
        """A rough cost of scanning them on one core."""
        decoding = inputs.decode_seconds() if isinstance(inputs, Images) else 0
        return decoding + 1e-5 * len(inputs) + (self.encoder.seconds(inputs) if self.encoder else 0)


def labelled_fingerprints() -> EmbeddingTable:
    """The table for labelled images, which every sweep fills, and so from a quick, coarse decoding.

    Open images are decoded in full, so that their fingerprints are the same whether or not they are also embedded.
    """
    return EmbeddingTable(None, DETAIL)


class _Decoded(NamedTuple):
    """What a scan keeps of one image."""

    thumbnail: Image.Image
    size: tuple[int, int]
    levels: tuple[float, float, float]
    square: Image.Image | None
    """The encoder's input."""


class ScanStage(Stage):
    """The stage that adds one segment to a table.

    A segment has `digests` and, from an encoder, `vectors`. For images it also has the fields of `Fingerprints`, their
    `levels`, and in its meta the rows that are `unreadable`, with the reasons.
    """

    is_shard = True

    def __init__(self, table: EmbeddingTable, scanned: Inputs) -> None:
        self.table = table
        self.scanned = scanned
        self.label = f"{len(scanned):,} {scanned.kind}s"
        self.device = table.encoder.hardware.device if table.encoder else None
        self.needs = table.encoder.needs if table.encoder else ()
        self.seconds = table.seconds(scanned)
        self.ref = Ref(table.kind, f"{table.key}/{scanned.digest}")

    def inputs(self) -> dict[str, Any]:
        return {"table": self.table.key, "images": self.scanned.digest}

    def code_roots(self) -> tuple[str, ...]:
        return self.table.code_roots

    def run(self, store: Store, progress: Progress) -> Output:
        encoder, scanned = self.table.encoder, self.scanned
        unreadable: list[tuple[int, str]] = []
        if isinstance(scanned, Texts) and encoder:
            arrays = {"vectors": encoder.embed_texts(store, scanned)}
        elif isinstance(scanned, MadeImages) and not encoder and len(set(size := scanned.open(0).size)) == 1:
            arrays = _of_arrays(scanned.pixels(Geometry(size[0])))
        else:
            assert isinstance(scanned, Images)
            arrays = self._of_images(scanned, unreadable, store, progress)
        return Output({"unreadable": unreadable}, {"digests": scanned.digests, **arrays})

    def _of_images(
        self, images: Images, unreadable: list[tuple[int, str]], store: Store, progress: Progress
    ) -> dict[str, np.ndarray]:
        encoder, count = self.table.encoder, len(images)
        side = encoder.geometry.size if encoder and encoder.geometry else 0
        batch_size = encoder.batch_size if encoder else _BATCH_SIZE
        prints, found_levels, vectors = Fingerprints.blank(count), np.full((count, 3), np.nan, np.float32), []
        # On a GPU, the worker's CPUs decode ahead. Elsewhere the network needs them.
        threads = torch.get_num_threads() if self.device == "cuda" else 1
        decoded = images.each(lambda row: self._decoded(images, row), threads)
        for start in range(0, count, batch_size):
            rows = slice(start, min(start + batch_size, count))
            # Pasting a batch into one tall picture takes a third as long as making an array of each image.
            small = Image.new("RGB", (SIDE, SIDE * (rows.stop - start)))
            squares, sizes = Image.new("RGB", (side, side * batch_size)), [(1, 1)] * (rows.stop - start)
            for place, image in enumerate(itertools.islice(decoded, batch_size)):
                if isinstance(image, str):
                    unreadable.append((start + place, image))
                    continue
                sizes[place], found_levels[start + place] = image.size, image.levels
                small.paste(image.thumbnail, (0, SIDE * place))
                if image.square:
                    squares.paste(image.square, (0, side * place))
            prints.put(rows, Fingerprints.of_thumbnails(small, sizes))
            if encoder:
                pixels = np.array(squares).reshape(batch_size, side, side, 3)
                vectors.append(encoder.embed_pixels(store, pixels.transpose(0, 3, 1, 2)))
            progress(self, start / count)
        embedded = {"vectors": np.concatenate(vectors)[:count]} if encoder else {}
        return {**prints._asdict(), "levels": found_levels, **embedded}

    def _decoded(self, images: Images, row: int) -> _Decoded | str:
        """Or why the image cannot be read."""
        geometry = self.table.encoder.geometry if self.table.encoder else None
        try:
            image = images.open(row, detail=self.table.detail)
            detailed = images.open(row, geometry.size) if geometry and geometry.size > FULL_DETAIL else image
        except UnreadableImage as error:
            return str(error)
        return _Decoded(thumbnail(image), image.size, levels(image), geometry.fitted(detailed) if geometry else None)


def _of_arrays(pixels: np.ndarray) -> dict[str, np.ndarray]:
    """What `_of_images` would give for uint8 [N, 3, side, side], without Python's cost for each image."""
    count, prints = len(pixels), Fingerprints.blank(len(pixels))
    for rows in (slice(start, start + _BATCH_SIZE) for start in range(0, count, _BATCH_SIZE)):
        prints.put(rows, Fingerprints.of_thumbnails(thumbnails(pixels[rows]), [pixels.shape[2:]] * len(pixels[rows])))
    return {**prints._asdict(), "levels": np.full((count, 3), np.nan, np.float32)}
