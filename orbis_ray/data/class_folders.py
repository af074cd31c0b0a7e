"""Images labelled by the folder that they are in."""

import numpy as np

from orbis_ray.data.finder import ImageFinder
from orbis_ray.data.images import ImageFiles
from orbis_ray.data.manifest import Labels, Split
from orbis_ray.data.names import SPLIT_SPELLINGS, ordered, positions
from orbis_ray.data.text import tidy
from orbis_ray.errors import InputError
from orbis_ray.store import files

_MOST_NAMED = 12


def class_images(folder: str, finder: ImageFinder) -> tuple[ImageFiles, list[str]]:
    """The images at any depth below `folder/<class>/`, and the class of each."""
    images = finder.folder(folder)
    parts = [location[len(folder) + 1 :].partition("/") for location in images.locations]
    if loose := [name for name, slash, _ in parts if not slash]:
        raise InputError(f"{folder}/{loose[0]} has no class. Move it into a folder {folder}/<class>/, or remove it.")
    names = {name: tidy(name) for name in {name for name, _, _ in parts}}
    return images, [names[name] for name, _, _ in parts]


def split_folders(root: str) -> dict[str, str]:
    """The folders of `root` that are named as a split, by split."""
    found: dict[str, str] = {}
    for name in files.children(root):
        split, folder = SPLIT_SPELLINGS.get(tidy(name).lower()), f"{root}/{name}"
        if split and files.is_folder(folder) and found.setdefault(split, folder) != folder:
            raise InputError(f"{found[split]} and {folder} both name the {split} split. Merge them, or rename one.")
    return {split: found[split] for split in ("train", "val", "test") if split in found}


def read_class_folders(folders: dict[str, str], finder: ImageFinder) -> tuple[list[str], dict[str, Split]]:
    """The classes, and each split that has images."""
    found = {split: class_images(folder, finder) for split, folder in folders.items()}
    root = files.parent(next(iter(folders.values())))
    classes = ordered((name for _, names in found.values() for name in names), f"{root}: the class folders")
    splits = {split: Split(images, Labels(positions(names, classes))) for split, (images, names) in found.items()}
    return classes, {name: split for name, split in splits.items() if len(split)}


def class_notes(classes: list[str], splits: dict[str, Split]) -> list[str]:
    """So that a misspelt class, or one that a split lacks, is seen before training."""
    counts = {name: np.bincount(split.labels.label, minlength=len(classes)) for name, split in splits.items()}
    trained = counts.get("train", np.zeros(len(classes), int))
    smallest = sorted(np.argsort(trained, kind="stable")[:_MOST_NAMED])
    which = "by class" if len(smallest) == len(classes) else f"of the smallest of {len(classes):,} classes"
    notes = [f"Training images {which}: {', '.join(f'{classes[label]} {trained[label]:,}' for label in smallest)}."]
    for name, count in counts.items():
        if absent := [classes[label] for label in np.flatnonzero(count == 0)]:
            shown = ", ".join(absent[:_MOST_NAMED]) + ", ..." * (len(absent) > _MOST_NAMED)
            notes.append(f"The {name} split has no images of {shown}; its metrics cover the other classes.")
    return notes
