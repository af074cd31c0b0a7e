"""Files that benchmarks write for a sweep to read."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from orbis_ray.data.colouring import assign_colours, paint
from orbis_ray.data.mnist import find_mnist, read_idx

AS_THE_PEERS = {"lff.floor": False, "shortcuts": False}
"""A user's table gets these two by default. The peers run the published LfF, and look for no shortcuts."""


def write_images(folder: Path, count: int, size: int) -> list[str]:
    """JPEGs of smooth noise, and their paths."""
    rng, paths = np.random.default_rng(0), [str(folder / f"{number:06d}.jpg") for number in range(count)]
    for path in paths:
        Image.fromarray(rng.integers(0, 256, (28, 28, 3), np.uint8)).resize((size, size)).save(path)
    return paths


def write_colored_mnist(mnist: str, folder: Path, splits: dict[str, tuple[int, float]]) -> list[tuple[str, int, str]]:
    """PNG files of coloured digits, with each one's label and split. `splits` gives each split's size and ρ."""
    found = find_mnist(mnist)
    grey, digits = read_idx(found["train-images-idx3-ubyte"], 3), read_idx(found["train-labels-idx1-ubyte"], 1)
    rows: list[tuple[str, int, str]] = []
    rng = np.random.default_rng(0)
    for split, (count, rho) in splits.items():
        taken = slice(len(rows), len(rows) + count)
        labels = assign_colours(digits[taken].astype(int), rho, rng)
        for number, image in enumerate(paint(grey[taken], np.asarray(labels.bias), 0.005, rng)):
            Image.fromarray(image).save(path := str(folder / f"{split}-{number}.png"))
            rows.append((path, int(labels.label[number]), split))
    return rows


def write_table(table: Path, rows: Iterable[tuple[str, int, str]]) -> dict[str, str]:
    """A CSV file of each image's path, label and split. Returns the settings that read it."""
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split"), *rows])
    return {"dataset": "table", "data.root": str(table)}
