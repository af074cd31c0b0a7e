"""Deciding which open images may be used: readable ones that copy no validation or test image."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from orbis_ray.copies.index import Copies, HeldOut
from orbis_ray.data.images.collection import Images
from orbis_ray.embedding.scan import EmbeddingTable
from orbis_ray.embedding.segments import Found, find, fingerprints_of
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store import files
from orbis_ray.store.digest_cache import look_up
from orbis_ray.store.entries import Entry, Output, Ref, Store
from orbis_ray.store.hashing import value_digest

NAME_IN_KEYS = "openset.screen"

_MOST_THREADS = 8


class ScreenStage(Stage):
    """The stage that screens an open set.

    It stores rows: the `usable`, the `skipped` with their `reasons`, and the `leaked` with their `originals`.
    """

    kind = "screens"
    open_segments: Sequence[Ref] = ()
    held_out_segments: Sequence[Ref] = ()

    def __init__(self, open_images: Images, held_out: Images) -> None:
        """A screen of open images against held-out ones. Both are sorted by digest, and `held_out` has no repeats."""
        self.open_images = open_images
        self.held_out = held_out
        self.label = f"{len(open_images):,} open images"

    def inputs(self) -> dict[str, Any]:
        images = {"open": self.open_images.digest, "held_out": self.held_out.digest}
        return {**images, "fingerprints": EmbeddingTable(None).key}

    def run(self, store: Store, progress: Progress) -> Output:
        digests = self.open_images.digests
        held_out = HeldOut(fingerprints_of(store, self.held_out_segments, self.held_out.digests), strict=False)
        original = np.full(len(digests), -1)
        reasons: dict[int, str] = {}

        def search(found: Found) -> tuple[Found, Copies]:
            return found, held_out.copies(found.fingerprints())

        # The tree's queries and the products release the GIL, and every trial on this open set waits for them.
        threads = min(_MOST_THREADS, os.cpu_count() or 1)
        for found, copies in files.threaded_map(search, find(store, self.open_segments, digests), threads):
            reasons |= found.unreadable()
            original[found.rows[copies.rows]] = copies.originals
        same_bytes, places = look_up(digests, self.held_out.digests)
        original[same_bytes] = places
        # A file that stands twice in the open set is used once, but is listed each time if it is left out.
        first = np.searchsorted(digests, digests)
        original, skipped = original[first], np.isin(first, list(reasons))
        usable = np.flatnonzero((first == np.arange(len(first))) & ~skipped & (original < 0))
        leaked = np.flatnonzero((original >= 0) & ~skipped)
        rows = {"usable": usable, "skipped": np.flatnonzero(skipped), "leaked": leaked, "originals": original[leaked]}
        return Output({"reasons": [reasons[row] for row in first[skipped].tolist()]}, {**rows})

    def left_out(self, entry: Entry) -> "LeftOutStage":
        """The stage that lists what this screen's output leaves out, under the paths that the images have now."""
        name, held_out = self.open_images.name, self.held_out
        skipped = zip(map(name, entry.array("skipped").tolist()), entry.meta["reasons"], strict=True)
        pairs = zip(entry.array("leaked").tolist(), entry.array("originals").tolist(), strict=True)
        leaked = [(name(row), held_out.name(original)) for row, original in pairs]
        return LeftOutStage(sorted(skipped), sorted(leaked))


class LeftOutStage(Stage):
    """The stage that lists by path what a screen left out. A screen is keyed by content, and outlives a move."""

    kind = "screens"
    is_for_reports = True
    label = "the list of images left out"

    def __init__(self, skipped: list[tuple[str, str]], leaked: list[tuple[str, str]]) -> None:
        self.skipped, self.leaked = skipped, leaked

    def inputs(self) -> dict[str, Any]:
        return {"paths": value_digest([self.skipped, self.leaked])}

    def run(self, store: Store, progress: Progress) -> Output:
        return Output({"skipped": self.skipped, "leaked": self.leaked})
