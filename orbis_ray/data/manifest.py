"""What a data set's reader returns: inputs with their labels, split by split."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from orbis_ray.data.images.collection import Images
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.map_style import read_items
from orbis_ray.data.text import some_of
from orbis_ray.errors import InputError

SPLIT_NAMES = ("train", "val", "test")
_NEGATIVE_NAMES = ("0", "-1", "false", "no", "n", "neg", "negative")
_RARE = 0.4
UNKNOWN = -1
"""The bias label of a row whose bias is not known."""


@dataclass(frozen=True)
class Labels:
    """What is known about each of a split's N rows. Only the class is required."""

    label: np.ndarray
    """Integer [N] class positions; in a multi-label task, [N, classes] of 0 and 1."""
    bias: np.ndarray | None = None
    """Integer [N] positions in the manifest's `bias_values`, or UNKNOWN. With several biases, the joint value."""
    aligned: np.ndarray | None = None
    """Boolean [N]: the row is known to follow the bias (every bias, if there are several). See `conflicting`."""
    unit: np.ndarray | None = None
    """Integer [N], equal for rows that are not independent: one picture in ten colours, or one patient's scans."""
    biases: np.ndarray | None = None
    """Integer [N, K]: with several biases, the position in each one's values in the manifest's `biases`, or UNKNOWN."""
    biases_aligned: np.ndarray | None = None
    """Boolean [N, K]: the row is known to follow that bias."""
    identities: np.ndarray | None = None
    """Boolean [N, G]: which of the manifest's overlapping `identities` the row has."""

    def __post_init__(self) -> None:
        for name, given in self.arrays().items():
            object.__setattr__(self, name, np.asarray(given))  # a plug-in may have lists or tensors

    def __len__(self) -> int:
        return len(self.label)

    @property
    def known(self) -> np.ndarray:
        """Boolean [N]: the rows that belong to a group, since their bias value, or else their side, is known."""
        return np.full(len(self), self.aligned is not None) if self.bias is None else self.bias != UNKNOWN

    @property
    def conflicting(self) -> np.ndarray | None:
        """Boolean [N]: the row is known to break the bias. A row of unknown bias is neither this nor `aligned`."""
        return None if self.aligned is None else ~self.aligned & self.known

    def arrays(self) -> dict[str, np.ndarray]:
        """The fields that are set, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def take(self, rows: np.ndarray) -> "Labels":
        """The labels of these rows, in this order."""
        return Labels(**{name: array[rows] for name, array in self.arrays().items()})

    def without_bias(self) -> "Labels":
        """The labels as someone who knows nothing of the bias would have them."""
        return Labels(self.label, unit=self.unit)


@dataclass(frozen=True)
class Split:
    """One part of a data set, such as its training set: images, texts or vectors, and a label for each."""

    inputs: Inputs
    """A map-style torch `Dataset` may be given here, and is then read into images, texts or vectors."""
    labels: Labels

    def __post_init__(self) -> None:
        if not isinstance(self.inputs, Inputs):
            object.__setattr__(self, "inputs", read_items(self.inputs)[0])
        if len(self.inputs) != len(self.labels):
            raise InputError(f"a split has {len(self.inputs):,} inputs and {len(self.labels):,} labels")

    @classmethod
    def of_items(cls, dataset: Any) -> "Split":
        """The split of a map-style torch `Dataset` whose items are `(input, label)`."""
        inputs, given = read_items(dataset)
        for row, label in enumerate(given):
            number = np.asarray(label)
            if number.size != 1 or number.dtype.kind not in "buif" or number.item() % 1:
                raise InputError(f"{inputs.name(row)} must be (input, label) with a class's number, not {label!r}")
        return cls(inputs, Labels(np.array([np.asarray(label).item() for label in given], np.int64)))

    def as_images(self) -> Images:
        """The inputs of a split that is known to hold images."""
        assert isinstance(self.inputs, Images)
        return self.inputs

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "Split":
        """The split of these rows, in this order."""
        return Split(self.inputs.take(rows), self.labels.take(rows))


def split_by(
    whole: Split, split_of: np.ndarray, order: np.ndarray, names: Sequence[str] = SPLIT_NAMES
) -> dict[str, Split]:
    """The rows of `whole`, in `order`, dealt to the splits whose positions in `names` are `split_of`."""
    rows = {name: order[split_of[order] == number] for number, name in enumerate(names)}
    return {name: whole.take(taken) for name, taken in rows.items() if len(taken)}


@dataclass(frozen=True)
class Manifest:
    """A labelled data set: its splits, the names behind their numbers, and how it is scored."""

    classes: list[str]
    splits: dict[str, Split]
    """`train`, `test` and, if the data has one, `val`. Any other is a further test split, which decides nothing."""
    headline: str
    """The metric that tables show, such as `conflicting`."""
    bias_values: list[str] = field(default_factory=list)
    """The names of the values that `Labels.bias` numbers."""
    task: str = "single_label"
    """The name of a file in `training/tasks`."""
    notes: list[str] = field(default_factory=list)
    """Remarks that are printed with the plan and in the report."""
    biases: dict[str, list[str]] = field(default_factory=dict)
    """With several biases, the values of each by its name, in the order of the columns of `Labels.biases`."""
    identities: list[str] = field(default_factory=list)
    """The names of the columns of `Labels.identities`. Groups are then class × identity, and they overlap."""
    unsplit: Inputs | None = None
    """The rows from which validation or test was drawn here, if the data came without them."""
    encoding: dict[str, Any] | None = None
    """How to read a new table for prediction: see `tables.features.Encoding`."""

    def __post_init__(self) -> None:
        if not all(isinstance(split, Split) for split in self.splits.values()):
            splits = {
                name: each if isinstance(each, Split) else Split.of_items(each) for name, each in self.splits.items()
            }
            object.__setattr__(self, "splits", splits)

    @property
    def noun(self) -> str:
        """What the inputs are called in messages."""
        return {"text": "texts", "vector": "rows"}.get(
            next((s.inputs.kind for s in self.splits.values()), ""), "images"
        )

    @property
    def positive(self) -> int:
        """Which of two classes is the positive one: the second, as of 0 and 1, unless the first is clearly rarer."""
        label, first = self.splits["train"].labels.label, self.classes[0].lower()
        if len(self.classes) != 2 or label.ndim > 1 or first in _NEGATIVE_NAMES:
            return 1
        return 0 if np.mean(label == 0) < _RARE else 1

    @property
    def test_splits(self) -> list[str]:
        """The names of the test splits: `test`, then the further ones."""
        return ["test", *(name for name in self.splits if name not in SPLIT_NAMES)]

    def with_train(self, train: Split, note: str) -> "Manifest":
        """This data set with another training split, and a note that says why."""
        return replace(self, splits={**self.splits, "train": train}, notes=[*self.notes, note])

    def check(self, source: str) -> None:
        """Refuse data from which no sound result can come."""
        for name in ("train", "test", *self.splits):
            if not self.splits.get(name):
                raise InputError(f"{source} has no {name} {self.noun}")
        trained = self.splits["train"].labels.label
        if trained.ndim > 1:
            return
        if len(self.classes) < 2:
            raise InputError(f"{source} has only the class '{self.classes[0]}', and at least two are needed")
        for name, split in self.splits.items():
            if len(strays := np.setdiff1d(split.labels.label, np.arange(len(self.classes)))):
                raise InputError(f"{source} has {len(self.classes)} classes, and the label {strays[0]} in {name}")
        if missing := [self.classes[c] for c in np.setdiff1d(np.arange(len(self.classes)), trained)]:
            raise InputError(f"{source} has no training {self.noun} of the class {some_of(list(map(repr, missing)))}")
