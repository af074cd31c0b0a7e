"""What a finder infers about each input, and how that is stored."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from orbis_ray.store.entries import Entry


@dataclass(frozen=True)
class Findings:
    """A finder's verdict on each of a split's N inputs."""

    bias: np.ndarray
    """Integer [N], from 0: the inferred bias label. A group is a class with one of these values.

    The class that the shortcut points to serves every method. A mere flag or cluster number forms groups as well, but
    tells nothing to a method that asks how well the bias predicts the class.
    """
    conflicting: np.ndarray
    """Boolean [N]: the input seems to break the shortcut."""
    score: np.ndarray
    """Float [N], higher where it more surely does."""

    @classmethod
    def load(cls, entry: Entry, split: str) -> Self:
        """From a finder's stored trial."""
        return cls(*(entry.array(f"{field.name}.{split}") for field in fields(cls)))

    def files(self, split: str) -> dict[str, np.ndarray]:
        """The arrays that `load` reads, by file name."""
        kinds = {"bias": np.int64, "conflicting": np.bool_, "score": np.float32}
        return {f"{name}.{split}": np.asarray(getattr(self, name), kind) for name, kind in kinds.items()}
