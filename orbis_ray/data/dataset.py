"""The interface of a data set, and the settings that all of them share."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import field_validator

from orbis_ray.data.extra import ExtraSettings, with_extra_images
from orbis_ray.data.images.collection import Images
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.manifest import Manifest, Split
from orbis_ray.data.subsets import SubsetSettings, with_fewer_images
from orbis_ray.data.text import contents, why_not_a_folder
from orbis_ray.errors import InputError
from orbis_ray.registry import Registry
from orbis_ray.settings import Count, Positive, PositiveShare
from orbis_ray.store import files


class DataSettings(ExtraSettings, SubsetSettings):
    """The `data.*` settings that every data set has."""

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
    """Keep the training rows that copy a held-out row or share its unit, and likewise validation rows against test."""
    withhold_bias: Literal["none", "train", "train_and_val", "all"] = "none"
    """The splits whose bias labels are hidden from the sweep, as if nobody had labelled them."""

    @field_validator("withhold_bias", mode="wrap")
    @classmethod
    def _true_means_all(cls, value: Any, handler: Any) -> Any:
        return handler({True: "all", False: "none"}[value] if isinstance(value, bool) else value)

    @property
    def geometry(self) -> Geometry:
        """How a picture becomes the square that a network takes."""
        return Geometry(self.size, self.fit, self.centre, white=self.white)


class Dataset:
    """A reader. It lists inputs and their labels, decodes no image and imports no torch."""

    name: ClassVar[str]
    Settings: ClassVar[type[DataSettings]] = DataSettings
    """The `data.*` settings."""
    has_open_set: ClassVar[bool] = False
    chosen_by: ClassVar[str | None] = None
    """The validation metric by which a benchmark's publishers choose checkpoints, which `select: auto` then follows."""
    layout: ClassVar[str] = ""
    """What `data.root` holds and where that comes from, shown when it is not found."""

    def __init__(self, settings: Any, rho: float | None, finder: ImageLister) -> None:
        self.settings = settings
        self.rho = rho
        self.finder = finder

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The data set's recipe as dotted settings. `given` is what the user wrote for the cell, not yet checked."""
        return {}

    def read(self) -> Manifest:
        """The data set as its files give it. Raises InputError if the files, or `rho`, do not suit this data set."""
        raise NotImplementedError

    def open_set(self) -> Images:
        """The open set that serves when `open.root` is not given, if `has_open_set`."""
        raise NotImplementedError

    def divide(self, manifest: Manifest, copies: np.ndarray | None) -> Manifest:
        """What `read` gave, with any splits that the data comes without."""
        return manifest

    def finish(self, manifest: Manifest) -> Manifest:
        """Any change that must wait until the training rows are settled, such as fitting categories to them."""
        return manifest

    def load(self, copies: np.ndarray | None = None) -> Manifest:
        """The data set as the settings ask for it.

        `copies` is an integer for each row of an earlier manifest's `unsplit`. Rows with equal ones share a split.
        """
        manifest = self.divide(self.read(), copies)
        manifest.check(self.settings.root or self.name)
        if (fewer := with_fewer_images(manifest, self.settings)) is not manifest:
            fewer.check(
                f"what data.fraction, data.val_fraction and data.keep_* leave of {self.settings.root or self.name}"
            )
        manifest = self.finish(with_extra_images(fewer, self.settings, self.finder))
        return _withheld(manifest, self.settings.withhold_bias)

    def refuse_rho(self, reason: str = "its share of conflicting images is fixed by its files") -> None:
        """Refuse a `rho`, for a data set that takes none."""
        if self.rho is not None:
            raise InputError(f"rho: {self.name} takes no rho, since {reason}. Remove it.")

    def root_folder(self) -> str:
        """The folder that `data.root` names. Anything else is refused."""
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
        """An error about `data.root` that shows the layout which the reader expects."""
        layout = textwrap.indent(textwrap.dedent(self.layout).strip("\n"), "  ")
        return InputError(f"data.root: {problem}. The data set '{self.name}' expects:\n{layout}")


def _withheld(manifest: Manifest, which: str) -> Manifest:
    if which == "none":
        return manifest
    hidden = {"train": ["train"], "train_and_val": ["train", "val"], "all": list(manifest.splits)}[which]
    if manifest.splits["train"].labels.label.ndim > 1:
        raise InputError("data.withhold_bias: the metrics of a multi-label task cannot do without bias labels")
    splits = {
        name: Split(split.inputs, split.labels.without_bias()) if name in hidden else split
        for name, split in manifest.splits.items()
    }
    shown = [name for name in hidden if name in splits]
    note = f"data.withhold_bias hides the bias labels of {', '.join(shown)}."
    manifest = replace(manifest, splits=splits, notes=[*manifest.notes, note])
    if which != "all":
        return manifest
    return replace(manifest, headline="balanced", task="single_label", bias_values=[], biases={}, identities=[])


DATASETS: Registry[Dataset] = Registry("data set", "orbis_ray.data.sets")
