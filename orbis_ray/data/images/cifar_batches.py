"""The python batches of CIFAR-10 (Krizhevsky 2009).

They are pickles, and loading one can run any code. Here the opcodes are only listed, and two values picked out.
"""

import pickletools
from collections.abc import Iterator
from typing import Any

import numpy as np

from orbis_ray.data.images.collection import MadeImages
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.manifest import Labels, Split
from orbis_ray.data.text import read_bytes
from orbis_ray.errors import InputError

CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
_BATCHES = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
_IMAGE_BYTES = 3 * 32 * 32


def read_batches(folder: str, finder: ImageLister) -> dict[str, Split]:
    splits = {}
    for split, names in _BATCHES.items():
        locations = tuple(f"{folder}/{name}" for name in names)
        identity = [finder.file_digest(location) for location in locations]
        label = np.concatenate([_read_batch(location)[0] for location in locations])
        splits[split] = Split(
            MadeImages.of(f"CIFAR-10 {split}", len(label), _pixels, locations, identity), Labels(label)
        )
    return splits


def _pixels(*locations: str) -> np.ndarray:
    return np.concatenate([_read_batch(location)[1] for location in locations]).transpose(0, 2, 3, 1)


def _read_batch(location: str) -> tuple[np.ndarray, np.ndarray]:
    """A batch file's [N] labels, after the key `labels`, and its uint8 [N, 3, 32, 32] pixels, the long string."""
    labels: list[int] = []
    pixels, in_labels, by_column = None, False, False
    for value in _values(location):
        if isinstance(value, bool):
            by_column = value  # NumPy writes this flag just before an array's bytes
        elif isinstance(value, int):
            if in_labels:
                labels.append(value)
        else:
            in_labels = value == b"labels"
            if len(value) >= _IMAGE_BYTES and len(value) % _IMAGE_BYTES == 0:
                pixels = np.frombuffer(value, np.uint8).reshape((-1, _IMAGE_BYTES), order="F" if by_column else "C")
            if pixels is not None and labels and not in_labels:
                break
    if pixels is None or len(labels) != len(pixels) or not 0 <= min(labels) <= max(labels) < len(CLASSES):
        raise InputError(f"{location} is not a batch of CIFAR-10, with `data` and as many `labels` from 0 to 9")
    return np.array(labels, np.int64), pixels.reshape(-1, 3, 32, 32)


def _values(location: str) -> Iterator[Any]:
    """The booleans, integers and strings (as bytes) that a pickle spells out."""
    try:
        for opcode, value, _ in pickletools.genops(read_bytes(location)):
            if opcode.name in ("NEWTRUE", "NEWFALSE"):
                yield opcode.name == "NEWTRUE"
            elif "INT" in opcode.name or isinstance(value, bytes | bytearray):
                yield value
            elif isinstance(value, str):
                yield value.encode("latin-1")
    except ValueError as error:
        raise InputError(f"{location} is damaged ({str(error)[:100]}). Download it again.") from None
