"""Images inside WebDataset tar shards and Parquet shards, which are read where they lie."""

import io
import itertools
import tarfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from orbis_ray.data.images.collection import EncodedImages, Images
from orbis_ray.data.images.listing import is_image, is_litter
from orbis_ray.data.tables.parquet import ParquetImages, column_contents, image_columns, is_parquet
from orbis_ray.errors import InputError
from orbis_ray.store import files
from orbis_ray.store.hashing import DIGEST_DTYPE

SHARD_SUFFIXES = (".tar", ".parquet")
COMPRESSED_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".zip")
_IMAGE_COLUMNS = ("image", "img", "jpg", "jpeg", "png", "webp")
_IMAGE_FIELDS = ("", "image", "img", "rgb", "color", "colour", "input")
"""What stands between a sample's key and the extension of its image, best first. In `7.jpg` that is nothing."""
_BUFFER_BYTES = 4 << 20


class Member(NamedTuple):
    """One image of a shard, or one file."""

    content: bytes
    start: int = 0
    """The image's first byte in a tar, or its row in a Parquet file."""
    name: str = ""
    """The image's name in a tar, or its column in a Parquet file."""


def members(shard: str) -> Iterator[Member]:
    """A shard's images, in one pass over it. Captions, labels, masks and other columns are passed over."""
    if is_parquet(shard):
        if column := _image_column(shard):
            yield from (Member(content, row, column) for row, content in enumerate(column_contents(shard, column)))
        return
    for _, sample in itertools.groupby(_tar_members(shard), lambda member: _key_and_field(member.name)[0]):
        yield from _images_of(list(sample))


def _key_and_field(name: str) -> tuple[str, str]:
    """`a/7.mask.png` is the field `mask` of the sample `a/7`. A part with a digit, as in `cat.12.jpg`, is no field."""
    stem = name.rpartition(".")[0]
    key, _, field = stem.rpartition(".")
    is_field = key and field.replace("_", "").isalpha()
    return (key, field.lower()) if is_field else (stem, "")


def _images_of(sample: list[Member]) -> list[Member]:
    """The one image of a WebDataset sample. Names such as `St.Louis.jpg` show no sample, so all of those stay."""
    for field in _IMAGE_FIELDS:
        if found := [member for member in sample if _key_and_field(member.name)[1] == field]:
            # Of `7.jpg` and `7.png`, the second is the mask: a mask cannot bear JPEG's losses.
            return [min(found, key=lambda member: not member.name.lower().endswith((".jpg", ".jpeg")))]
    return sample


def _tar_members(shard: str) -> Iterator[Member]:
    try:
        with (
            io.BufferedReader(files.opened(shard), _BUFFER_BYTES) as file,
            tarfile.open(mode="r:", fileobj=file) as tar,
        ):
            end = 0
            for member in tar:
                end = member.offset_data + member.size
                name = member.name.removeprefix("./")
                if member.isreg() and is_image(name) and not any(map(is_litter, name.split("/"))):
                    file.seek(member.offset_data)
                    yield Member(file.read(member.size), member.offset_data, name)
            # tarfile takes a missing or damaged header for the end, which would lose all later images without a word.
            file.seek(end + -end % tarfile.BLOCKSIZE)
            if len(rest := file.read(_BUFFER_BYTES)) < tarfile.BLOCKSIZE or rest.strip(b"\0"):
                raise tarfile.ReadError(f"it breaks off after {end:,} bytes")
    except (tarfile.TarError, OSError) as error:
        raise InputError(f"{shard} is not a whole, uncompressed tar file ({error}). Replace or remove it.") from None


def _image_column(shard: str) -> str | None:
    """The column of images. None for a file of metadata alone, as img2dataset writes beside its tars."""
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


class TarImages(EncodedImages):
    """Images in one tar file. Opening one reads only its own bytes."""

    def __init__(self, shard: str, index: np.ndarray) -> None:
        self._shard, self._index = shard, index
        self.digests, self.sizes = index["digest"], index["size"]
        self.is_remote = files.is_remote(shard)

    def take(self, rows: np.ndarray) -> "TarImages":
        return TarImages(self._shard, self._index[rows])

    def name(self, row: int) -> str:
        return f"{self._shard}/{self._index['name'][row].decode()}"

    def content(self, row: int) -> bytes:
        def read() -> bytes:
            with files.opened(self._shard) as file:
                return file.read_at(int(self.sizes[row]), int(self._index["start"][row]))

        return self._fetched(row, self._shard, read)
