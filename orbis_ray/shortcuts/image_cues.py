"""The cues of images. Each is measured, and swapped, on the square that a model is given."""

import copy
import itertools
import re
from dataclasses import asdict, replace
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from orbis_ray.data.images.collection import EncodedImages, Images
from orbis_ray.data.images.decode import FULL_DETAIL, Geometry
from orbis_ray.graph.code import code_digest
from orbis_ray.shortcuts.cue import Cue, binned
from orbis_ray.shortcuts.linear_rule import STRONG
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest, value_digest

GRID = 6
GRID_COLUMNS = "ABCDEF"
"""A region is named as cells of a spreadsheet are: A1 is at the top left."""
_LARGEST_MARK, _LARGEST_CENTRAL_MARK = 12, 4
"""In cells. A model can learn from the fringe of a subject, so doing without a larger region would prove nothing."""
_AS_STRONG = 0.05
"""How much weaker than a corner the other cells of its mark may be."""
_LARGEST_SIDE = 96
_COARSE_SIDE = 24
_CHROMA_EDGES = np.array([-64, -28, -10, -3, 3, 10, 28, 64])
_TONES = 6
_BANDS = 6
_MOST_GAIN = 8.0


class Squares(Images):
    """A sample of images, decoded once into small squares."""

    def __init__(self, images: Images, geometry: Geometry) -> None:
        self.digests, self.geometry = images.digests, Geometry(min(max(geometry.size, 2 * GRID), _LARGEST_SIDE))
        fitted = replace(geometry, size=self.geometry.size)

        def decoded(row: int) -> tuple[Image.Image, tuple[int, int]]:
            image = images.open(row, detail=2 * _LARGEST_SIDE)
            return fitted.fitted(image), image.size

        self._pictures, sizes = zip(*images.each(decoded), strict=True)
        self.array = np.stack(self._pictures)
        """uint8 [N, side, side, 3]."""
        coarse = (_COARSE_SIDE, _COARSE_SIDE)
        self.coarse = np.stack([picture.resize(coarse, Image.Resampling.BOX) for picture in self._pictures])
        """The same at a side that the grid divides."""
        self.shapes = np.array(sizes, float)
        """[N, 2]: the width and height as decoded, which for a large JPEG are divided by a power of 2."""
        self.file_sizes = images.sizes if isinstance(images, EncodedImages) else None

    def open(self, row: int, side: int = 0, detail: int = FULL_DETAIL) -> Image.Image:
        return self._pictures[row]

    def take(self, rows: np.ndarray) -> "Squares":
        taken = copy.copy(self)
        vars(taken).pop("digest", None)
        taken.digests, taken.array, taken.coarse = self.digests[rows], self.array[rows], self.coarse[rows]
        taken.shapes, taken._pictures = self.shapes[rows], tuple(self._pictures[row] for row in rows)
        taken.file_sizes = None if self.file_sizes is None else self.file_sizes[rows]
        return taken


class ImageCue(Cue):
    """A cue that a model can see in the pixels."""

    def transfer(self, own: np.ndarray, donor: np.ndarray) -> np.ndarray:
        """`own` with the cue of `donor`. All three are float32 [side, side, 3], from 0 to 255."""
        raise NotImplementedError

    def swapped(self, inputs: Images, donors: Images, geometry: Geometry) -> "SwappedImages":
        return SwappedImages(self, inputs, donors, geometry)


class SwappedImages(Images):
    """Images of which each has one cue from its donor. They are computed when they are opened."""

    def __init__(self, cue: ImageCue, originals: Images, donors: Images, geometry: Geometry) -> None:
        self._cue, self._originals, self._donors, self._geometry = cue, originals, donors, geometry
        self.is_remote = originals.is_remote
        change = value_digest([cue.name, asdict(geometry), code_digest((__name__,))]).encode()
        pairs = np.stack([originals.digests, donors.digests], 1)
        self.digests = np.array([content_digest(change + pair.tobytes()) for pair in pairs], DIGEST_DTYPE)

    def take(self, rows: np.ndarray) -> "SwappedImages":
        return SwappedImages(self._cue, self._originals.take(rows), self._donors.take(rows), self._geometry)

    def name(self, row: int) -> str:
        return self._originals.name(row)

    def open(self, row: int, side: int = 0, detail: int = FULL_DETAIL) -> Image.Image:
        geometry = self._geometry
        own, donor = (
            images.square(row, geometry).transpose(1, 2, 0).astype(np.float32)
            for images in (self._originals, self._donors)
        )
        square = self._cue.transfer(own, donor).round().clip(0, 255).astype(np.uint8)
        # Whoever opens this applies the geometry again, which cuts this margin off.
        margin = round(geometry.size * (1 / geometry.centre - 1) / 2)
        return Image.fromarray(np.pad(square, ((margin, margin), (margin, margin), (0, 0)), "edge"))

    def decode_seconds(self) -> float:
        return self._originals.decode_seconds() + self._donors.decode_seconds() + 1e-3 * len(self)


