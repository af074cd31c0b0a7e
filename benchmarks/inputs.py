"""Files that benchmarks write for a sweep to read."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image


def write_images(folder: Path, count: int, size: int) -> list[str]:
    """JPEGs of smooth noise, and their paths."""
    rng, paths = np.random.default_rng(0), [str(folder / f"{number:06d}.jpg") for number in range(count)]
    for path in paths:
        Image.fromarray(rng.integers(0, 256, (28, 28, 3), np.uint8)).resize((size, size)).save(path)
    return paths


def write_table(table: Path, rows: Iterable[tuple[str, int, str]]) -> dict[str, str]:
    """A CSV file of each image's path, label and split. Returns the settings that read it."""
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split"), *rows])
    return {"dataset": "table", "data.root": str(table)}
