"""A matrix whose one-hot columns are held as the positions of their ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class OneHotRows:
    """Stands for a float32 matrix, of which only the rows that are asked for are ever written out."""

    def __init__(self, compact: np.ndarray, widths: Sequence[int]) -> None:
        self.compact = compact
        """float32 [N, columns]: a number, or the position of a category, which is -1 for none."""
        self.widths = list(widths)
        """For each of those columns, its number of categories, or -1 if it holds numbers."""
        sizes = np.abs(self.widths)
        self._starts, self._is_number = np.cumsum(sizes) - sizes, np.array(self.widths) < 0
        self.shape = (len(compact), int(sizes.sum()))
        self.nbytes = 4 * self.shape[0] * self.shape[1]
        """The size of the whole matrix, written out."""

    def __len__(self) -> int:
        return len(self.compact)

    def take(self, rows: np.ndarray) -> "OneHotRows":
        """These rows, still compact."""
        return OneHotRows(self.compact[rows], self.widths)

    def __getitem__(self, rows: Any) -> np.ndarray:
        """These rows, or this one, written out."""
        chosen = self.compact[rows]
        compact = np.atleast_2d(chosen)
        matrix = np.zeros((len(compact), self.shape[1]), np.float32)
        matrix[:, self._starts[self._is_number]] = compact[:, self._is_number]
        row, column = np.nonzero(~self._is_number & (compact >= 0))
        matrix[row, self._starts[column] + compact[row, column].astype(np.int64)] = 1
        return matrix if chosen.ndim == 2 else matrix[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self[:]
