"""Your own images, in a folder for each class, with or without a folder for each split."""

from typing import Any

import numpy as np

from orbis_ray.data.images.class_folders import class_images, read_class_folders
from orbis_ray.data.images.listing import is_litter
from orbis_ray.data.manifest import SPLIT_NAMES, Labels, Manifest, Split
from orbis_ray.data.names import ordered, positions
from orbis_ray.data.own_data import OwnData, OwnDataSettings
from orbis_ray.data.sets._recipes import for_photos
from orbis_ray.data.split_names import SPLIT_SPELLINGS, Meanings, meanings_note, split_meanings, split_order
from orbis_ray.data.tables.cells import tidy
from orbis_ray.data.tables.files import tables_in
from orbis_ray.data.text import contents, some_of
from orbis_ray.errors import InputError
from orbis_ray.store import files


class Folder(OwnData):
    """Images whose class is the name of the folder that they lie in."""

    name = "folder"
    Settings = OwnDataSettings
    layout = """
        train/<class>/..., test/<class>/... and optionally val/<class>/..., with images at any depth;
        or just <class>/..., which is split for you
        (for a table that lists images, use `dataset: table`)
    """

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return for_photos(given)

    def read(self) -> Manifest:
        self.refuse_rho("it has no bias labels")
        root = self.root_folder()
        folders = {tidy(name): f"{root}/{name}" for name in _subfolders(root) if not _is_output(f"{root}/{name}")}
        meanings = self._meanings(folders)
        if not meanings:
            return self._unsplit(root, folders)
        by_split: dict[str, str] = {}
        for name, split in meanings.items():
            if split and by_split.setdefault(split, folders[name]) != folders[name]:
                both = f"{by_split[split]} and {folders[name]} both name the {split} split"
                raise InputError(f"{both}. Merge them, or leave one out with data.splits.")
        if "train" not in by_split:
            raise self.not_found(contents(root))
        for folder in by_split.values():
            self._refuse_no_classes(folder)
        in_order = {split: by_split[split] for split in split_order(meanings) if split in by_split}
        classes, splits = read_class_folders(in_order, self.finder)
        notes = meanings_note(meanings)
        if ignored := [name for name in folders if name not in meanings]:
            notes.append(f"Folders that name no split are ignored: {some_of(ignored)}. data.splits can name theirs.")
        return Manifest(classes, splits, "balanced", notes=notes)

    def _unsplit(self, root: str, folders: dict[str, str]) -> Manifest:
        if len(folders) < 2:
            raise self.not_found(contents(root))
        images, names = class_images(root, self.finder)
        rows = np.flatnonzero([name in folders for name in names])
        if not len(rows):
            raise self.not_found(contents(root))
        names = [names[row] for row in rows]
        classes = ordered(names, f"{root}: the class folders")
        return Manifest(classes, {"train": Split(images.take(rows), Labels(positions(names, classes)))}, "balanced")

    def _meanings(self, folders: dict[str, str]) -> Meanings:
        """The folders that are splits; none if they are all classes, as `car`, `plane` and `train` are."""
        given = self.settings.splits
        meanings = split_meanings([name for name in folders if not name.isdigit() or name in given], given)
        if given:
            return meanings
        has_classes = {name for name in meanings if _subfolders(folders[name])}
        plain = {name for name in meanings if name.lower() in SPLIT_SPELLINGS}
        if len(plain) < 2 and not plain & has_classes and len(has_classes) < 2:
            return {}
        return {name: split for name, split in meanings.items() if split in SPLIT_NAMES or name in has_classes}

    def _refuse_no_classes(self, folder: str) -> None:
        if not _subfolders(folder) and (count := len(self.finder.folder(folder))):
            name, tables = folder.rpartition("/")[2], tables_in(folder)
            advice = f"To read {tables[0]}, use `dataset: table`" if tables else f"Sort them into {folder}/<class>/"
            raise InputError(
                f"{folder} holds {count:,} images and no class folders. {advice}; "
                f"or, if they have no labels, leave them out with data.splits: {{{name}: null}}."
            )


def _subfolders(folder: str) -> list[str]:
    return [name for name in files.children(folder) if not is_litter(name) and files.is_folder(f"{folder}/{name}")]


def _is_output(folder: str) -> bool:
    """A sweep that is run from among the class folders writes its results, with their charts, there."""
    return files.is_folder(f"{folder}/store/digests")
