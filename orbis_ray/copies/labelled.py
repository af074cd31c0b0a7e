"""The screen of a labelled data set: the stage that compares two of its splits, and what is then left out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from orbis_ray.copies.index import HeldOut
from orbis_ray.data.images.collection import WHY_UNREACHABLE
from orbis_ray.data.images.decode import what_it_is
from orbis_ray.data.manifest import Manifest
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.data.splits import components
from orbis_ray.embedding.scan import labelled_fingerprints
from orbis_ray.embedding.segments import find, fingerprints_of
from orbis_ray.errors import InputError
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store.digest_cache import UNREACHABLE, look_up
from orbis_ray.store.entries import Entry, Output, Ref, Store
from orbis_ray.store.hashing import DIGEST_DTYPE, array_digest, content_digest

NAME_IN_KEYS = "openset.copies"

_MOST_NAMED = 100
_BRIGHTNESS_OFF = 0.12


class CopiesStage(Stage):
    """The stage that finds which of some labelled images are unreadable, and which are near copies of held-out ones.

    It knows images by their digests alone, and sees no label.
    """

    kind = "screens"
    segments: Sequence[Ref] = ()
    """The segments that hold the fingerprints of both sets of images."""

    def __init__(self, digests: np.ndarray, held_out: np.ndarray) -> None:
        self.digests, self.held_out = digests, held_out
        self.label = f"{len(digests):,} labelled images"
        self.seconds = 5e-5 * (len(digests) + len(held_out))

    def inputs(self) -> dict[str, Any]:
        digests = {"images": array_digest(self.digests), "held_out": array_digest(self.held_out)}
        return {**digests, "fingerprints": labelled_fingerprints().key}

    def run(self, store: Store, progress: Progress) -> Output:
        digests, held_out = np.unique(self.digests), np.unique(self.held_out)
        index = HeldOut(fingerprints_of(store, self.segments, held_out), strict=True) if len(held_out) else None
        pairs = [np.zeros((3, 0), np.int64)]
        reasons: dict[int, str] = {}
        levels = np.full((len(digests), 3), np.nan, np.float32)
        for found in find(store, self.segments, digests):
            reasons |= found.unreadable()
            levels[found.rows] = found.array("levels")
            if index:
                copies = index.copies(found.fingerprints())
                pairs.append(np.stack([found.rows[copies.rows], copies.originals, copies.mirrored]))
        rows, originals, mirrored = np.unique(np.hstack(pairs), axis=1)
        deep, unreadable = ~np.isnan(levels[:, 0]), sorted(reasons)
        arrays = {"copies": digests[rows], "originals": held_out[originals], "mirrored": mirrored.astype(bool)}
        arrays |= {"unreadable": digests[unreadable], "deep": digests[deep], "levels": levels[deep]}
        return Output({"reasons": [reasons[row] for row in unreadable]}, {**arrays})


@dataclass
class Screening:
    """What decoding a data set's images has shown, by digest. Before that, nothing."""

    unreadable: dict[bytes, str] = field(default_factory=dict)
    near_copies: list[tuple[bytes, bytes, bool]] = field(default_factory=list)
    """A copy, its original, and whether it is mirrored."""
    levels: dict[bytes, np.ndarray] = field(default_factory=dict)
    """The `decode.levels` of the images with more than 8 bits a channel."""

    @classmethod
    def of_empty_files(cls, manifest: Manifest) -> "Screening":
        """Digests alone reveal an empty file or a broken link, so even a dry run knows of these."""
        reasons = {UNREACHABLE: WHY_UNREACHABLE, content_digest(b""): what_it_is(b"")}
        is_of_images = manifest.splits["train"].inputs.kind == "image"
        # NumPy gives a digest back without its trailing zeros.
        return cls({digest.rstrip(b"\0"): reason for digest, reason in reasons.items() if is_of_images})

    def add(self, entry: Entry) -> None:
        """Take in the output of a `CopiesStage`."""
        self.unreadable |= zip(entry.array("unreadable").tolist(), entry.meta["reasons"], strict=True)
        self.near_copies += zip(*(entry.array(n).tolist() for n in ("copies", "originals", "mirrored")), strict=True)
        self.levels |= zip(entry.array("deep").tolist(), entry.array("levels"), strict=True)

    def copies(self) -> list[tuple[bytes, bytes, bool]]:
        """The near copies, but for deep images that differ in brightness: each was fingerprinted in its own range."""

        def is_as_bright(copy: bytes, original: bytes) -> bool:
            if copy not in self.levels or original not in self.levels:
                return True
            return bool(np.isclose(self.levels[copy][1], self.levels[original][1], rtol=_BRIGHTNESS_OFF))

        return [pair for pair in self.near_copies if is_as_bright(*pair[:2])]

    def groups(self, manifest: Manifest) -> np.ndarray | None:
        """A number for each of the manifest's `unsplit` rows, equal for near copies. None if no split parts any."""
        assert manifest.unsplit
        if not self.near_copies or not LeftOut(manifest, self, keep_copies=False).copies:
            return None
        digests, rows = np.unique(manifest.unsplit.digests, return_inverse=True)
        place = {digest: at for at, digest in enumerate(digests.tolist())}
        pairs = [(place[a], place[b]) for a, b, _ in self.copies() if a in place and b in place]
        if not pairs:
            return None
        return components(len(digests), *np.transpose(pairs))[rows]


class Place(NamedTuple):
    """Where an input stands in a data set."""

    split: str
    row: int


