"""Finding copies of held-out images: re-encoded, resized, mirrored or cropped ones. See docs/datasets.md.

A k-d tree of low frequencies proposes a few pairs for each image. A pair is a copy if, on 16 × 16 grey thumbnails,
1 − correlation ≤ min(0.05, 0.1·r), where r is that same distance from the held-out image to its third-nearest held-out
neighbour. Without r, most handwritten digits would be copies of one another.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from orbis_ray.copies import windows
from orbis_ray.copies.windows import CORE, WHOLE, read, unit_vectors, within
from orbis_ray.embedding.fingerprints import COLOUR_SIDE, Fingerprints

_COMPARED_SIDE = 16
_FARTHEST = 0.05
_SHARE_OF_NEIGHBOUR = 0.1
_NEIGHBOUR = 3
_SAME_PICTURE = 0.002
"""Held-out images this close, such as one digit in ten colours, are versions of a picture and not its neighbours."""
_MOST_VERSIONS = 8
"""The most look-alikes of one colour that count as copies. More show that looking alike is normal in the data set."""
_LEAST_CONTRAST = 4
"""Between the lightest and darkest part of an image that is not flat, in levels of 255."""
_SMALLEST_CROPPED = 32
_MOST_PLAIN = 0.6
"""A crop of a shape on a plain ground cannot be told from a larger shape."""
_MIRRORED_SHAPE = 3
"""How much nearer a mirrored shape on a plain ground must be. One stroke is easily another's mirror image."""
_LARGEST_BLEMISH = 0.6
"""The largest local difference of a copy, in the picture's standard deviations. Another object differs by more."""
_LEVELS_OFF = 2
_SHARE_OFF = 0.12
"""Colours may differ on average by that many levels, plus this share of the picture's contrast."""
_LARGEST_TINT = 20
_TINT_SIDE = 5
_ROUNDING = 1e-5

_SKETCH_SIDE = 8
_INDEXED_FREQUENCIES = 4
_CANDIDATES = 4
_RADIUS = 0.35
_PLAIN_RADIUS = 0.12
_SLACK = 2.0
_LEAST_SKETCH_CORRELATION = 0.8
_LEVELS_PER_RADIUS = 60
_AT_ONCE = 2048
_SAMPLE = 1024


class Copies(NamedTuple):
    """Pairs of an image and a held-out image that it copies, as positions."""

    rows: np.ndarray
    originals: np.ndarray
    mirrored: np.ndarray


class _Windows(NamedTuple):
    """Windows of some pictures, each with the picture's row."""

    rows: np.ndarray
    windows: np.ndarray


