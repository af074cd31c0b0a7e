"""Finding image files and their digests."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from orbis_ray.data.images.collection import ImageFiles
from orbis_ray.errors import InputError
from orbis_ray.store import files
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.files import FileStat

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2"),
    *(".heic", ".heif"),  # photos that Pillow cannot read: better reported than passed over
)
# Sidecar files, which are too many to look into, and backups and thumbnails, which repeat another image.
_OTHER_SUFFIXES = (
    *(".txt", ".json", ".xml", ".csv", ".xmp", ".aae", ".npy", ".npz", ".mat", ".pt", ".md", ".yaml", ".caption"),
    *("~", ".bak", ".orig", "_original", ".thm", ".part", ".crdownload", ".tmp"),
)
_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_LITTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


class ImageLister:
    """What a reader uses to turn locations into images. Each folder is walked once per sweep."""

    def __init__(self, cache: DigestCache) -> None:
        self.cache = cache
        self._folders: dict[str, ImageFiles] = {}

    def folder(self, folder: str) -> ImageFiles:
        """The images at any depth below `folder`, sorted by path, without hidden files and system litter."""
        if folder not in self._folders:
            self._folders[folder] = self._images(folder, files_in(folder, holds_image))
        return self._folders[folder]

    def listed(self, source: str, locations: Sequence[str], absent_share: float = 0) -> ImageFiles:
        """The images that the file `source` lists, in its order. Up to `absent_share` of them may be missing."""
        return self._images(f"{source} (listed)", files_listed(source, locations, absent_share))

    def file_digest(self, location: str) -> str:
        """The digest of any one file's content, in hexadecimal."""
        stat = files.stat(location)
        if stat is None:
            raise InputError(f"there is no file {location}")
        return self.cache.digests(location, [stat]).tobytes().hex()

    def _images(self, source: str, stats: Sequence[FileStat]) -> ImageFiles:
        sizes = np.array([stat.size for stat in stats], np.int64).clip(0)
        return ImageFiles([stat.location for stat in stats], sizes, self.cache.digests(source, stats))


def files_in(folder: str, wanted: Callable[[FileStat], bool]) -> list[FileStat]:
    """The wanted files at any depth below `folder`, sorted by path, without hidden files and system litter."""
    try:
        stats = list(filter(wanted, files.walk(folder, is_litter)))
        for stat in stats:
            stat.location.encode()
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error}") from None
    except UnicodeError as error:
        name = getattr(error, "object", folder)
        raise InputError(f"the file name {name!a} is not UTF-8 text. Rename the file.") from None
    return stats


def files_listed(source: str, locations: Sequence[str], absent_share: float) -> list[FileStat]:
    """The files that `source` lists, in its order. Up to `absent_share` of them may be missing."""
    try:
        stats = look_for(locations)
    except OSError as error:
        raise InputError(f"cannot look for the files that {source} lists: {error}") from None
    absent = [stat.location for stat in stats if stat.size == files.ABSENT]
    if len(absent) > absent_share * len(stats):
        others = f" and {len(absent) - 1:,} more files that do" if len(absent) > 1 else ", which does"
        is_a_list = absent_share and len(absent) == len(stats)
        advice = " Its paths start from its own folder." if is_a_list else ""
        raise InputError(f"{source} lists {absent[0]}{others} not exist.{advice}")
    return stats


def look_for(locations: Sequence[str]) -> list[FileStat]:
    """Each file's size and time. macOS stores an accent apart from its letter, so both encodings are tried."""
    stats = files.stats(locations)
    for form in ("NFC", "NFD"):
        rows = [row for row, stat in enumerate(stats) if stat.size == files.ABSENT and not stat.location.isascii()]
        respelt = files.stats([unicodedata.normalize(form, locations[row]) for row in rows])
        for row, stat in zip(rows, respelt, strict=True):
            stats[row] = stats[row] if stat.size == files.ABSENT else stat
    return stats


def is_image(name: str) -> bool:
    """Whether the extension is that of an image."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def holds_image(stat: FileStat) -> bool:
    """Whether a file is an image. Downloads often have no extension, or one such as `.php`; their first bytes tell."""
    if is_image(stat.location):
        return True
    if stat.size <= 0 or stat.location.lower().endswith(_OTHER_SUFFIXES):
        return False
    try:
        return bool(_SIGNATURE.match(files.read(stat.location, 12)))
    except (PermissionError, FileNotFoundError, UnicodeError):
        return False


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or was left by an operating system."""
    return name.startswith(".") or name in _LITTER