class Colour(ImageCue):
    """Which hues an image has, wherever they are and however bright."""

    name, breadth = "colour", 3

    def measure(self, inputs: Squares) -> np.ndarray:
        red, green, blue = inputs.coarse.reshape(len(inputs), -1, 3).astype(np.float32).transpose(2, 0, 1)
        chroma = (red - green, (red + green) / 2 - blue)
        across, down = (np.searchsorted(_CHROMA_EDGES, each) for each in chroma)
        bins = len(_CHROMA_EDGES) + 1
        means = np.stack([each.mean(1) for each in chroma], 1) / 64
        return np.hstack([_histograms(across * bins + down, bins**2), means])

    def transfer(self, own: np.ndarray, donor: np.ndarray) -> np.ndarray:
        """The image keeps its pattern of light and shade, and each tone gets the colour that it has in the donor."""
        value, donor_value = own.max(2), donor.max(2).ravel()
        value = value * np.clip((donor_value.mean() + 1) / (value.mean() + 1), 0.5, 2)  # a tint changes that too
        tone = (donor_value / (donor_value.max() + 1) * _TONES).astype(int)
        light = np.bincount(tone, donor_value, _TONES)
        if not (tones := np.flatnonzero(light)).size:
            return np.repeat(value[..., None], 3, 2)
        own_tone = value / (value.max() + 1) * _TONES - 0.5
        hues = [
            np.bincount(tone, channel.ravel(), _TONES)[tones] / light[tones] for channel in donor.transpose(2, 0, 1)
        ]
        return value[..., None] * np.stack([np.interp(own_tone, tones, hue) for hue in hues], 2)


class Brightness(ImageCue):
    """An image's mean grey level, and its contrast."""

    name, breadth = "brightness", 1

    def measure(self, inputs: Squares) -> np.ndarray:
        grey = inputs.array.mean(3, dtype=np.float32).reshape(len(inputs), -1)
        return np.stack([grey.mean(1), grey.std(1), np.quantile(grey, 0.99, axis=1)], 1)

    def features(self, measured: np.ndarray) -> np.ndarray:
        return binned(measured.round())

    def transfer(self, own: np.ndarray, donor: np.ndarray) -> np.ndarray:
        grey, wanted = own.mean(2), donor.mean(2)
        gain = min((wanted.std() + 1) / (grey.std() + 1), _MOST_GAIN)
        return (own - grey.mean()) * gain + wanted.mean()