class HeldOut:
    """An index of held-out images.

    With `strict`, as for labelled data, a copy must also have the same colours and differ nowhere by much.
    """

    def __init__(self, prints: Fingerprints, strict: bool) -> None:
        from scipy.spatial import KDTree

        self._prints, self._strict = prints, strict
        self._units = np.concatenate([_compared(prints.greys[rows], WHOLE) for rows in _blocks(len(prints.greys))])
        self._neighbours = {sampled: np.full(len(self._units), np.nan) for sampled in (True, False)}
        shown, self._plain = _has_contrast(prints.greys), _is_plain(prints.greys)
        self._croppable = shown & ~self._plain & (prints.sizes.min(1) >= _SMALLEST_CROPPED)
        self._croppable &= self._plain.mean() < 0.5  # or the boldest of some digits would pass for photographs
        cropped = np.flatnonzero(self._croppable)
        oblong = cropped[_is_oblong(prints.sizes[cropped])]
        squares = windows.centre_squares(prints.sizes[oblong])
        frames = [
            (np.flatnonzero(shown & ~self._croppable), WHOLE),
            *((cropped, frame[None]) for frame in (*windows.EVEN_BORDERS, *windows.UNEVEN_BORDERS)),
            *((oblong, within(squares, frame[None])) for frame in windows.EVEN_BORDERS),
        ]
        self._indexed, points = self._points(prints, frames)
        self._tree = KDTree(points, leafsize=32, balanced_tree=False)

    def copies(self, prints: Fingerprints) -> Copies:
        """The copies of indexed images among the images with these fingerprints."""
        found = [np.zeros((3, 0), np.int64)]
        if self._tree.n:
            for block in _blocks(len(prints.greys)):
                found.append(self._copies(prints.take(block)))
                found[-1][0] += block.start
        rows, originals, mirrored = np.unique(np.hstack(found), axis=1)
        return Copies(rows, originals, mirrored.astype(bool))

    def _points(self, prints: Fingerprints, frames: list[tuple[np.ndarray, np.ndarray]]) -> tuple[_Windows, np.ndarray]:
        """The core of each frame, and its point in the tree. A picture and its mirror image have the same point."""
        rows = np.concatenate([rows for rows, _ in frames])
        cores = [np.broadcast_to(within(frame, CORE), (len(rows), 4)) for rows, frame in frames]
        to_point, is_odd = _cosine_basis(_INDEXED_FREQUENCIES)
        points = [np.zeros((0, to_point.shape[1]), np.float32)]
        for (some, frame), core in zip(frames, cores, strict=True):
            for block in _blocks(len(some)):
                sketches = read(prints.greys[some[block]], core[:1] if len(frame) == 1 else core[block], _SKETCH_SIDE)
                points.append(sketches.reshape(len(sketches), -1) @ to_point)
        point = np.concatenate(points)
        point /= np.maximum(np.linalg.norm(point, axis=1, keepdims=True), 1e-6)
        point = np.where(is_odd, np.abs(point), point)
        if self._strict:
            middle = prints.colours[:, 1:-1, 1:-1].reshape(len(prints.colours), -1).astype(np.float32)
            point = np.hstack([point, (middle @ _TO_TINT)[rows] / _LEVELS_PER_RADIUS * _RADIUS])
        return _Windows(rows, np.concatenate(cores)), point

    def _copies(self, prints: Fingerprints) -> np.ndarray:
        """The copies in one block of fingerprints, as [3, n] rows, originals and whether they are mirrored."""
        shown = np.flatnonzero(_has_contrast(prints.greys))
        oblong = shown[_is_oblong(prints.sizes[shown]) & self._croppable.any()]
        asked, points = self._points(prints, [(shown, WHOLE), (oblong, windows.centre_squares(prints.sizes[oblong]))])
        radius = _RADIUS if self._croppable.any() else _PLAIN_RADIUS
        nearest = self._tree.query(points, _CANDIDATES, _SLACK, distance_upper_bound=radius * (1 + _SLACK))
        queries, ranks = np.nonzero(nearest[0] <= radius)
        hits = nearest[1][queries, ranks]
        rows, originals = asked.rows[queries], self._indexed.rows[hits]
        whole = self._whole_copies(prints, *np.divmod(np.unique(self._pairs(rows, originals)), len(self._units)))
        left = self._croppable[originals] & ~np.isin(self._pairs(rows, originals), self._pairs(*whole[:2]))
        own, held = asked.windows[queries[left]], self._indexed.windows[hits[left]]
        return np.hstack([whole, self._cropped_copies(prints, rows[left], originals[left], own, held)])

    def _pairs(self, rows: np.ndarray, originals: np.ndarray) -> np.ndarray:
        return rows * len(self._units) + originals

    def _whole_copies(self, prints: Fingerprints, rows: np.ndarray, originals: np.ndarray) -> np.ndarray:
        seen = _compared(prints.greys[rows], WHOLE).reshape(-1, _COMPARED_SIDE, _COMPARED_SIDE)
        mirrored, likeness = _best_way_round(seen, seen[:, :, ::-1], self._units[originals].reshape(seen.shape))
        near = self._is_near(1 - likeness, originals)
        return self._verified(prints, Copies(rows[near], originals[near], mirrored[near]), WHOLE, WHOLE)

    def _cropped_copies(
        self, prints: Fingerprints, rows: np.ndarray, originals: np.ndarray, own: np.ndarray, held: np.ndarray
    ) -> np.ndarray:
        """The pairs whose windows `own` and `held` show the same once they are lined up."""
        greys = self._prints.greys
        sketches = _sketch(prints.greys[rows], own)
        _, is_odd = _cosine_basis(_SKETCH_SIDE)
        mirrors = np.where(is_odd, -sketches, sketches)
        mirrored, likeness = _best_way_round(sketches, mirrors, _sketch(greys[originals], held))
        best_first = np.argsort(-likeness, kind="stable")[: np.count_nonzero(likeness >= _LEAST_SKETCH_CORRELATION)]
        kept = best_first[np.unique(self._pairs(rows, originals)[best_first], return_index=True)[1]]
        pairs, own = Copies(rows[kept], originals[kept], mirrored[kept]), own[kept]
        held = windows.aligned(greys[pairs.originals], held[kept], _facing(prints, pairs).greys, own)
        return self._verified(prints, pairs, own, held)

    def _verified(self, prints: Fingerprints, pairs: Copies, own: np.ndarray, held: np.ndarray) -> np.ndarray:
        """The pairs that pass every test within these windows, as [3, n]."""
        first, second = _facing(prints, pairs), self._prints.take(pairs.originals)
        errors = _compared(first.greys, own) - _compared(second.greys, held)
        is_mirrored_shape = pairs.mirrored & self._plain[pairs.originals]
        passed = self._is_near(
            (errors**2).sum(1) / 2 * np.where(is_mirrored_shape, _MIRRORED_SHAPE, 1), pairs.originals
        )
        if self._strict:
            passed &= np.abs(errors).max(1) * _COMPARED_SIDE <= _LARGEST_BLEMISH
            passed &= _same_colours(first, own, second, held)
        return np.stack(pairs)[:, passed]

    def _is_near(self, distances: np.ndarray, originals: np.ndarray) -> np.ndarray:
        near = distances <= _FARTHEST
        for sampled in (True, False):  # a sample's neighbours are no nearer, so it rules out most pairs at little cost
            radii = self._neighbour_distances(originals[near], sampled)
            near[near] = distances[near] <= _ROUNDING + _SHARE_OF_NEIGHBOUR * radii
        return near

    def _neighbour_distances(self, originals: np.ndarray, sampled: bool) -> np.ndarray:
        known = self._neighbours[sampled]
        others = self._units[:: max(1, len(self._units) // _SAMPLE) if sampled else 1]
        new = np.unique(originals[np.isnan(known[originals])])
        for block in _blocks(len(new), max(1, _AT_ONCE**2 // len(others))):
            distances = np.pad(1 - self._units[new[block]] @ others.T, ((0, 0), (0, _NEIGHBOUR)), constant_values=2)
            places, versions = np.nonzero(distances <= _SAME_PICTURE)
            if self._strict and not sampled:
                ignored = ~self._are_lookalikes(new[block][places], versions)
                places, versions = places[ignored], versions[ignored]
            distances[places, versions] = 2
            known[new[block]] = np.partition(distances, _NEIGHBOUR - 1, axis=1)[:, _NEIGHBOUR - 1]
        return known[originals]

    def _are_lookalikes(self, originals: np.ndarray, versions: np.ndarray) -> np.ndarray:
        """Which of these pairs of nearly equal held-out images show that the data has such pairs by nature."""
        take, alike = self._prints.take, originals != versions
        for block in _blocks(len(originals)):
            alike[block] &= _same_colours(take(originals[block]), WHOLE, take(versions[block]), WHOLE)
        counts = np.bincount(originals[alike], minlength=len(self._units))
        return alike & (self._plain[originals] | (counts[originals] > _MOST_VERSIONS))


def _blocks(count: int, size: int = _AT_ONCE) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def _has_contrast(greys: np.ndarray) -> np.ndarray:
    return np.ptp(greys.reshape(len(greys), -1), axis=1) >= _LEAST_CONTRAST


def _is_plain(greys: np.ndarray) -> np.ndarray:
    steps = np.abs(greys[:, 1:, 1:].astype(np.int16) - greys[:, :-1, :-1])
    return np.count_nonzero(steps <= 1, axis=(1, 2)) > _MOST_PLAIN * steps.shape[1] ** 2


def _is_oblong(sizes: np.ndarray) -> np.ndarray:
    return sizes.min(1) < 0.95 * sizes.max(1)


def _compared(greys: np.ndarray, window: np.ndarray) -> np.ndarray:
    return unit_vectors(read(greys, window, _COMPARED_SIDE))


def _sketch(greys: np.ndarray, window: np.ndarray) -> np.ndarray:
    to_spectrum, _ = _cosine_basis(_SKETCH_SIDE)
    return unit_vectors(read(greys, window, _SKETCH_SIDE).reshape(len(greys), _SKETCH_SIDE**2) @ to_spectrum)


def _best_way_round(seen: np.ndarray, mirrors: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each mirror image fits `held` better, and the better correlation. A symmetric picture is not mirrored."""
    plain, mirrored = ((each * held).sum(tuple(range(1, held.ndim))) for each in (seen, mirrors))
    is_mirrored = 1 - mirrored < (1 - plain) / 2 - _ROUNDING
    return is_mirrored, np.where(is_mirrored, mirrored, plain)


def _facing(prints: Fingerprints, pairs: Copies) -> Fingerprints:
    """The fingerprints of the pairs' rows, turned the way of their originals."""
    taken = prints.take(pairs.rows)
    for pictures in (taken.greys, taken.colours):
        pictures[pairs.mirrored] = pictures[pairs.mirrored, :, ::-1]
    return taken


def _same_colours(first: Fingerprints, own: np.ndarray, second: Fingerprints, held: np.ndarray) -> np.ndarray:
    """Whether two pictures agree in brightness, in contrast and, on average and in every part, in tint."""

    def measured(prints: Fingerprints, window: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        greys = read(prints.greys, window, _SKETCH_SIDE)
        colours = np.stack([read(prints.colours[..., channel], window, _TINT_SIDE) for channel in range(3)])
        return greys.mean((1, 2)), greys.std((1, 2)), colours - colours.mean(0)

    def size(tints: np.ndarray) -> np.ndarray:
        return np.sqrt((tints**2).mean((0, 2, 3)))

    (light, contrast, tints), (other_light, other_contrast, other_tints) = measured(first, own), measured(second, held)
    return (
        (np.hypot(light - other_light, contrast - other_contrast) <= _LEVELS_OFF + _SHARE_OFF * contrast)
        & (size(tints - other_tints) <= _LEVELS_OFF + _SHARE_OFF * np.hypot(contrast / 2, size(tints)))
        & (np.abs(tints - other_tints).max((0, 2, 3)) <= _LARGEST_TINT)
    )


@cache
def _cosine_basis(frequencies: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest frequencies of a sketch's DCT but the constant one, and which of them a mirror negates.

    Each is weighted by its frequency, or light above and dark below would be most of any photograph.
    """
    from scipy.fft import dctn

    down, across = np.divmod(np.arange(1, frequencies**2), frequencies)
    single_pixels = np.eye(_SKETCH_SIDE**2).reshape(-1, _SKETCH_SIDE, _SKETCH_SIDE)
    basis = dctn(single_pixels, axes=(1, 2), norm="ortho")[:, down, across]
    return (basis * np.hypot(down, across)).astype(np.float32), across % 2 == 1


_TO_TINT = (
    np.tile(np.array([[1, 0], [-1, -1], [0, 1]], np.float32), ((COLOUR_SIDE - 2) ** 2, 1)) / (COLOUR_SIDE - 2) ** 2
)
"""The matrix from the middle of a colour thumbnail to its mean red and mean blue, less its mean green."""