def held_out_from(manifest: Manifest, split: str) -> list[str]:
    """The splits that this one must hold no copy of, test first."""
    if split in manifest.test_splits:
        return []
    if split == "train" and "val" in manifest.splits:
        return [*manifest.test_splits, "val"]
    return manifest.test_splits


class LeftOut:
    """The inputs of a data set that are unreadable, or that copy a held-out one."""

    def __init__(self, manifest: Manifest, findings: Screening, keep_copies: bool) -> None:
        self._manifest = manifest
        self.unreadable = {
            place: findings.unreadable[digest]
            for digest, places in self._places(list(findings.unreadable)).items()
            for place in places
        }
        """The unreadable inputs, each with the reason."""
        train = manifest.splits["train"].inputs
        is_compared = not keep_copies and not (isinstance(train, Vectors) and train.copies is None)
        copies = self._near_copies(findings) | self._exact_copies() if is_compared else {}
        self.copies = {copy: original for copy, original in sorted(copies.items()) if copy not in self.unreadable}
        """The copies, each with its original."""

    def __bool__(self) -> bool:
        return bool(self.copies or self.unreadable)

    def name(self, place: Place) -> str:
        """Where a person finds the input at this place."""
        return self._manifest.splits[place.split].inputs.name(place.row)

    def refuse_unreadable(self) -> None:
        """Name all the unreadable images at once, so that one round of mending is enough."""
        if not self.unreadable:
            return
        lines = sorted(f"\n  {self.name(place)}: {reason}" for place, reason in self.unreadable.items())
        more = f"\n  and {len(lines) - _MOST_NAMED:,} more" if len(lines) > _MOST_NAMED else ""
        raise InputError(
            f"cannot read {len(lines):,} of the labelled images:{''.join(lines[:_MOST_NAMED])}{more}\n"
            "Replace or remove them, or set data.unreadable: skip to leave them out and have them listed."
        )

    def remainder(self) -> Manifest:
        """The data set without these inputs. It is refused if that would empty a split, or a class in one."""
        splits = dict(self._manifest.splits)
        for name in sorted({place.split for place in (*self.copies, *self.unreadable)}):
            kept = np.ones(len(splits[name]), bool)
            kept[[place.row for place in (*self.copies, *self.unreadable) if place.split == name]] = False
            self._refuse_emptying(name, kept)
            splits[name] = splits[name].take(np.flatnonzero(kept))
        return replace(self._manifest, splits=splits) if self else self._manifest

    def _refuse_emptying(self, name: str, kept: np.ndarray) -> None:
        split = self._manifest.splits[name]
        label, lost, which = split.labels.label, ~kept, ""
        if kept.any():
            if label.ndim > 1 or not len(emptied := np.setdiff1d(label, label[kept])):
                return
            lost, which = label == emptied[0], f" of the class '{self._manifest.classes[emptied[0]]}'"
        places = [Place(name, row) for row in np.flatnonzero(lost).tolist()]
        purpose = {"train": "training", "val": "validation"}.get(name, name)
        them = f"all {len(places):,} {purpose} {split.inputs.kind}s"
        if not (copies := [place for place in places if place in self.copies]):
            raise InputError(f"{them}{which} are unreadable, such as {self.name(places[0])}.")
        raise InputError(
            f"{them}{which} are {'unreadable or ' if len(copies) < len(places) else ''}copies of "
            f"{'test' if name == 'val' else 'validation or test'} {split.inputs.kind}s, such as {self.name(copies[0])} "
            f"of {self.name(self.copies[copies[0]])}. Copies are left out, so none would remain. Give each split "
            f"{split.inputs.kind}s of its own, or set data.keep_copies: true if these are meant to look the same."
        )

    def _places(self, digests: list[bytes]) -> dict[bytes, list[Place]]:
        places: dict[bytes, list[Place]] = defaultdict(list)
        if not digests:
            return places
        wanted = np.unique(np.array(digests, DIGEST_DTYPE))
        for name, split in self._manifest.splits.items():
            for row in np.flatnonzero(look_up(split.inputs.digests, wanted)[0]).tolist():
                places[bytes(split.inputs.digests[row])].append(Place(name, row))
        return places

    def _exact_copies(self) -> dict[Place, Place]:
        splits = self._manifest.splits
        copies: dict[Place, Place] = {}
        for held_out in reversed(held_out_from(self._manifest, "train")):
            order = np.argsort(digests := splits[held_out].inputs.copy_digests, kind="stable")
            for name in (name for name in splits if held_out in held_out_from(self._manifest, name)):
                found, originals = look_up(splits[name].inputs.copy_digests, digests[order])
                pairs = zip(np.flatnonzero(found).tolist(), order[originals].tolist(), strict=True)
                copies |= {Place(name, row): Place(held_out, original) for row, original in pairs}
        return copies

    def _near_copies(self, findings: Screening) -> dict[Place, Place]:
        """A mirror image with another label is another thing, as a left arrow is to a right one."""
        splits, places = self._manifest.splits, self._places([d for pair in findings.near_copies for d in pair[:2]])
        return {
            copy: original
            for copy_digest, original_digest, mirrored in findings.copies()
            for copy in places[copy_digest]
            for original in places[original_digest]
            if original.split in held_out_from(self._manifest, copy.split)
            and (not mirrored or np.array_equal(*(splits[s].labels.label[row] for s, row in (copy, original))))
        }
