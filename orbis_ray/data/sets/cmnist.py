"""Colored MNIST: the published folder, or made from plain MNIST at any ρ in the manner of Nam et al. (2020).

When it is made, the last twelfth of MNIST's training digits (5,000) validate, as biased as the 55,000 that train. In
the test set all ten colours are equally common in every class. With `data.background_rho`, the background is a second
shortcut, drawn independently of the first, in the manner of FB-Biased MNIST.
"""

import itertools
from typing import Any

import numpy as np

from orbis_ray.data.colouring import COLOURS, assign_colours, paint
from orbis_ray.data.dataset import DataSettings
from orbis_ray.data.images.collection import MadeImages
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.data.mnist import CHECKSUMS, download_mnist, find_mnist, read_idx
from orbis_ray.data.sets._align_conflict import DISENT, AlignConflict
from orbis_ray.errors import InputError
from orbis_ray.settings import Share
from orbis_ray.store import files
from orbis_ray.streams import stream_rng

_COLOUR_NOISE = 0.005
_BACKGROUNDS = [*COLOURS][5:] + [*COLOURS][:5]
"""Background k goes with digit k, and is never that digit's own colour."""
_BACKGROUND_BRIGHTNESS = 0.25
"""Dark enough that every digit colour shows on every background."""
_UNBIASED_RHO = 1 - 1 / len(COLOURS)


class CmnistSettings(DataSettings):
    """The `data.*` settings of `cmnist`."""

    download: bool = False
    """Fetch plain MNIST (12 MB) into `data.root` if the data is not there."""
    background_rho: Share | None = None
    """Add a second shortcut, the background's colour, with this share of conflicting images. Needs plain MNIST."""


class Cmnist(AlignConflict):
    """Digits whose colour nearly always gives away their class."""

    name = "cmnist"
    Settings = CmnistSettings
    headline = "unbiased"
    layout = f"""
        <pct>/align/, <pct>/conflict/, <pct>/valid/ and test/, where <pct> is 0.5pct, 1pct, 2pct or 5pct
        (cmnist.zip, linked from {DISENT});
        or the four IDX files of plain MNIST, such as train-images-idx3-ubyte.gz (`data.download: true` fetches them)
    """

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {
            "rho": 0.01,
            "data.size": 28,
            "model": "mlp",
            "init": "scratch",
            "train.steps": 50_000,
            "train.batch_size": 256,
            "train.lr": 1e-3,
            # A mirrored digit, or a small part of one, is another symbol.
            "views.flip": 0.0,
            "views.min_area": 0.6,
            "views.blur": 0.0,
        }

    def read(self) -> Manifest:
        root = self.settings.root
        if root is None or files.is_folder(f"{root}/test") or files.is_folder(f"{root}/cmnist/test"):
            if root and self.settings.background_rho is not None:
                raise InputError(f"data.background_rho: {root} holds coloured digits, and this needs plain MNIST")
            return super().read()
        if self.settings.download:
            download_mnist(root)
        found = find_mnist(root)
        if not found:
            return super().read()
        if absent := sorted(CHECKSUMS.keys() - found.keys()):
            raise self.not_found(f"{root} lacks {', '.join(absent)}")
        if self.rho is None:
            raise InputError("rho: cmnist needs a share of conflicting images, such as 1%")
        rhos = tuple(rho for rho in (self.rho, self.settings.background_rho) if rho is not None)
        shares = {"train": rhos, "val": rhos, "test": (_UNBIASED_RHO,) * len(rhos)}
        splits = {part: self._made(found, part, rhos) for part, rhos in shares.items()}
        classes = [str(digit) for digit in range(10)]
        if len(rhos) == 1:
            return Manifest(classes, splits, self.headline, list(COLOURS))
        biases = {"colour": list(COLOURS), "background": [f"dark {name}" for name in _BACKGROUNDS]}
        values = [" & ".join(pair) for pair in itertools.product(*biases.values())]
        return Manifest(classes, splits, self.headline, values, biases=biases)

    def _made(self, found: dict[str, str], part: str, rhos: tuple[float, ...]) -> Split:
        stem = "t10k" if part == "test" else "train"
        sources = (found[f"{stem}-images-idx3-ubyte"], found[f"{stem}-labels-idx1-ubyte"])
        labels = _coloured(sources[1], part, rhos)[2]
        identity = [part, *rhos, *map(self.finder.file_digest, sources)]
        return Split(MadeImages.of(f"cmnist {part}", len(labels), _painted, (*sources, part, rhos), identity), labels)


def _coloured(labels_file: str, part: str, rhos: tuple[float, ...]) -> tuple[int, slice, Labels]:
    """The number of digits in the file, which of them `part` has, and their labels."""
    digits = read_idx(labels_file, 1).astype(np.int64)
    if digits.max(initial=0) > 9:
        raise InputError(f"{labels_file} has the label {digits.max()}, and MNIST's go from 0 to 9")
    trained = len(digits) * 11 // 12
    rows = {"train": slice(trained), "val": slice(trained, None), "test": slice(None)}[part]
    labels = assign_colours(digits[rows], rhos[0], stream_rng(0, f"cmnist/{part}"))
    if len(rhos) > 1:
        both = [labels.arrays(), assign_colours(labels.label, rhos[1], stream_rng(0, f"cmnist/{part}/back")).arrays()]
        each, flags = (np.stack([one[name] for one in both], 1) for name in ("bias", "aligned"))
        joint = each[:, 0] * len(COLOURS) + each[:, 1]
        labels = Labels(labels.label, joint, flags[:, 0] & flags[:, 1], biases=each, biases_aligned=flags)
    return len(digits), rows, labels


def _painted(images_file: str, labels_file: str, part: str, rhos: tuple[float, ...]) -> np.ndarray:
    count, rows, labels = _coloured(labels_file, part, rhos)
    grey = read_idx(images_file, 3)
    if len(grey) != count:
        raise InputError(f"{images_file} has {len(grey):,} images, and {labels_file} has {count:,} labels")
    colour = labels.arrays()["bias"] if labels.biases is None else labels.biases[:, 0]
    painted = paint(grey[rows], colour, _COLOUR_NOISE, stream_rng(0, f"cmnist/{part}/noise"))
    if labels.biases is not None:
        backgrounds = np.array([COLOURS[name] for name in _BACKGROUNDS], np.float32) * _BACKGROUND_BRIGHTNESS
        for channel in range(3):
            behind = (255 - grey[rows]) * backgrounds[labels.biases[:, 1], channel, None, None]
            painted[..., channel] += behind.astype(np.uint8)
    return painted
