"""Coloured handwritten digits, made from the 1,797 digits and two photographs that ship with scikit-learn.

No handwritten digit is in two parts. Train has 1,000, coloured by class but for a share ρ. Validation has 150, each in
its class's colour and in one other. Test has 347, each in all ten colours. The open set has the other 300, in random
colours, among 2,400 patches of the photographs.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from orbis_ray.data.colouring import COLOURS, assign_colours, paint
from orbis_ray.data.dataset import Dataset
from orbis_ray.data.images.collection import Images, JoinedImages, MadeImages
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.errors import InputError
from orbis_ray.lazy import package_folder
from orbis_ray.streams import stream_rng

_PER_CLASS = {"train": slice(0, 100), "val": slice(100, 115), "open": slice(115, 145), "test": slice(145, None)}
_PATCHES = 2400
_PATCH_SIDE = 32
_COLOUR_NOISE = 0.02
_PHOTOS = ("images/china.jpg", "images/flower.jpg")
_DIGITS = "data/digits.csv.gz"


class Digits(Dataset):
    """A small Colored MNIST that needs no download."""

    name = "digits"
    has_open_set = True

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {
            "rho": 0.01,
            "data.size": 12,
            "model": "mlp",
            "train.steps": 600,
            "train.batch_size": 64,
            "train.lr": 1e-3,
            "encoder.name": "simclr",
            "encoder.batch_size": 64,
            # A mirrored digit, or a small part of one, is another symbol.
            "views.flip": 0.0,
            "views.min_area": 0.6,
            "views.blur": 0.0,
        }

    def read(self) -> Manifest:
        if self.rho is None:
            raise InputError("rho: digits needs a share of conflicting images, such as 1%")
        splits = {part: self._split(part, self.rho if part == "train" else 0.0) for part in ("train", "val", "test")}
        return Manifest([str(digit) for digit in range(10)], splits, "conflicting", list(COLOURS))

    def open_set(self) -> Images:
        photos = [self.finder.file_digest(str(_shipped(name))) for name in _PHOTOS]
        patches = MadeImages.of("digits photo patch", _PATCHES, _photo_patches, (), photos)
        return JoinedImages([self._split("open", 0.0).as_images(), patches])

    def _split(self, part: str, rho: float) -> Split:
        _, labels = _coloured(part, rho)
        identity = [part, rho, self.finder.file_digest(str(_shipped(_DIGITS)))]
        return Split(MadeImages.of(f"digits {part}", len(labels), _painted, (part, rho), identity), labels)


def _shipped(name: str) -> Path:
    """Found without importing scikit-learn, which would take longer than planning does."""
    return package_folder("sklearn") / "datasets" / name


@cache
def _digits() -> tuple[np.ndarray, np.ndarray]:
    """uint8 [N, 8, 8] and [N] labels, shuffled so that no part is the work of a few writers."""
    table = stream_rng(0, "digits").permutation(np.loadtxt(_shipped(_DIGITS), np.int64, delimiter=","))
    return (table[:, :64] * 255 // 16).astype(np.uint8).reshape(-1, 8, 8), table[:, 64]


def _coloured(part: str, rho: float) -> tuple[np.ndarray, Labels]:
    """Which digit each image of `part` shows, and its labels."""
    all_labels = _digits()[1]
    rows = np.concatenate([np.flatnonzero(all_labels == digit)[_PER_CLASS[part]] for digit in range(10)])
    rng = stream_rng(0, f"digits/{part}")
    if part == "train":
        return rows, assign_colours(all_labels[rows], rho, rng)
    if part == "test":
        rows, shift = np.repeat(rows, 10), np.tile(np.arange(10), len(rows))
    elif part == "val":
        rows, shift = np.tile(rows, 2), np.concatenate([np.zeros_like(rows), np.arange(len(rows)) % 9 + 1])
    else:
        shift = rng.integers(0, 10, len(rows))
    return rows, Labels(all_labels[rows], (all_labels[rows] + shift) % 10, shift == 0, unit=rows)


def _painted(part: str, rho: float) -> np.ndarray:
    rows, labels = _coloured(part, rho)
    assert labels.bias is not None
    return paint(_digits()[0][rows], labels.bias, _COLOUR_NOISE, stream_rng(0, f"digits/{part}/noise"))


def _photo_patches() -> np.ndarray:
    photos = [Image.open(_shipped(name)).convert("RGB") for name in _PHOTOS]
    rng = stream_rng(0, "digits/patches")
    patches = []
    for number in range(_PATCHES):
        photo, side = photos[number % len(photos)], int(rng.integers(_PATCH_SIDE, 4 * _PATCH_SIDE))
        left, top = int(rng.integers(photo.width - side)), int(rng.integers(photo.height - side))
        box = (left, top, left + side, top + side)
        patches.append(np.asarray(photo.resize((_PATCH_SIDE, _PATCH_SIDE), Image.Resampling.BILINEAR, box)))
    return np.stack(patches)
