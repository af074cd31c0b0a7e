"""Adding labelled open images to the training set, as table 1 of the ORBIS paper does."""

from typing import Literal

import numpy as np

from orbis_ray.data.images.class_folders import class_images
from orbis_ray.data.images.collection import Images, JoinedImages
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.images.open_set import open_images
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.data.subsets import place_in_group
from orbis_ray.data.text import why_not_a_folder
from orbis_ray.errors import InputError, suggestion
from orbis_ray.settings import Count, Settings
from orbis_ray.store import files
from orbis_ray.streams import stream_rng


class ExtraSettings(Settings):
    """The `data.*` settings that add open images to the training set."""

    extra: str | None = None
    """More training images: a folder with one folder per class, or any open set if `data.extra_labels` is `random`."""
    extra_labels: Literal["folders", "random"] = "folders"
    """`random` draws images at random and labels them arbitrarily: the control for a curated folder."""
    extra_per_class: Count | None = None
    """How many extra images each class gets; by default, all that its folder holds."""


def with_extra_images(manifest: Manifest, settings: ExtraSettings, finder: ImageLister) -> Manifest:
    """Add `data.extra` to training, which loses its bias labels, since those of the extra images are not known."""
    if settings.extra is None:
        if settings.extra_labels == "random":
            raise InputError("data.extra_labels: 'random' needs data.extra, the open set to draw from")
        return manifest
    train = manifest.splits["train"]
    if manifest.task != "single_label":
        raise InputError(f"data.extra: the task {manifest.task} needs bias labels, which extra images lack")
    if train.inputs.kind != "image":
        raise InputError(f"data.extra: it adds images, and this data has {manifest.noun}")
    if settings.extra_labels == "random":
        held_out = np.concatenate([split.inputs.digests for name, split in manifest.splits.items() if name != "train"])
        images = open_images(settings.extra, "data.extra", finder)
        extra = _at_random(images, held_out, len(manifest.classes), settings.extra_per_class)
    else:
        extra = _curated(settings.extra, manifest.classes, settings.extra_per_class, finder)
    labels = Labels(np.concatenate([train.labels.label, extra.labels.label]))
    kind = "random images with arbitrary labels" if settings.extra_labels == "random" else "labelled images"
    joined = Split(JoinedImages([train.as_images(), extra.as_images()]), labels)
    note = f"Training has {len(extra):,} extra {kind}, and so no bias labels."
    return manifest.with_train(joined, note)


def _at_random(images: Images, held_out: np.ndarray, classes: int, per_class: int | None) -> Split:
    if per_class is None:
        raise InputError("data.extra_per_class: data.extra_labels 'random' needs a number of images, such as 150")
    usable, count = np.flatnonzero(~np.isin(images.digests, held_out)), per_class * classes
    if count > len(usable):
        raise InputError(
            f"data.extra_per_class: {per_class} needs {count:,} images, and data.extra has {len(usable):,}"
        )
    rows = stream_rng(0, "extra").choice(usable, count, replace=False)
    return Split(images.take(rows), Labels(np.arange(count) % classes))


def _curated(folder: str, classes: list[str], per_class: int | None, finder: ImageLister) -> Split:
    if not files.is_folder(folder):
        raise InputError(f"data.extra: {why_not_a_folder(folder)}. It holds a folder of images for each class.")
    images, names = class_images(folder, finder)
    if not names:
        raise InputError(f"data.extra: {folder} holds no images")
    known = {name.casefold(): label for label, name in enumerate(classes)}
    if unknown := sorted({name for name in names if name.casefold() not in known}):
        raise InputError(f"data.extra: {folder}/{unknown[0]} names no class. {suggestion(unknown[0], classes)}")
    extra = Split(images, Labels(np.array([known[name.casefold()] for name in names], np.int64)))
    if per_class is None:
        return extra
    counts = np.bincount(extra.labels.label, minlength=len(classes))
    if counts.min() < per_class:
        scarce = classes[counts.argmin()]
        raise InputError(f"data.extra_per_class: {per_class} is more than the {counts.min()} in {folder}/{scarce}")
    return extra.take(np.flatnonzero(place_in_group(extra.labels.label) < per_class))
