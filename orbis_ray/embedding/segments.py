"""Reading what a table's segments hold about some inputs, one segment at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar, cast

import numpy as np

from orbis_ray.data.images.collection import unreadable
from orbis_ray.data.inputs import Inputs
from orbis_ray.embedding.fingerprints import Fingerprints
from orbis_ray.store.digest_cache import look_up
from orbis_ray.store.entries import Entry, Ref, Store

T = TypeVar("T", bound=Inputs)


class Found(NamedTuple):
    """Some of the wanted inputs, all in one segment."""

    segment: Entry
    segment_rows: np.ndarray
    rows: np.ndarray
    """The positions of these inputs among the wanted digests."""

    def array(self, name: str) -> np.ndarray:
        """The rows of these inputs in one of the segment's arrays."""
        return self.segment.array(name)[self.segment_rows]

    def fingerprints(self) -> Fingerprints:
        """The fingerprints of these inputs, which must be images."""
        return Fingerprints(*map(self.array, Fingerprints._fields))

    def unreadable(self) -> dict[int, str]:
        """The reason, by position among the wanted digests."""
        reasons = dict(self.segment.meta["unreadable"])
        places = np.flatnonzero(np.isin(self.segment_rows, list(reasons)))
        return {int(self.rows[place]): reasons[self.segment_rows[place]] for place in places}

    def require_readable(self, inputs: Inputs) -> None:
        """Refuse an unreadable image among these inputs. `inputs` are all that were wanted."""
        if reasons := self.unreadable():
            row, reason = next(iter(reasons.items()))
            raise unreadable(inputs.name(row), reason)


def find(store: Store, segments: Sequence[Ref], sorted_digests: np.ndarray) -> Iterator[Found]:
    """Where each wanted digest is stored. It is found once, at its first position, even if two sweeps stored it."""
    seen = np.zeros(len(sorted_digests), bool)
    for ref in segments:
        segment = store[ref]
        wanted, rows = look_up(segment.array("digests"), sorted_digests)
        new = ~seen[rows]
        seen[rows] = True
        if new.any():
            yield Found(segment, np.flatnonzero(wanted)[new], rows[new])


def fingerprints_of(store: Store, segments: Sequence[Ref], sorted_digests: np.ndarray) -> Fingerprints:
    """The fingerprints of all the wanted images at once. An unreadable image has a flat one's."""
    prints = Fingerprints.blank(len(sorted_digests))
    for found in find(store, segments, sorted_digests):
        prints.put(found.rows, found.fingerprints())
    return prints


def by_digest(inputs: T) -> T:
    """The inputs sorted by digest, an order that does not depend on where the files lie or what they are called."""
    return cast(T, inputs.take(np.argsort(inputs.digests, kind="stable")))


def distinct(inputs: T) -> T:
    """The inputs without repeats, in the order of `by_digest`."""
    return cast(T, inputs.take(np.unique(inputs.digests, return_index=True)[1]))
