"""The interface of a data set, and the settings that all of them share."""

import textwrap
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from orbis_ray.data.decode import Geometry
from orbis_ray.data.extra import ExtraSettings, with_extra_images
from orbis_ray.data.finder import ImageFinder, refuse_empty_files
from orbis_ray.data.images import Images
from orbis_ray.data.manifest import Manifest
from orbis_ray.data.subsets import SubsetSettings, with_fewer_images
from orbis_ray.data.text import contents, why_not_a_folder
from orbis_ray.errors import InputError
from orbis_ray.registry import Registry
from orbis_ray.settings import Count, Positive, PositiveShare
from orbis_ray.store import files


class DataSettings(ExtraSettings, SubsetSettings):
    paths: ClassVar[tuple[str, ...]] = ("root", "extra")

    root: str | None = None
    """Where the data lies."""
    size: Count = 224
    """The side, in pixels, that images are scaled to."""
    fit: Literal["squash", "crop"] = "squash"
    """How an oblong image becomes square: by losing its aspect, or its ends."""
    centre: PositiveShare = 1.0
    """The share of each side, around the centre, that is kept before scaling."""
    white: Positive | None = None
    """The pixel value that is white in images of more than 8 bits; by default, found from the training images."""
    unreadable: Literal["stop", "skip"] = "stop"
    """What an unreadable labelled image does: stop the sweep, which names them all, or get left out and counted."""
    keep_copies: bool = False
    """Keep the training inputs that copy held-out ones, and the validation inputs that copy test ones."""

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.size, self.fit, self.centre)


class Dataset:
    """A reader. It lists images and labels, decodes nothing, writes nothing and imports no torch."""

    name: ClassVar[str]
    Settings: ClassVar[type[DataSettings]] = DataSettings
    """The `data.*` settings."""
    has_open_set: ClassVar[bool] = False
    layout: ClassVar[str] = ""
    """What `data.root` holds and where that comes from, shown when it is not found."""

    def __init__(self, settings: Any, rho: float | None, finder: ImageFinder) -> None:
        self.settings = settings
        self.rho = rho
        self.finder = finder

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The data set's recipe as dotted settings. `given` is what the user wrote for the cell, not yet checked."""
        return {}

    def read(self) -> Manifest:
        """Raises InputError if the files, or `rho`, do not suit this data set."""
        raise NotImplementedError

    def open_set(self) -> Images:
        """The open set that serves when `open.root` is not given, if `has_open_set`."""
        raise NotImplementedError

    def load(self) -> Manifest:
        manifest = self.read()
        manifest.check(self.settings.root or self.name)
        if (fewer := with_fewer_images(manifest, self.settings)) is not manifest:
            fewer.check(
                f"what data.fraction, data.val_fraction and data.keep_* leave of {self.settings.root or self.name}"
            )
        manifest = with_extra_images(fewer, self.settings, self.finder)
        for split in manifest.splits.values():
            refuse_empty_files(split.images)
        return manifest

    def refuse_rho(self, reason: str = "its share of conflicting images is fixed by its files") -> None:
        if self.rho is not None:
            raise InputError(f"rho: {self.name} takes no rho, since {reason}. Remove it.")

    def root_folder(self) -> str:
        if self.settings.root is None:
            raise self.not_found("it is not set")
        if not files.is_folder(self.settings.root):
            raise self.not_found(why_not_a_folder(self.settings.root))
        return self.settings.root

    def find_root(self, signs: Sequence[str], inside: Sequence[str] = ()) -> str:
        """`data.root`, or else the folder `inside` it that an archive unpacks to, whichever holds one of `signs`."""
        root = self.root_folder()
        for folder in (root, *(f"{root}/{name}" for name in inside)):
            if any(files.is_folder(f"{folder}/{sign}") or files.stat(f"{folder}/{sign}") for sign in signs):
                return folder
        raise self.not_found(contents(root))

    def not_found(self, problem: str) -> InputError:
        layout = textwrap.indent(textwrap.dedent(self.layout).strip("\n"), "  ")
        return InputError(f"data.root: {problem}. The data set '{self.name}' expects:\n{layout}")


DATASETS: Registry[Dataset] = Registry("data set", "orbis_ray.data.sets")
