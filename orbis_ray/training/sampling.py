"""Which rows make up each step's batch: a pure function of the seed, the stream and the step."""

import numpy as np

from orbis_ray.store.hashing import array_digest, value_digest
from orbis_ray.streams import stream_rng
from orbis_ray.training.state.stateful import Stateful


class Sampler(Stateful):
    """Shuffled passes over `rows` without their last partial batch or, given `weights`, draws with replacement."""

    def __init__(
        self, rows: np.ndarray, batch_size: int, seed: int, stream: str, weights: np.ndarray | None = None
    ) -> None:
        self._rows, self._seed, self._stream = rows, seed, stream
        self.batch_size = min(batch_size, len(rows))
        self._cumulative = None if weights is None else np.cumsum(weights, dtype=np.float64)
        self._epoch, self._order = -1, rows
        self.identity = value_digest(
            [array_digest(rows), self.batch_size, seed, stream, weights is not None and array_digest(weights)]
        )

    def __len__(self) -> int:
        return len(self._rows)

    def __call__(self, step: int) -> np.ndarray:
        if self._cumulative is not None:
            draws = stream_rng(self._seed, self._stream, step).random(self.batch_size) * self._cumulative[-1]
            return self._rows[np.searchsorted(self._cumulative, draws, "right")]
        epoch, position = divmod(step, len(self._rows) // self.batch_size)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, stream_rng(self._seed, self._stream, epoch).permutation(self._rows)
        return self._order[position * self.batch_size : (position + 1) * self.batch_size]
