"""Images labelled by the folder that they are in."""

import numpy as np

from orbis_ray.data.images.collection import ImageFiles
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.data.names import ordered, positions
from orbis_ray.data.tables.cells import tidy
from orbis_ray.data.text import some_of
from orbis_ray.errors import InputError
from orbis_ray.store import files

_MOST_NAMED = 12


def class_images(folder: str, finder: ImageLister) -> tuple[ImageFiles, list[str]]:
    """The images at any depth below `folder/<class>/`, and the class of each."""
    images = finder.folder(folder)
    parts = [location[len(folder) + 1 :].partition("/") for location in images.locations]
    if loose := [name for name, slash, _ in parts if not slash]:
        raise InputError(f"{folder}/{loose[0]} has no class. Move it into a folder {folder}/<class>/, or remove it.")
    names = {name: tidy(name) for name in {name for name, _, _ in parts}}
    return images, [names[name] for name, _, _ in parts]


def read_class_folders(folders: dict[str, str], finder: ImageLister) -> tuple[list[str], dict[str, Split]]:
    """The classes, and each split that has images."""
    found = {split: class_images(folder, finder) for split, folder in folders.items()}
    root = files.parent(next(iter(folders.values())))
    classes = ordered((name for _, names in found.values() for name in names), f"{root}: the class folders")
    splits = {split: Split(images, Labels(positions(names, classes))) for split, (images, names) in found.items()}
    return classes, {name: split for name, split in splits.items() if len(split)}


def class_notes(manifest: Manifest) -> list[str]:
    """The classes' sizes, so that a misspelt class, or one that a split lacks, is seen before training."""
    classes, noun = manifest.classes, manifest.noun
    counts = {name: np.bincount(split.labels.label, minlength=len(classes)) for name, split in manifest.splits.items()}
    trained = counts.get("train", np.zeros(len(classes), int))
    smallest = sorted(np.argsort(trained, kind="stable")[:_MOST_NAMED])
    which = "Classes" if len(smallest) == len(classes) else f"The smallest of {len(classes):,} classes"
    notes = [f"{which} (training {noun}): {'; '.join(f'{classes[label]}: {trained[label]:,}' for label in smallest)}."]
    for name, count in counts.items():
        if absent := [classes[label] for label in np.flatnonzero(count == 0)]:
            notes.append(f"The {name} split has no {noun} of {some_of(absent)}; its metrics cover the other classes.")
    return notes
