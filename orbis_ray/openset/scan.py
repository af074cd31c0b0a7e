"""One decoding pass over some images, which stores a segment: their fingerprints and, given an encoder, embeddings."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from orbis_ray.data.decode import FULL_DETAIL, UnreadableImage
from orbis_ray.data.images import Images
from orbis_ray.graph.code import code_digest
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.lazy import torch
from orbis_ray.openset.encoder import Encoder
from orbis_ray.openset.fingerprints import SIDE, fingerprints, grey_square
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.hashing import value_digest


@dataclass(frozen=True)
class EmbeddingTable:
    """All the segments of one encoder, or of none. It only grows, and images are looked up in it by digest."""

    encoder: Encoder | None

    @property
    def kind(self) -> str:
        return "embeddings" if self.encoder else "fingerprints"

    @property
    def code_roots(self) -> tuple[str, ...]:
        return (__name__, type(self.encoder.backbone).__module__) if self.encoder else (__name__,)

    @cached_property
    def key(self) -> str:
        return value_digest([self.encoder.describe() if self.encoder else None, code_digest(self.code_roots)])

    def seconds(self, images: Images) -> float:
        return images.decode_seconds() + len(images) * (3e-5 + (self.encoder.seconds if self.encoder else 0))


class ScanStage(Stage):
    is_shard = True

    def __init__(self, table: EmbeddingTable, images: Images) -> None:
        self.table = table
        self.images = images
        self.label = f"{len(images):,} images"
        self.device = table.encoder.hardware.device if table.encoder else None
        self.seconds = table.seconds(images)
        self.ref = Ref(table.kind, f"{table.key}/{images.digest}")

    def inputs(self) -> dict[str, Any]:
        return {"table": self.table.key, "images": self.images.digest}

    def code_roots(self) -> tuple[str, ...]:
        return self.table.code_roots

    def run(self, store: Store, progress: Progress) -> Output:
        encoder, count = self.table.encoder, len(self.images)
        size, batch_size = (encoder.geometry.size, encoder.batch_size) if encoder else (0, 256)
        greys = np.zeros((count, SIDE, SIDE), np.uint8)
        vectors, unreadable = [], []
        # On a GPU, the worker's CPUs decode ahead. Elsewhere the network needs them.
        decoded = self.images.each(self._decoded, torch.get_num_threads() if self.device == "cuda" else 1)
        for start in range(0, count, batch_size):
            pixels = np.zeros((batch_size, 3, size, size), np.uint8)
            for row, image in enumerate(itertools.islice(decoded, batch_size), start):
                if isinstance(image, str):
                    unreadable.append((row, image))
                else:
                    greys[row], pixels[row - start] = image
            if encoder:
                vectors.append(encoder.embed(store, pixels))
            progress(self, start / count)
        embedded = {"vectors": np.concatenate(vectors)[:count]} if encoder else {}
        return Output({"unreadable": unreadable}, {"digests": self.images.digests, **fingerprints(greys), **embedded})

    def _decoded(self, row: int) -> tuple[np.ndarray, np.ndarray | int] | str:
        """The grey square and the encoder's input, or why the image cannot be read."""
        try:
            grey = grey_square(image := self.images.open(row))
            if not self.table.encoder:
                return grey, 0
            geometry = self.table.encoder.geometry
            return grey, geometry.apply(image if geometry.size <= FULL_DETAIL else self.images.open(row, geometry.size))
        except UnreadableImage as error:
            return str(error)
