"""Write the open-set study's data: a part of MNIST to train on, and an open set in which the relevant images are known.

    python ablations/open_set/make_data.py MNIST FASHION_MNIST CIFAR10 OUT

MNIST and FASHION_MNIST are folders of IDX files, and CIFAR10 is a folder with JPEG files at any depth.
"""

import argparse
import io
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from orbis_ray.data.colouring import COLOURS, paint
from orbis_ray.data.mnist import find_mnist, read_idx

LABELLED = 54_000
"""MNIST's first digits, on which `cmnist` trains and validates. The open digits are its last ones, so none is both."""
DIGITS, CLOTHES, PHOTOS = 6_000, 12_000, 12_000
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def write_idx(path: Path, values: np.ndarray) -> None:
    path.write_bytes(np.array([0x800 + values.ndim, *values.shape], ">u4").tobytes() + values.tobytes())


def coloured(grey: np.ndarray, rng: np.random.Generator) -> Iterable[bytes]:
    """PNG files of [N, H, W] images, each in one of the training set's colours, drawn without regard to its class."""
    for pixels in paint(grey, rng.integers(len(COLOURS), size=len(grey)), 0.005, rng):
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        yield file.getvalue()


def write_shard(path: Path, contents: Iterable[bytes], extension: str) -> None:
    with tarfile.open(path, "w") as shard:
        for number, content in enumerate(contents):
            member = tarfile.TarInfo(f"{number:05}.{extension}")
            member.size = len(content)
            shard.addfile(member, io.BytesIO(content))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("mnist", "fashion_mnist", "cifar10", "out"):
        parser.add_argument(name, type=Path)
    given, rng = parser.parse_args(), np.random.default_rng(0)
    mnist, fashion = find_mnist(str(given.mnist)), find_mnist(str(given.fashion_mnist))
    photos = sorted(given.cifar10.rglob("*.jpg"))
    if len(mnist) < 4 or IMAGES not in fashion or len(photos) < PHOTOS:
        parser.error(f"this needs MNIST's four IDX files, Fashion-MNIST's {IMAGES}, and {PHOTOS:,} JPEG files")
    labelled, opened = given.out / "mnist", given.out / "open"
    for folder in (labelled, opened):
        folder.mkdir(parents=True, exist_ok=True)

    digits = read_idx(mnist.pop(IMAGES), 3)
    write_idx(labelled / IMAGES, digits[:LABELLED])
    write_idx(labelled / LABELS, read_idx(mnist.pop(LABELS), 1)[:LABELLED])
    for test_file in mnist.values():
        shutil.copyfile(test_file, labelled / Path(test_file).name)

    write_shard(opened / "digits.tar", coloured(digits[-DIGITS:], rng), "png")
    write_shard(opened / "clothes.tar", coloured(read_idx(fashion[IMAGES], 3)[:CLOTHES], rng), "png")
    chosen = rng.choice(len(photos), PHOTOS, replace=False)
    write_shard(opened / "photos.tar", (photos[number].read_bytes() for number in chosen), "jpg")


if __name__ == "__main__":
    main()
