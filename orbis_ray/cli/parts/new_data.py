"""Reading new labelled data, in any layout, in the terms of a data set that models were trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from orbis_ray.cli.parts.layouts import recognise
from orbis_ray.cli.parts.reading import Given, Reader, given_settings
from orbis_ray.data.dataset import Dataset
from orbis_ray.data.images.class_folders import class_images
from orbis_ray.data.images.listing import ImageLister, is_litter
from orbis_ray.data.manifest import UNKNOWN, Labels, Manifest, Split
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.data.split_names import SPLIT_SPELLINGS
from orbis_ray.data.tables.arrays import ARRAY_SUFFIXES
from orbis_ray.data.tables.cells import tidy
from orbis_ray.data.tables.columns import TableSettings
from orbis_ray.data.tables.files import tables_by_split, tables_in
from orbis_ray.data.tables.new_rows import read_labelled
from orbis_ray.data.text import contents, some_of
from orbis_ray.errors import InputError, suggestion
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.store import files


class _WholeReader(Reader):
    """Reads data as its files give it, without drawing splits."""

    def loaded(self, dataset: Dataset) -> Manifest:
        return dataset.read()


class NewData:
    """The data at a path: its own test split if it has one, and otherwise all of it."""

    def __init__(self, path: str, name: str, overrides: Sequence[str]) -> None:
        self._path, self._name, self._given = path, name, given_settings(overrides)
        if not files.stat(path) and not files.is_folder(path):
            raise InputError(f"there is no file or folder {path}{files.near_miss(path)}")
        for key in self._given:
            if key not in ("dataset", "rho") and not key.startswith("data."):
                raise InputError(f"--set {key}: the models are trained. Accepted: dataset, rho, data.* and resources.*")

    def read(self, trained: LabelledData, lister: ImageLister) -> tuple[Split, list[str]]:
        """The new data with the classes and bias values numbered as in `trained`, and notes on it."""
        known, reader = trained.manifest, _WholeReader(lister)
        is_table = bool(files.stat(self._path) or tables_by_split(self._path))
        is_like = True
        if isinstance(trained.choice.settings, TableSettings) and (is_table or trained.kind != "image"):
            if not is_table and not tables_in(self._path):
                raise InputError(f"the models were trained on a table, and {contents(self._path)}")
            settings = self._table_settings(trained.choice.settings, reader)
            new = read_labelled(settings, known.encoding or {}, known.classes, known.bias_values, known.biases, lister)
        else:
            new = self._renumbered(self._manifest(self._path, known, reader, lister), known)
            is_like = trained.kind != "vector"  # only a table says how new rows become the same vectors
        if isinstance(new.inputs, Vectors) and isinstance(trained.train, Vectors):
            is_like &= new.inputs.columns == trained.train.columns
        if not is_like or new.inputs.kind != trained.kind:
            raise InputError(f"{self._path} does not hold {known.noun} like those that the models were trained on")
        labels, notes = _with_sides(new.labels, known), []
        if labels.bias is not None and (unknown := int((~labels.known).sum())):
            notes.append(f"In {self._name}, {unknown:,} inputs have a bias value that is new or not known.")
        return Split(new.inputs, labels), notes

    def _manifest(self, path: str, known: Manifest, reader: Reader, lister: ImageLister) -> Manifest:
        """What lies at the path. A lone `test` folder, or a lone class, could not be trained on but can be scored."""
        names = [name for name in files.children(path) if not is_litter(name)] if files.is_folder(path) else []
        if len(names) == 1 and not self._given and files.is_folder(f"{path}/{names[0]}"):
            if (name := tidy(names[0])) in known.classes:
                images, _ = class_images(path, lister)
                if len(images):
                    return Manifest([name], {"test": Split(images, Labels(np.zeros(len(images), np.int64)))}, "")
            elif SPLIT_SPELLINGS.get(name.lower()) == "test":
                return self._manifest(f"{path}/{names[0]}", known, reader, lister)
        return recognise(path, self._given, reader)[1]

    def _table_settings(self, trained: TableSettings, reader: Reader) -> TableSettings:
        """The columns mean what they meant in training, unless the user says otherwise."""
        if self._path.lower().endswith(ARRAY_SUFFIXES) or (trained.features and "data.features" not in self._given):
            raise InputError("name the table of labels as DATA, and its array with --set data.features=FILE")
        given: Given = {"dataset": "table", "data.root": self._path} | self._given
        asked = reader.settings(given)
        changes: dict[str, Any] = {"images": None, "split_column": asked.split_column, "splits": asked.splits}
        changes |= {key[5:]: getattr(asked, key[5:]) for key in given if key.startswith("data.")}
        return trained.model_copy(update=changes)

    def _renumbered(self, found: Manifest, known: Manifest) -> Split:
        split = next(found.splits[name] for name in ("test", "val", "train") if name in found.splits)
        labels = split.labels
        if labels.label.ndim > 1 or known.splits["train"].labels.label.ndim > 1:
            if (found.classes, found.bias_values) != (known.classes, known.bias_values):
                raise InputError(f"{self._path} does not have the attributes that the models were trained on")
            return split
        present = [found.classes[label] for label in np.unique(labels.label)]
        if unknown := [name for name in present if name not in known.classes]:
            raise InputError(
                f"{self._path} has the class {some_of(list(map(repr, unknown)))}, which no model was trained on. "
                f"{suggestion(unknown[0], known.classes)}".strip()
            )
        renumbered = replace(labels.without_bias(), label=_positions(found.classes, known.classes)[labels.label])
        if labels.bias is None:
            renumbered = replace(renumbered, aligned=labels.aligned)
        elif set(found.bias_values) & set(known.bias_values):
            renumbered = replace(renumbered, bias=_positions(found.bias_values, known.bias_values)[labels.bias])
        if found.identities == known.identities:
            renumbered = replace(renumbered, identities=labels.identities)
        return Split(split.inputs, renumbered)


def _positions(names: list[str], known: list[str]) -> np.ndarray:
    """The position of each name among `known`, or UNKNOWN. One more UNKNOWN at the end maps UNKNOWN to itself."""
    return np.array([*(known.index(name) if name in known else UNKNOWN for name in names), UNKNOWN])


def _with_sides(labels: Labels, known: Manifest) -> Labels:
    """The labels with each input marked as aligned if its pair of a class and a bias value was so in training."""
    sided = [split.labels for split in known.splits.values() if split.labels.aligned is not None]
    sided = [each for each in sided if each.bias is not None]
    if labels.bias is None or labels.label.ndim > 1 or not sided:
        return labels
    labels = replace(labels, aligned=_follows(labels.label, labels.bias, [(e.label, e.bias, e.aligned) for e in sided]))
    several = [each for each in sided if each.biases is not None and each.biases_aligned is not None]
    if labels.biases is None or not several:
        return labels
    columns = [
        _follows(labels.label, bias, [(e.label, e.biases[:, at], e.biases_aligned[:, at]) for e in several])  # type: ignore[index]
        for at, bias in enumerate(labels.biases.T)
    ]
    return replace(labels, biases_aligned=np.stack(columns, 1))


def _follows(label: np.ndarray, bias: np.ndarray, seen: list[tuple[Any, Any, Any]]) -> np.ndarray:
    """Boolean [N]: whether each pair is aligned in `seen`, which has the classes, bias values and sides of splits."""
    aligned = [(classes[sides].astype(np.int64) << 32) + values[sides] for classes, values, sides in seen]
    return np.isin((label.astype(np.int64) << 32) + bias, np.concatenate(aligned))