class Border(ImageCue):
    """The outer eighth of an image on each side, which holds its frame and much of its background."""

    name, breadth = "border", 2

    def measure(self, inputs: Squares) -> np.ndarray:
        rings = (inputs.coarse[:, _outer(_COARSE_SIDE, width)] // 52 for width in (1, _COARSE_SIDE // 8))
        return np.hstack([_histograms(ring @ np.array([25, 5, 1]), 125) for ring in rings])

    def transfer(self, own: np.ndarray, donor: np.ndarray) -> np.ndarray:
        return np.where(_outer(len(own), max(1, round(len(own) / 8)))[..., None], donor, own)


class Sharpness(ImageCue):
    """How much fine detail an image has beside its coarse shapes, which blur, noise and scaling change."""

    name, breadth = "sharpness", 1

    def measure(self, inputs: Squares) -> np.ndarray:
        return np.log([_detail(square.mean(2, dtype=np.float32)) for square in inputs.array])[:, 1:]

    def transfer(self, own: np.ndarray, donor: np.ndarray) -> np.ndarray:
        from scipy import fft

        gains = np.minimum(_detail(donor.mean(2)) / _detail(own.mean(2)), _MOST_GAIN)
        gain = np.interp(_frequencies(len(own)), np.arange(_BANDS) + 0.5, gains)
        return fft.idctn(fft.dctn(own, axes=(0, 1)) * gain[..., None], axes=(0, 1))


class Region(ImageCue):
    """A rectangle of the grid's cells, where a stamp, a caption or a ruler may lie."""

    def __init__(self, rows: range, columns: range) -> None:
        self.rows, self.columns = rows, columns
        corners = dict.fromkeys(f"{GRID_COLUMNS[columns[end]]}{rows[end] + 1}" for end in (0, -1))
        self.name = f"region {':'.join(corners)}"
        is_central = all(cells.start < GRID // 2 < cells.stop for cells in (rows, columns))
        self.may_be_subject = len(rows) * len(columns) > (_LARGEST_CENTRAL_MARK if is_central else _LARGEST_MARK)

    @classmethod
    def named(cls, name: str) -> "Region | None":
        """The region with a name such as `region A1` or `region E5:F6`."""
        cell = f"([{GRID_COLUMNS}])([1-{GRID}])"
        if not (match := re.fullmatch(f"region {cell}(?::{cell})?", name)):
            return None
        left, right = sorted(GRID_COLUMNS.index(letter) for letter in (match[1], match[3] or match[1]))
        top, bottom = sorted(int(number) - 1 for number in (match[2], match[4] or match[2]))
        return cls(range(top, bottom + 1), range(left, right + 1))

    def measure(self, inputs: Squares) -> np.ndarray:
        rows, columns = self._slices(_COARSE_SIDE)
        patch = inputs.coarse[:, rows, columns].astype(np.float32) / 255
        # A mark shows as a step between neighbours, whatever lies beneath it.
        steps = [np.abs(np.diff(patch.mean(3), axis=axis)) for axis in (1, 2)]
        return np.hstack([each.reshape(len(patch), -1) for each in (patch, *steps)])

    def transfer(self, own: np.ndarray, donor: np.ndarray) -> np.ndarray:
        mixed, where = own.copy(), self._slices(len(own))
        mixed[where] = donor[where]
        return mixed

    def _slices(self, side: int) -> tuple[slice, slice]:
        rows, columns = (slice(c.start * side // GRID, -(-c.stop * side // GRID)) for c in (self.rows, self.columns))
        return rows, columns


class FileSize(Cue):
    """The bytes of an image's file, which tell of its camera, its resolution and its compression."""

    name, can_swap = "file size", False

    def measure(self, inputs: Squares) -> np.ndarray:
        assert inputs.file_sizes is not None
        return inputs.file_sizes[:, None].astype(float)

    def features(self, measured: np.ndarray) -> np.ndarray:
        return binned(measured)


class Shape(Cue):
    """An image's width, height and aspect before it is made square."""

    name, can_swap = "shape", False

    def measure(self, inputs: Squares) -> np.ndarray:
        return np.column_stack([inputs.shapes, inputs.shapes[:, 0] / inputs.shapes[:, 1]])

    def features(self, measured: np.ndarray) -> np.ndarray:
        return binned(measured)


WHOLE_IMAGE_CUES = (Colour(), Brightness(), Border(), Sharpness())


def region_around_peak(strengths: np.ndarray) -> Region:
    """The rectangle around the strongest cell of a [GRID, GRID] map, and the adjoining cells that stand out with it.

    A mark in a corner may touch the subject, and would then be excused with it. So it is taken by itself.
    """
    usual, peak = np.median(strengths), np.unravel_index(strengths.argmax(), strengths.shape)
    stands_out = strengths >= usual + max((strengths[peak] - usual) / 4, 0.1)
    stands_out[peak] = True
    region = _region_around(peak, stands_out, joins_diagonals=True)
    corner = max(itertools.product((0, GRID - 1), repeat=2), key=strengths.__getitem__)
    if not region.may_be_subject or strengths[corner] < STRONG:
        return region
    mark = _region_around(corner, strengths >= strengths[corner] - _AS_STRONG, joins_diagonals=False)
    return region if mark.may_be_subject else mark


def _region_around(cell: tuple[Any, ...], is_marked: np.ndarray, joins_diagonals: bool) -> Region:
    """The rectangle around the patch of marked cells that holds `cell`."""
    from scipy import ndimage

    patches, _ = ndimage.label(is_marked, np.ones((3, 3)) if joins_diagonals else None)
    rows, columns = np.nonzero(patches == patches[cell])
    return Region(range(rows.min(), rows.max() + 1), range(columns.min(), columns.max() + 1))


def _histograms(codes: np.ndarray, size: int) -> np.ndarray:
    """[N, size] from [N, pixels] bin numbers. The square root keeps a large plain area from drowning all else."""
    return np.sqrt([np.bincount(row, minlength=size) / row.size for row in codes])


def _outer(side: int, width: int) -> np.ndarray:
    """Boolean [side, side]: the pixels within `width` of an edge."""
    mask = np.ones((side, side), bool)
    mask[width:-width, width:-width] = False
    return mask


@cache
def _frequencies(side: int) -> np.ndarray:
    """[side, side]: each DCT coefficient's spatial frequency, in bands. The first band holds the coarse shapes."""
    return np.hypot(*np.mgrid[:side, :side]) / side * _BANDS


def _detail(grey: np.ndarray) -> np.ndarray:
    """[bands]: a square's amplitude in each band of frequencies, as a share of that in the coarsest."""
    from scipy import fft

    bands = np.minimum(_frequencies(len(grey)), _BANDS - 1).astype(int).ravel()
    power = fft.dctn(grey - grey.mean(), norm="ortho").ravel() ** 2
    # Rounding to whole grey levels leaves this much power in any band.
    amplitudes = np.sqrt(np.bincount(bands, power, _BANDS) / np.bincount(bands, minlength=_BANDS).clip(1) + 1 / 12)
    return amplitudes / amplitudes[0]
