"""Images inside WebDataset tar shards and Parquet shards, which are read where they lie."""

import io
import tarfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from orbis_ray.data.decode import FULL_DETAIL, decode
from orbis_ray.data.finder import is_image, is_litter
from orbis_ray.data.images import Images
from orbis_ray.data.parquet import ParquetImages, column_contents, image_columns, is_parquet
from orbis_ray.errors import InputError, StageError
from orbis_ray.store import files, node_cache
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest

COMPRESSED_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".zip")
_IMAGE_COLUMNS = ("image", "img", "jpg", "jpeg", "png", "webp")
_BUFFER_BYTES = 4 << 20


def is_shard(location: str) -> bool:
    """Whether the file's extension says tar or Parquet."""
    return is_parquet(location) or location.lower().endswith(".tar")


class Member(NamedTuple):
    """One image of a shard, or one file."""

    content: bytes
    start: int = 0
    """Its first byte in a tar, or its row in a Parquet file."""
    name: str = ""
    """Its name in a tar, or its column in a Parquet file."""


def members(shard: str) -> Iterator[Member]:
    """A shard's images, in one pass over it. Captions, labels and other columns are passed over."""
    if is_parquet(shard):
        if column := _image_column(shard):
            yield from (Member(content, row, column) for row, content in enumerate(column_contents(shard, column)))
        return
    try:
        with (
            io.BufferedReader(files.opened(shard), _BUFFER_BYTES) as file,
            tarfile.open(mode="r:", fileobj=file) as tar,
        ):
            for member in tar:
                name = member.name.removeprefix("./")
                if member.isreg() and is_image(name) and not any(map(is_litter, name.split("/"))):
                    file.seek(member.offset_data)
                    yield Member(file.read(member.size), member.offset_data, name)
    except (tarfile.TarError, OSError) as error:
        raise InputError(f"{shard} is not a whole, uncompressed tar file ({error}). Replace or remove it.") from None


def _image_column(shard: str) -> str | None:
    """None for a file of metadata alone, such as those that img2dataset writes beside its tars."""
    columns = image_columns(shard)
    named = [column for column in columns if column.lower() in _IMAGE_COLUMNS]
    if not named and len(columns) > 1:
        raise InputError(
            f"{shard} has files in the columns {', '.join(columns)}. Name the one with the images 'image'."
        )
    return next(iter(named or columns), None)


def index_of(rows: Sequence[tuple[bytes, int, int, str]]) -> np.ndarray:
    """The record array that finds a shard's images again, from each one's digest, size, start and name."""
    names = [name.encode(errors="backslashreplace") for *_, name in rows]
    fields = [("digest", DIGEST_DTYPE), ("size", "<i8"), ("start", "<i8"), ("name", f"S{max([1, *map(len, names)])}")]
    return np.array([(*row[:3], name) for row, name in zip(rows, names, strict=True)], fields)


def shard_images(shard: str, index: np.ndarray) -> Images:
    """The images that this index, which is not empty, finds in the shard."""
    if is_parquet(shard):
        return ParquetImages(shard, index["name"][0].decode(), index["start"], index["size"], index["digest"])
    return TarImages(shard, index)


class TarImages(Images):
    """Images in one tar file. Opening one reads only its own bytes."""

    def __init__(self, shard: str, index: np.ndarray) -> None:
        self._shard, self._index = shard, index
        self.is_remote = files.is_remote(shard)

    @property
    def digests(self) -> np.ndarray:  # type: ignore[override]
        return self._index["digest"]

    def take(self, rows: np.ndarray) -> "TarImages":
        return TarImages(self._shard, self._index[rows])

    def name(self, row: int) -> str:
        return f"{self._shard}/{self._index['name'][row].decode()}"

    def open(self, row: int, side: int = 0, detail: int = FULL_DETAIL) -> Image.Image:
        digest = self.digests[row : row + 1].tobytes()
        content = node_cache.read(digest) if self.is_remote else None
        if content is None:
            with files.opened(self._shard) as file:
                content = file.read_at(int(self._index["size"][row]), int(self._index["start"][row]))
            if content_digest(content) != digest:
                raise StageError(f"{self._shard} changed during the sweep. Run the command again.")
            if self.is_remote:
                node_cache.offer(node_cache.path_of(digest), content)
        return decode(content, side, detail)

    def decode_seconds(self) -> float:
        return 1e-4 * len(self) + 4e-8 * float(self._index["size"].sum())
