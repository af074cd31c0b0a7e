"""Training on part of a data set. Its own validation and test splits stay whole."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import field_validator

from orbis_ray.data.manifest import Labels, Manifest
from orbis_ray.errors import InputError
from orbis_ray.settings import PositiveShare, Settings, Share, percentage_as_fraction
from orbis_ray.streams import stream_rng


class SubsetSettings(Settings):
    """The `data.*` settings that choose among the training rows."""

    fraction: PositiveShare = 1.0
    """Train on the first images of each (class, bias) group, this share of them."""
    val_fraction: Share | None = None
    """For data with no validation split, the share of each group that validates; by default 10% of unsplit data."""
    keep_aligned: int | str | None = None
    """Train on this many of the aligned images, or this percentage, drawn evenly from the classes."""
    keep_conflicting: int | str | None = None
    """As `keep_aligned`, for the conflicting images."""

    @field_validator("keep_aligned", "keep_conflicting", mode="before")
    @classmethod
    def _count_or_percentage(cls, value: Any) -> Any:
        if isinstance(value, str) and value.strip().endswith("%") and 0 <= percentage_as_fraction(value) <= 1:
            return value
        if value is None or (type(value) in (int, float) and value >= 0 and value % 1 == 0):
            return value and int(value)
        raise ValueError("accepted: a whole number of images, such as 19008, or a percentage up to 100%, such as 80%")


def with_fewer_images(manifest: Manifest, settings: SubsetSettings) -> Manifest:
    """The data set with the training rows that the settings keep; `manifest` itself if they keep all."""
    train = manifest.splits["train"]
    kept = _first_of_each_group(train.labels, settings.fraction)
    if is_cut := bool(settings.val_fraction and manifest.unsplit is None):
        held_out = _validation_mask(manifest, settings.val_fraction or 0)
        manifest = replace(manifest, splits={**manifest.splits, "val": train.take(np.flatnonzero(held_out))})
        kept &= ~held_out
    for side, wanted in (("aligned", settings.keep_aligned), ("conflicting", settings.keep_conflicting)):
        if wanted is None:
            continue
        if train.labels.aligned is None:
            raise InputError(f"data.keep_{side}: this data set does not say which training images are {side}")
        rows = np.flatnonzero(kept & getattr(train.labels, side))
        count = wanted if isinstance(wanted, int) else round(percentage_as_fraction(wanted) * len(rows))
        if count > len(rows):
            raise InputError(f"data.keep_{side}: {count} is more than the {len(rows):,} {side} training images")
        kept[rows[evenly_shuffled(train.labels.label[rows], stream_rng(0, f"keep_{side}"))[count:]]] = False
    if kept.all():
        return manifest
    fewer = train.take(np.flatnonzero(kept))
    flags = fewer.labels.conflicting
    conflicting = "" if flags is None else f", {flags.sum():,} of them conflicting"
    validating = f" Validation takes {len(manifest.splits['val']):,} others." if is_cut else ""
    return manifest.with_train(
        fewer, f"Training keeps {len(fewer):,} of {len(train):,} {manifest.noun}{conflicting}.{validating}"
    )


def _validation_mask(manifest: Manifest, fraction: float) -> np.ndarray:
    """The rows that validate: the last of each group, so that a small `data.fraction` keeps its training rows."""
    if "val" in manifest.splits:
        raise InputError("data.val_fraction: this data set has a validation split of its own. Remove the setting.")
    labels = manifest.splits["train"].labels
    mask = _first_of_each_group(labels.take(np.arange(len(labels))[::-1]), fraction)[::-1]
    if not mask.any():
        raise InputError(f"data.val_fraction: {fraction:g} of {len(labels):,} training images is no image at all")
    return mask


def evenly_shuffled(label: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows in a random order whose every beginning has the classes in the proportions of the whole."""
    shuffled = rng.permutation(len(label))
    _, group, sizes = np.unique(label[shuffled], return_inverse=True, return_counts=True)
    return shuffled[np.argsort(place_in_group(group) / sizes[group], kind="stable")]


def place_in_group(group: np.ndarray) -> np.ndarray:
    """For each row, the number of earlier rows of its group."""
    order = np.argsort(group, kind="stable")
    place = np.empty(len(group), np.int64)
    place[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return place


def _first_of_each_group(labels: Labels, fraction: float) -> np.ndarray:
    """A mask of each group's first rows. Running totals are rounded, so that many small groups keep their share."""
    group = labels.label.astype(np.int64) if labels.label.ndim == 1 else np.zeros(len(labels), np.int64)
    for within in (labels.conflicting, None if labels.bias is None else labels.bias + 1):
        if within is not None:
            group = group * (int(within.max()) + 1) + within
    _, group, sizes = np.unique(group, return_inverse=True, return_counts=True)
    quotas = np.diff(np.floor(np.round(np.cumsum(sizes) * fraction, 6) + 0.5), prepend=0)
    return place_in_group(group) < quotas[group]
