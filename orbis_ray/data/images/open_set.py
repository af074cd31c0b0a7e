"""The unlabelled open set: finding its files and shards."""

import fnmatch
import itertools
import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from orbis_ray.data.images.collection import ImageFiles, Images, JoinedImages
from orbis_ray.data.images.list_file import read_list
from orbis_ray.data.images.listing import ImageLister, files_in, files_listed, holds_image, is_litter
from orbis_ray.data.images.shards import COMPRESSED_SUFFIXES, SHARD_SUFFIXES, index_of, members, shard_images
from orbis_ray.data.tables.parquet import image_columns, is_parquet
from orbis_ray.errors import InputError
from orbis_ray.settings import Settings
from orbis_ray.store import files
from orbis_ray.store.files import FileStat
from orbis_ray.store.hashing import content_digest

_MOST_ABSENT = 0.5
"""A listed file that is missing is skipped as unreadable, unless so many are that the list must be wrong."""
_ARCHIVE_SUFFIXES = SHARD_SUFFIXES + COMPRESSED_SUFFIXES
_PATTERN = re.compile(r"[*?\[{]")
_MOST_EXPANDED = 1_000_000
_WEBVISION_PARTS = ("flickr", "google")
_EXPECTED = (
    "An open set is a folder with images, WebDataset .tar shards or .parquet shards at any depth, one such shard, a "
    "pattern such as s-{000..099}.tar, or a text file with one path on each line. The paper's is WebVision 1.0 "
    "(https://data.vision.ee.ethz.ch/cvl/webvision), unpacked as google/q0001/..., flickr/ and info/."
)


class OpenSettings(Settings):
    """The `open.*` settings."""

    paths: ClassVar[tuple[str, ...]] = ("root",)

    root: str | None = None
    """The open set: a folder of images or of tar or Parquet shards, one shard, a pattern, or a file that lists them."""


@dataclass(frozen=True)
class OpenFiles:
    """The files of an open set, before any is read."""

    root: str
    setting: str
    """The setting that named the open set, for messages."""
    loose: list[FileStat]
    shards: list[FileStat]

    @classmethod
    def find(cls, root: str, setting: str) -> "OpenFiles":
        """List a folder, read a list, or find the files of a pattern."""
        if files.is_folder(root):
            stats = _in_folder(root)
        elif not (stat := files.stat(root)) and _PATTERN.search(root):
            stats = _matching(root, setting)
        elif not stat:
            raise InputError(f"{setting}: there is no folder or list file {root}{files.near_miss(root)}. {_EXPECTED}")
        else:
            is_archive = bool(image_columns(root)) if is_parquet(root) else _is_archive(root)
            stats = [stat] if is_archive else files_listed(root, read_list(root), _MOST_ABSENT)
        archives = [stat for stat in stats if _is_archive(stat.location)]
        loose = [stat for stat in stats if not _is_archive(stat.location)] if archives else stats
        found = cls(root, setting, loose, [s for s in archives if s.location.lower().endswith(SHARD_SUFFIXES)])
        compressed = [stat.location for stat in archives if stat.location.lower().endswith(COMPRESSED_SUFFIXES)]
        # Beside loose images, an archive is usually what they were unpacked from. Beside shards, it is one more.
        if compressed and (found.shards or not loose):
            raise InputError(
                f"{setting}: {compressed[0]} is compressed, so a selected image cannot be read without all that "
                "comes before it. Decompress it to a plain .tar, or unpack it."
            )
        if not stats:
            raise found.without_images()
        return found

    def without_images(self) -> InputError:
        """The error for an open set that turns out to be empty."""
        return InputError(f"{self.setting}: {self.root} holds no images. {_EXPECTED}")

    def loose_images(self, digests: np.ndarray) -> ImageFiles:
        """The loose files, given their digests."""
        sizes = np.array([stat.size for stat in self.loose], np.int64).clip(0)
        return ImageFiles([stat.location for stat in self.loose], sizes, digests)

    def joined(self, loose: ImageFiles, indexes: list[np.ndarray]) -> Images:
        """All the images, given each shard's index."""
        shards = [shard_images(s.location, index) for s, index in zip(self.shards, indexes, strict=True) if len(index)]
        if not shards and not len(loose):
            raise self.without_images()
        return JoinedImages([loose, *shards]) if shards else loose


def open_images(root: str, setting: str, finder: ImageLister) -> Images:
    """The images of an open set, read in this process. A sweep has its workers read `open.root` instead."""
    found = OpenFiles.find(root, setting)
    indexes = [
        index_of([(content_digest(each.content), len(each.content), *each[1:]) for each in members(shard.location)])
        for shard in found.shards
    ]
    return found.joined(found.loose_images(finder.cache.digests(root, found.loose)), indexes)


def _in_folder(root: str) -> list[FileStat]:
    """WebVision's archives unpack side by side, and only its training images are the open set."""
    if any(files.stat(f"{root}/info/train_filelist_{part}.txt") for part in _WEBVISION_PARTS):
        return [stat for part in _WEBVISION_PARTS for stat in files_in(f"{root}/{part}", holds_image)]
    return files_in(root, lambda stat: _is_archive(stat.location) or holds_image(stat))


def _matching(pattern: str, setting: str) -> list[FileStat]:
    """The files of a pattern. Each name that its braces spell must exist, so that no shard goes missing unseen."""
    from braceexpand import braceexpand

    try:
        names = list(itertools.islice(braceexpand(pattern, escape=False), _MOST_EXPANDED + 1))
    except ValueError:
        raise InputError(f"{setting}: the braces in {pattern} do not pair up") from None
    if len(names) > _MOST_EXPANDED:
        raise InputError(f"{setting}: {pattern} spells more than {_MOST_EXPANDED:,} names")
    found: dict[str, FileStat] = {}
    for name in names:
        locations = _globbed(name)
        if not locations:
            raise InputError(f"{setting}: there is no file {name}{files.near_miss(name)}")
        for location in locations:
            stat = files.stat(location)
            stats = [stat] if stat else _in_folder(location)
            found |= {each.location: each for each in stats if _is_archive(each.location) or holds_image(each)}
    return [found[location] for location in sorted(found)]


def _globbed(pattern: str) -> list[str]:
    """The files and folders that a glob names, on disk or in a bucket."""
    if files.stat(pattern) or files.is_folder(pattern):
        return [pattern]
    if not _PATTERN.search(pattern):
        return []
    parent, _, last = pattern.rpartition("/")
    folders = filter(files.is_folder, _globbed(parent or "/"))
    return [
        f"{folder.rstrip('/')}/{name}"
        for folder in folders
        for name in files.children(folder)
        if (name == last or fnmatch.fnmatchcase(name, last)) and not is_litter(name)
    ]


def _is_archive(location: str) -> bool:
    return location.lower().endswith(_ARCHIVE_SUFFIXES)
