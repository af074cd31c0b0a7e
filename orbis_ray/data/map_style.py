"""A map-style torch `Dataset`, or anything else with a length and numbered items, as the inputs of a split.

Such an object says nothing of its content, so every item is read and hashed. Texts and vectors are then held in memory.
Images are read again when their pixels are needed, and must still match their digests. Nothing here imports torch.
"""

import pickle
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from orbis_ray.data.images.collection import Images
from orbis_ray.data.images.decode import FULL_DETAIL, as_rgb
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.errors import InputError, StageError
from orbis_ray.store.hashing import DIGEST_DTYPE, array_digest

_READ_TWICE = 32
"""How many items are read a second time, to find a random transform before anything is stored."""
_ROUNDING = 1e-3
_NOT_REPEATABLE = "is different each time that it is read. Take out any random transform, and set train.augment"
_one_reader = threading.Lock()
"""The lock around reading an item, since a `Dataset` expects a process to itself and may keep a file open."""

Value = np.ndarray | tuple[str, ...]
"""One input: uint8 [height, width, 3], float32 [length], or its one or two texts."""


def read_items(dataset: Any) -> tuple[Inputs, list[Any]]:
    """The inputs of a data set whose items are `input` or `(input, label, ...)`, and each item's label or None."""
    reader = _Reader(dataset)
    values, labels, digests, size = [], [], [], 0
    for value, label in reader:
        labels.append(label)
        if _kind(value) == "an image":
            digests.append(_digest(value))
            size += np.size(value)
        else:
            values.append(value)
    names = [f"{reader.name} #{row}" for row in range(len(labels))]
    if digests:
        return ItemImages(reader, np.arange(len(labels)), np.array(digests, DIGEST_DTYPE), size / len(labels)), labels
    if isinstance(values[0], np.ndarray):
        return Vectors(np.stack(values), names), labels
    first, *second = zip(*values, strict=True)
    return Texts(first, second[0] if second else None, names), labels


class ItemImages(Images):
    """The images of a map-style data set, by their numbers in it."""

    def __init__(self, reader: "_Reader", items: np.ndarray, digests: np.ndarray, mean_bytes: float) -> None:
        self._reader, self._items, self.digests, self._mean_bytes = reader, items, digests, mean_bytes

    def take(self, rows: np.ndarray) -> "ItemImages":
        return ItemImages(self._reader, self._items[rows], self.digests[rows], self._mean_bytes)

    def name(self, row: int) -> str:
        return f"{self._reader.name} #{self._items[row]}"

    def open(self, row: int, side: int = 0, detail: int = FULL_DETAIL) -> Image.Image:
        pixels = self._reader.item(int(self._items[row]))[0]
        if _digest(pixels) != self.digests[row : row + 1].tobytes():
            raise StageError(f"{self.name(row)} changed during the sweep, or {_NOT_REPEATABLE}.")
        return Image.fromarray(np.asarray(pixels))

    def decode_seconds(self) -> float:
        return len(self) * (1e-4 + 1e-8 * self._mean_bytes)

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets the data set itself or, if Python cannot send that, the pixels of these rows alone."""
        if self._reader.can_be_sent:
            return vars(self)
        pixels = {item: self._reader.item(item)[0] for item in self._items.tolist()}
        return vars(self) | {"_reader": _Reader(pixels, self._reader.name)}


class _Reader:
    """Turns a data set's items into plain values, and names the item in any error."""

    def __init__(self, dataset: Any, name: str = "") -> None:
        self._dataset, self.name = dataset, name or type(dataset).__name__
        if isinstance(dataset, str) or not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise InputError(
                f"a split's inputs cannot be a {self.name}. Give images, Texts, Vectors, or a map-style Dataset, "
                "which has __len__ and __getitem__."
            )

    def __iter__(self) -> Iterator[tuple[Value, Any]]:
        if not len(self._dataset):
            raise InputError(f"a split's {self.name} is empty")
        count, expected = len(self._dataset), _kind(self.item(0)[0])
        checked = set(np.linspace(0, count - 1, _READ_TWICE).astype(int).tolist())
        for number in range(count):
            value, label = self.item(number)
            if _kind(value) != expected:
                raise InputError(f"{self.name} #{number} is {_kind(value)}, and #0 is {expected}")
            if number in checked and _digest(value) != _digest(self.item(number)[0]):
                raise InputError(f"{self.name} #{number} {_NOT_REPEATABLE}.")
            yield value, label

    def item(self, number: int) -> tuple[Value, Any]:
        with _one_reader:
            item = self._dataset[number]
            try:
                return _input_and_label(item)
            except ValueError as error:
                raise InputError(f"{self.name} #{number}: {error}") from None

    @cached_property
    def can_be_sent(self) -> bool:
        """Whether the data set can go to a worker, which one with a lambda or an open file cannot."""
        try:
            pickle.dumps(self._dataset)
        except Exception:  # it is the user's object, which may raise anything
            return False
        return True


def _input_and_label(item: Any) -> tuple[Value, Any]:
    if not isinstance(item, tuple):
        return _value(item), None
    if len(item) > 1 and isinstance(item[1], str):
        raise ValueError("a label is a class's number, and a pair of texts is given as ((first, second), label)")
    return _value(item[0]), item[1] if len(item) > 1 else None


def _value(given: Any) -> Value:
    if isinstance(given, str):
        return (given,)
    if isinstance(given, tuple | list) and len(given) == 2 and all(isinstance(each, str) for each in given):
        return tuple(given)
    if isinstance(given, Image.Image):
        if given.mode.startswith(("I", "F")):
            raise ValueError("give an image of more than 8 bits as an array of floats from 0 to 1")
        return np.asarray(as_rgb(given))
    is_tensor = hasattr(given, "detach")
    if is_tensor:
        given = (given.float() if given.is_floating_point() else given).detach().cpu().numpy()
    array = np.asarray(given)
    if array.dtype.kind not in "buif" or array.ndim not in (1, 2, 3):
        raise ValueError(f"an input is an image, a vector or a text, and this {type(given).__name__} is none of those")
    if array.ndim > 1:
        return _pixels(array, channels_first=is_tensor)
    if np.isinf(vector := array.astype(np.float32)).any():
        raise ValueError("it holds an infinite number")
    return vector


def _pixels(array: np.ndarray, channels_first: bool) -> np.ndarray:
    """uint8 [height, width, 3]. `channels_first` settles a shape that could be read either way."""
    if array.ndim == 2:
        array = array[..., None]
    elif array.shape[0] in (1, 3) and (channels_first or array.shape[2] not in (1, 3)):
        array = array.transpose(1, 2, 0)
    if array.shape[2] not in (1, 3):
        raise ValueError(f"an image has 1 or 3 channels, and this has the shape {array.shape}")
    if array.dtype != np.uint8:
        low, high = array.min(), array.max()
        if not (array.dtype.kind in "bf" and low >= -_ROUNDING and high <= 1 + _ROUNDING):
            raise ValueError(
                f"an image is uint8, or floats from 0 to 1, and this is {array.dtype} from {low:.3g} to {high:.3g}. "
                "Take out any Normalize transform, and set train.normalize"
            )
        array = np.rint(255 * array.astype(np.float32).clip(0, 1)).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(array, (*array.shape[:2], 3)))


def _kind(value: Value) -> str:
    if isinstance(value, tuple):
        return "a text" if len(value) == 1 else "a pair of texts"
    return "an image" if value.ndim == 3 else f"a vector of length {len(value)}"


def _digest(value: Value) -> bytes:
    return bytes.fromhex(array_digest(np.asarray(value)))
