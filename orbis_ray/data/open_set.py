"""The unlabelled open set."""

from typing import ClassVar

from orbis_ray.data.finder import ImageFinder
from orbis_ray.data.images import Images, JoinedImages
from orbis_ray.data.list_file import read_list
from orbis_ray.errors import InputError
from orbis_ray.settings import Settings
from orbis_ray.store import files

_MOST_ABSENT = 0.5
"""A listed file that is missing is skipped as unreadable, unless so many are that the list must be wrong."""
_WEBVISION_PARTS = ("flickr", "google")
_EXPECTED = (
    "An open set is a folder with images at any depth, or a text file with one path on each line. The paper's is "
    "WebVision 1.0 (https://data.vision.ee.ethz.ch/cvl/webvision), unpacked as google/q0001/..., flickr/ and info/."
)


class OpenSettings(Settings):
    paths: ClassVar[tuple[str, ...]] = ("root",)

    root: str | None = None
    """The open set: any folder of images, or a file that lists them."""


def read_open_set(settings: OpenSettings, finder: ImageFinder) -> Images:
    return open_images(str(settings.root), "open.root", finder)


def open_images(root: str, setting: str, finder: ImageFinder) -> Images:
    if files.is_folder(root):
        images = _in_folder(root, finder)
    elif files.stat(root):
        images = finder.listed(root, read_list(root), _MOST_ABSENT)
    else:
        raise InputError(f"{setting}: there is no folder or list file {root}{files.near_miss(root)}. {_EXPECTED}")
    if not len(images):
        raise InputError(f"{setting}: {root} holds no images. {_EXPECTED}")
    return images


def _in_folder(root: str, finder: ImageFinder) -> Images:
    """WebVision's archives unpack side by side, and only its training images are the open set."""
    if not any(files.stat(f"{root}/info/train_filelist_{part}.txt") for part in _WEBVISION_PARTS):
        return finder.folder(root)
    return JoinedImages([finder.folder(f"{root}/{part}") for part in _WEBVISION_PARTS])
