"""Hits and false hits of the search for copies: `python -m benchmarks.copies PHOTOS BAR MNIST [CIFAR_AS_FILES]`.

It prints the tables of `benchmarks/README.md`. A time is the CPU time of the search alone.
"""

import io
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from orbis_ray.copies.index import Copies, HeldOut
from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.images.collection import Images, JoinedImages
from orbis_ray.data.images.decode import decode
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.mnist import find_mnist, read_idx
from orbis_ray.embedding.fingerprints import DETAIL, Fingerprints, thumbnail
from orbis_ray.embedding.scan import ScanStage, labelled_fingerprints
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.entries import Store

COPIED = 500
STORE = Store("never-written")
FINDER = ImageLister(DigestCache(STORE, save=False))


def saved(image: Image.Image, quality: int = 85) -> Image.Image:
    """The picture after a round trip through a JPEG file."""
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return decode(file.getvalue(), detail=DETAIL)


def cut(image: Image.Image, *shares: float) -> Image.Image:
    """Without these shares of its left, top, right and bottom."""
    return saved(ImageOps.crop(image, tuple(np.rint(np.multiply(shares, image.size * 2)).astype(int))))


def centre(image: Image.Image, share: float) -> Image.Image:
    """The centred square with this share of the shorter side."""
    return cut(image, *np.tile((1 - share * min(image.size) / np.array(image.size)) / 2, 2))


RNG = np.random.default_rng(0)
CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG quality 30": lambda image: saved(image, 30),
    "32 × 32": lambda image: saved(image.resize((32, 32))),
    "mirrored": lambda image: saved(ImageOps.mirror(image)),
    "5% off each edge": lambda image: cut(image, *[0.05] * 4),
    "10% off each edge": lambda image: cut(image, *[0.1] * 4),
    "0 to 10% off each edge": lambda image: cut(image, *RNG.uniform(0, 0.1, 4)),
    "centre square": lambda image: centre(image, 1),
    "87.5% of the centre square": lambda image: centre(image, 0.875),
    "a black frame of 10%": lambda image: saved(ImageOps.expand(image, (image.width // 10, image.height // 10))),
}


def of_pictures(pictures: Iterable[Image.Image]) -> Fingerprints:
    """Their fingerprints."""
    small, sizes = zip(*((thumbnail(picture), picture.size) for picture in pictures), strict=True)
    return Fingerprints.of_thumbnails(Image.fromarray(np.concatenate(small)), sizes)


def scanned(*parts: Images) -> Fingerprints:
    """Their fingerprints, as a sweep takes them."""
    arrays = [ScanStage(labelled_fingerprints(), part).run(STORE, lambda stage, share: None).files for part in parts]
    return Fingerprints(*(np.concatenate([each[name] for each in arrays]) for name in Fingerprints._fields))


def traced(copies: Copies) -> str:
    """The share of the copies that were traced to their own originals."""
    return f"{np.count_nonzero(copies.rows == copies.originals) / COPIED:.1%}"


def flagged(name: str, images: Fingerprints, held_out: Fingerprints) -> None:
    """Print how many of the images are taken for copies."""
    began = time.process_time()
    rows = np.unique(HeldOut(held_out, strict=True).copies(images).rows)
    seconds = time.process_time() - began
    print(f"{name}: {len(rows)} of {len(images.greys):,} against {len(held_out.greys):,}, in {seconds:.1f} s")


def main(photos: str, bar: str, mnist: str, cifar: str | None = None) -> None:
    opened, train, test = (FINDER.folder(str(Path(f).absolute())) for f in (photos, f"{bar}/train", f"{bar}/test"))
    originals, held_out = [opened.open(row) for row in range(COPIED)], scanned(opened, train)
    labelled, unlabelled = HeldOut(held_out, strict=True), HeldOut(held_out, strict=False)
    for name, change in CHANGES.items():
        copies = of_pictures(map(change, originals))
        reverse = HeldOut(copies, strict=True).copies(held_out.take(slice(COPIED)))
        print(name, *map(traced, (labelled.copies(copies), reverse, unlabelled.copies(copies))), sep=" | ")
    flagged("photographs against BAR", scanned(opened), scanned(JoinedImages([train, test])))
    flagged("BAR", scanned(train), scanned(test))
    for name, root in (("cmnist", str(Path(mnist).absolute())), ("digits", None)):
        splits = DATASETS[name](DATASETS[name].Settings(root=root), 0.01, FINDER).load().splits
        flagged(
            name, scanned(splits["train"].as_images()), scanned(splits["val"].as_images(), splits["test"].as_images())
        )
    digits = (read_idx(find_mnist(mnist)[f"{stem}-images-idx3-ubyte"], 3) for stem in ("train", "t10k"))
    flagged("MNIST", *(of_pictures(Image.fromarray(digit).convert("RGB") for digit in each) for each in digits))
    if cifar:
        flagged("CIFAR-10", *(scanned(FINDER.folder(str(Path(cifar, s).absolute()))) for s in ("train", "test")))


if __name__ == "__main__":
    main(*sys.argv[1:])
