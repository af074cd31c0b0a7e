"""What a data set's rows are: images, texts or vectors, each known by a content digest."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from orbis_ray.models.shape import Kind
from orbis_ray.store.hashing import array_digest


class Inputs:
    """An ordered collection of inputs of one kind. The kinds are `Images`, `Texts` and `Vectors`."""

    kind: ClassVar[Kind]
    digests: np.ndarray
    """Each input's digest, [N] of DIGEST_DTYPE. Equal digests mean equal inputs."""

    def __len__(self) -> int:
        return len(self.digests)

    @cached_property
    def digest(self) -> str:
        """The digest of the whole collection, in its order."""
        return array_digest(self.digests)

    @property
    def copy_digests(self) -> np.ndarray:
        """[N] digests that are equal for inputs that count as exact copies of each other."""
        return self.digests

    @property
    def place_digests(self) -> np.ndarray:
        """[N] of DIGEST_DTYPE, from which a drawn split takes each input's place."""
        return self.digests

    @property
    def example_digests(self) -> np.ndarray:
        """[N] digests that are equal for one example however it is seen, as through other columns of its table."""
        return self.digests

    def take(self, rows: np.ndarray) -> "Inputs":
        """The inputs of these rows, in this order."""
        raise NotImplementedError

    def name(self, row: int) -> str:
        """Where a person finds this input."""
        raise NotImplementedError

    def preview(self, row: int) -> str:
        """The input as text for a person to read. For an image that is its name."""
        return self.name(row)
