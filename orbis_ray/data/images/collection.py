"""Ordered collections of images, each image known by a content digest before it is decoded."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from orbis_ray.data.images.decode import FULL_DETAIL, Geometry, UnreadableImage, decode
from orbis_ray.data.inputs import Inputs
from orbis_ray.errors import InputError, StageError
from orbis_ray.graph.code import code_digest
from orbis_ray.store import buckets, files, node_cache
from orbis_ray.store.digest_cache import UNREACHABLE
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest, value_digest

NAME_IN_KEYS = "data.images"

T = TypeVar("T")

WHY_UNREACHABLE = "the file is missing or cannot be opened"
_READ_AHEAD = 256


def unreadable(name: str, reason: str) -> InputError:
    """The error for an image that must be readable and is not."""
    return InputError(f"cannot read the image {name}: {reason}. Replace or remove it.")


class Images(Inputs):
    """Inputs that are pictures, which are decoded only when asked for."""

    kind = "image"
    is_remote = False

    def take(self, rows: np.ndarray) -> "Images":
        raise NotImplementedError

    def open(self, row: int, side: int = 0, detail: int = FULL_DETAIL) -> Image.Image:
        """The picture with enough detail to be scaled to `side` or to `detail`. Raises UnreadableImage."""
        raise NotImplementedError

    def decode_seconds(self) -> float:
        """A rough cost of opening every image on one core."""
        raise NotImplementedError

    def each(self, act: Callable[[int], T], threads: int = 1) -> Iterator[T]:
        """`act` on every row, in order. Images in a bucket are fetched many at a time."""

        def rows() -> Iterator[int]:
            for start in range(0, len(self), _READ_AHEAD):
                self.read_ahead(block := np.arange(start, min(start + _READ_AHEAD, len(self))))
                yield from block.tolist()

        return files.threaded_map(act, rows(), buckets.REQUESTS_AT_ONCE if self.is_remote else threads)

    def read_ahead(self, rows: np.ndarray) -> None:
        """A hint that these are opened next."""

    def square(self, row: int, geometry: Geometry) -> np.ndarray:
        """uint8 [3, size, size], for an image that must be readable."""
        try:
            return geometry.apply(self.open(row, geometry.size))
        except UnreadableImage as error:
            raise unreadable(self.name(row), str(error)) from None

    def pixels(self, geometry: Geometry) -> np.ndarray:
        """uint8 [N, 3, size, size], for images that must all be readable."""
        pixels = np.empty((len(self), 3, geometry.size, geometry.size), np.uint8)
        for row, square in enumerate(self.each(lambda row: self.square(row, geometry))):
            pixels[row] = square
        return pixels


class EncodedImages(Images):
    """Images that are kept as the bytes of image files: loose, or inside a shard."""

    sizes: np.ndarray
    """The [N] sizes of the files, in bytes."""

    def content(self, row: int) -> bytes:
        """The bytes of one image file."""
        raise NotImplementedError

    def open(self, row: int, side: int = 0, detail: int = FULL_DETAIL) -> Image.Image:
        return decode(self.content(row), side, detail)

    def decode_seconds(self) -> float:
        return 1e-4 * len(self) + 4e-8 * float(self.sizes.sum())

    def _digest_of(self, row: int) -> bytes:
        return self.digests[row : row + 1].tobytes()  # an element alone would lose its trailing zeros

    def _fetched(self, row: int, location: str, read: Callable[[], bytes]) -> bytes:
        """What `read` takes from `location`, checked against the digest. Bytes from a bucket are kept on this node."""
        digest, is_remote = self._digest_of(row), files.is_remote(location)
        if is_remote and (content := node_cache.read(digest)) is not None:
            return content
        if content_digest(content := read()) != digest:
            raise StageError(f"{location} changed during the sweep. Run the command again.")
        if is_remote:
            node_cache.offer(node_cache.path_of(digest), content)
        return content


class ImageFiles(EncodedImages):
    """Images that are one file each, on a disk or in a bucket."""

    def __init__(self, locations: Sequence[str] | np.ndarray, sizes: np.ndarray, digests: np.ndarray) -> None:
        self.locations = np.asarray(locations, object)
        self.sizes = sizes
        self.digests = digests
        self.is_remote = bool(len(digests)) and files.is_remote(self.locations[0])

    def take(self, rows: np.ndarray) -> "ImageFiles":
        return ImageFiles(self.locations[rows], self.sizes[rows], self.digests[rows])

    def name(self, row: int) -> str:
        return self.locations[row]

    def content(self, row: int) -> bytes:
        if self._digest_of(row) == UNREACHABLE:
            raise UnreadableImage(WHY_UNREACHABLE)
        return self._fetched(row, self.locations[row], lambda: files.read(self.locations[row]))

    def read_ahead(self, rows: np.ndarray) -> None:
        files.read_ahead(() if self.is_remote else self.locations[rows])


class MadeImages(Images):
    """Images that a function computes. It runs only when pixels are needed, so planning stays quick."""

    def __init__(
        self, label: str, make: Callable[..., np.ndarray], arguments: tuple, rows: np.ndarray, digests: np.ndarray
    ) -> None:
        self._label, self._make, self._arguments, self._rows = label, make, arguments, rows
        self.digests = digests

    @classmethod
    def of(
        cls, label: str, count: int, make: Callable[..., np.ndarray], arguments: tuple, identity: Any
    ) -> "MadeImages":
        """The `count` images, uint8 [count, height, width, 3], that the module-level `make(*arguments)` returns.

        The arguments are hashable. `identity` is a JSON value that, with the code of `make`, fixes the pixels:
        the settings, and the digests (never the paths) of the files that it reads.
        """
        whole = bytes.fromhex(value_digest([identity, make.__name__, code_digest((make.__module__,))]))
        # Open images are ordered by digest, so its first half leaves the code out: an edit must not shuffle them.
        seeds, half = (bytes.fromhex(value_digest([identity, make.__name__])), whole), DIGEST_DTYPE.itemsize // 2
        halves = [np.random.default_rng(list(seed)).integers(0, 256, (count, half), np.uint8) for seed in seeds]
        return cls(label, make, (whole, *arguments), np.arange(count), np.hstack(halves).ravel().view(DIGEST_DTYPE))

    def take(self, rows: np.ndarray) -> "MadeImages":
        return MadeImages(self._label, self._make, self._arguments, self._rows[rows], self.digests[rows])

    def name(self, row: int) -> str:
        return f"{self._label} #{self._rows[row]}"

    def open(self, row: int, side: int = 0, detail: int = FULL_DETAIL) -> Image.Image:
        return Image.fromarray(_made(self._make, *self._arguments)[self._rows[row]])

    def pixels(self, geometry: Geometry) -> np.ndarray:
        made = _made(self._make, *self._arguments)
        if geometry.centre == 1 and made.shape[1:3] == (geometry.size, geometry.size):
            return np.ascontiguousarray(made.transpose(0, 3, 1, 2)[self._rows])
        return super().pixels(geometry)

    def decode_seconds(self) -> float:
        return 2e-5 * len(self)


@lru_cache(maxsize=4)
def _made(make: Callable[..., np.ndarray], _identity: bytes, *arguments: Any) -> np.ndarray:
    return make(*arguments)


class AlteredImages(Images):
    """Images that are `originals` after the module-level `alter(picture, *arguments)`.

    The arguments are JSON values.
    """

    def __init__(self, originals: Images, alter: Callable[..., Image.Image], arguments: tuple) -> None:
        self._originals, self._alter, self._arguments = originals, alter, arguments
        self.is_remote = originals.is_remote
        change = bytes.fromhex(value_digest([arguments, alter.__name__, code_digest((alter.__module__,))]))
        as_bytes = np.ascontiguousarray(originals.digests).view(np.uint8).reshape(-1, len(change))
        self.digests = (as_bytes ^ np.frombuffer(change, np.uint8)).ravel().view(DIGEST_DTYPE)

    def take(self, rows: np.ndarray) -> "AlteredImages":
        return AlteredImages(self._originals.take(rows), self._alter, self._arguments)

    def name(self, row: int) -> str:
        return self._originals.name(row)

    def open(self, row: int, side: int = 0, detail: int = FULL_DETAIL) -> Image.Image:
        return self._alter(self._originals.open(row, side, detail), *self._arguments)

    def read_ahead(self, rows: np.ndarray) -> None:
        self._originals.read_ahead(rows)

    def decode_seconds(self) -> float:
        return self._originals.decode_seconds() + 3e-5 * len(self)


class JoinedImages(Images):
    """Several collections, one after another."""

    def __init__(self, parts: Sequence[Images], order: np.ndarray | None = None) -> None:
        self._parts = parts
        self.is_remote = any(part.is_remote for part in parts)
        self._starts = np.cumsum([0, *map(len, parts)])
        self._order = np.arange(self._starts[-1]) if order is None else order
        self.digests = np.concatenate([part.digests for part in parts])[self._order]

    def _find(self, row: int) -> tuple[Images, int]:
        part = int(np.searchsorted(self._starts, self._order[row], "right")) - 1
        return self._parts[part], self._order[row] - self._starts[part]

    def take(self, rows: np.ndarray) -> "JoinedImages":
        kept, order = np.unique(self._order[rows], return_inverse=True)
        by_part = np.split(kept, np.searchsorted(kept, self._starts[1:-1]))
        return JoinedImages([p.take(k - s) for p, k, s in zip(self._parts, by_part, self._starts, strict=False)], order)

    def name(self, row: int) -> str:
        part, row = self._find(row)
        return part.name(row)

    def open(self, row: int, side: int = 0, detail: int = FULL_DETAIL) -> Image.Image:
        part, row = self._find(row)
        return part.open(row, side, detail)

    def read_ahead(self, rows: np.ndarray) -> None:
        for part, start in zip(self._parts, self._starts, strict=False):
            places = self._order[rows] - start
            part.read_ahead(places[(places >= 0) & (places < len(part))])

    def decode_seconds(self) -> float:
        return sum(part.decode_seconds() for part in self._parts)
