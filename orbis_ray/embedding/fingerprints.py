"""What the search for copies knows of an image: two small thumbnails and its shape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

SIDE = 32
COLOUR_SIDE = 8
DETAIL = 2 * SIDE
"""A JPEG that is only fingerprinted is decoded at a reduced scale, down to this side."""


class Fingerprints(NamedTuple):
    """The fingerprints of N images. Thumbnails are squashed to a square."""

    greys: np.ndarray
    """uint8 [N, SIDE, SIDE]."""
    colours: np.ndarray
    """uint8 [N, COLOUR_SIDE, COLOUR_SIDE, 3]."""
    sizes: np.ndarray
    """int32 [N, 2]: the width and height as decoded."""

    @classmethod
    def blank(cls, count: int) -> "Fingerprints":
        """The fingerprints of `count` flat images, which copy nothing."""
        colours = np.zeros((count, COLOUR_SIDE, COLOUR_SIDE, 3), np.uint8)
        return cls(np.zeros((count, SIDE, SIDE), np.uint8), colours, np.ones((count, 2), np.int32))

    @classmethod
    def of_thumbnails(cls, tall: Image.Image, sizes: Sequence[tuple[int, int]] | np.ndarray) -> "Fingerprints":
        """The fingerprints of N thumbnails, given as one picture with each below the last."""
        greys = np.asarray(tall.convert("L")).reshape(-1, SIDE, SIDE)
        colours = np.asarray(tall.reduce(SIDE // COLOUR_SIDE)).reshape(-1, COLOUR_SIDE, COLOUR_SIDE, 3)
        return cls(greys, colours, np.asarray(sizes, np.int32))

    def take(self, rows: np.ndarray | slice) -> "Fingerprints":
        """The fingerprints of these rows."""
        return Fingerprints(*(array[rows] for array in self))

    def put(self, rows: np.ndarray | slice, others: "Fingerprints") -> None:
        """Overwrite these rows with other fingerprints."""
        for array, other in zip(self, others, strict=True):
            array[rows] = other


def thumbnail(image: Image.Image) -> Image.Image:
    """The picture squashed to a square of `SIDE`."""
    return image if image.size == (SIDE, SIDE) else image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)


def thumbnails(pixels: np.ndarray) -> Image.Image:
    """The `thumbnail` of each of uint8 [N, 3, side, side], one below another, several times faster than one by one.

    Pillow scales across and then down. Here it does the first to a column of all the images, and the second to a row.
    """
    count, _, side, _ = pixels.shape
    column = Image.merge("RGB", [Image.fromarray(pixels[:, channel].reshape(-1, side)) for channel in range(3)])
    column = column.resize((SIDE, count * side), Image.Resampling.BILINEAR)
    row = np.asarray(column).reshape(count, side, -1).swapaxes(0, 1).reshape(side, -1, 3)
    scaled = Image.fromarray(row).resize((count * SIDE, SIDE), Image.Resampling.BILINEAR)
    return Image.fromarray(np.asarray(scaled).reshape(SIDE, count, -1).swapaxes(0, 1).reshape(-1, SIDE, 3))
