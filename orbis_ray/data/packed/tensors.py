"""Fetching any rows of a source as one tensor on the device."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from orbis_ray.data.images.augment import as_floats
from orbis_ray.data.images.collection import Images
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.packed.one_hot import OneHotRows
from orbis_ray.data.packed.pixels import PixelSource
from orbis_ray.data.packed.sources import Source
from orbis_ray.data.packed.texts import Tokens
from orbis_ray.models.hardware import to_device
from orbis_ray.models.networks import Statistics
from orbis_ray.models.shape import InputShape
from orbis_ray.models.text_encoder import as_batch
from orbis_ray.store.entries import Store
from orbis_ray.store.hashing import array_digest

_LARGEST_IN_MEMORY = 256 << 20
_LARGEST_SHARE_OF_GPU = 0.2
_KEPT_OPEN = 8
_DECODING_THREADS = 8
_BATCHES_READ_AHEAD = 4
_LARGEST_PREFETCH = 512 << 20


class InputTensors:
    """An opened source, which gives any of its rows as one tensor."""

    identity: str
    count: int
    shape: InputShape

    def __len__(self) -> int:
        return self.count

    def gather(self, rows: np.ndarray) -> Tensor:
        """A new tensor: uint8 [B, 3, size, size] pixels, int32 [B, 2, T] tokens or float32 [B, size] vectors."""
        raise NotImplementedError

    def prefetch(self, rows: np.ndarray) -> None:
        """A hint that these are gathered soon. Unless they are in memory, they start to be read in the background."""

    @property
    def is_in_memory(self) -> bool:
        """Whether `prefetch` has nothing to do."""
        return True

    @cached_property
    def statistics(self) -> Statistics | None:
        """The mean and standard deviation of each channel of images in [0, 1], or of each column of vectors."""
        if self.shape.kind == "text":
            return None
        count = total = squares = origin = torch.zeros(())
        for rows in np.array_split(np.arange(len(self)), len(self) // 64 + 1):
            values = as_floats(self.gather(rows)).transpose(0, 1).flatten(1).double()  # [channels, values]
            if rows[0] == 0:  # sums about a typical value keep the spread of large numbers, such as dates
                origin = values.nanmean(1).nan_to_num()
            values -= origin[:, None]
            count, total = count + values.isfinite().sum(1), total + values.nansum(1)
            squares = squares + values.square_().nansum(1)
        mean, mean_square = total / count.clamp(min=1), squares / count.clamp(min=1)
        deviation = (mean_square - mean**2).clamp(min=0).sqrt()
        # A column that is constant in training stays unscaled, so that another value in test is not blown up.
        return (origin + mean).tolist(), deviation.where(deviation > 0, 1).tolist()


class JoinedTensors(InputTensors):
    """Several opened sources of one shape as one, numbered one after another."""

    def __init__(self, parts: Sequence[InputTensors]) -> None:
        self._parts = parts
        self._starts = np.cumsum([0, *map(len, parts)])
        self.identity = "+".join(part.identity for part in parts)
        self.count = int(self._starts[-1])
        self.shape = parts[0].shape

    def gather(self, rows: np.ndarray) -> Tensor:
        owners = np.searchsorted(self._starts, rows, "right") - 1
        pieces = [self._parts[owner].gather(rows[owners == owner] - self._starts[owner]) for owner in np.unique(owners)]
        if len(pieces) == 1:
            return pieces[0]
        place = np.argsort(np.argsort(owners, kind="stable"))
        return torch.cat(pieces).index_select(0, to_device(place, pieces[0].device))

    def prefetch(self, rows: np.ndarray) -> None:
        for part, start in zip(self._parts, self._starts, strict=False):
            part.prefetch(rows[(rows >= start) & (rows < start + len(part))] - start)

    @property
    def is_in_memory(self) -> bool:
        return all(part.is_in_memory for part in self._parts)


class SomeTensors(InputTensors):
    """Some rows of an opened source, numbered anew."""

    def __init__(self, whole: InputTensors, rows: np.ndarray) -> None:
        self._whole, self._rows = whole, rows
        self.identity, self.count, self.shape = f"{whole.identity}/{array_digest(rows)}", len(rows), whole.shape

    def gather(self, rows: np.ndarray) -> Tensor:
        return self._whole.gather(self._rows[rows])

    def prefetch(self, rows: np.ndarray) -> None:
        self._whole.prefetch(self._rows[rows])

    @property
    def is_in_memory(self) -> bool:
        return self._whole.is_in_memory


class _Packed(InputTensors):
    """Stored arrays, copied whole to the device if they fit, and otherwise read from their mapped files."""

    def __init__(self, shards: list[np.ndarray | OneHotRows], device: torch.device) -> None:
        self._shards = [shard if isinstance(shard, OneHotRows) else np.asarray(shard) for shard in shards]
        self._starts = np.cumsum([0, *map(len, shards)])
        self._device = device
        room = _LARGEST_SHARE_OF_GPU * torch.cuda.mem_get_info()[0] if device.type == "cuda" else _LARGEST_IN_MEMORY
        fits = sum(shard.nbytes for shard in shards) <= room
        self.resident = torch.from_numpy(np.concatenate(shards)).to(device) if fits else None
        self._started: dict[bytes, Future[np.ndarray]] = {}

    def gather(self, rows: np.ndarray) -> Tensor:
        if self.resident is not None:
            return self.resident.index_select(0, to_device(rows, self._device))
        distinct, places = np.unique(rows, return_inverse=True)
        started = self._started.get(distinct.tobytes())
        read = started.result() if started else self._read(distinct)
        return to_device(read, self._device).index_select(0, to_device(places, self._device))

    @property
    def is_in_memory(self) -> bool:
        return self.resident is not None

    def prefetch(self, rows: np.ndarray) -> None:
        if self.is_in_memory or not len(rows) or (key := (distinct := np.unique(rows)).tobytes()) in self._started:
            return
        self._started[key] = _decoders().submit(self._read, distinct)
        if len(self._started) > _BATCHES_READ_AHEAD:
            del self._started[next(iter(self._started))]

    def _read(self, sorted_rows: np.ndarray) -> np.ndarray:
        owners = np.searchsorted(self._starts, sorted_rows, "right") - 1
        places = sorted_rows - self._starts[owners]
        return np.concatenate([self._shards[owner][places[owners == owner]] for owner in np.unique(owners)])


class _Tokenised(InputTensors):
    def __init__(self, tokens: Tokens, device: torch.device) -> None:
        self._tokens, self._device = tokens, device

    def gather(self, rows: np.ndarray) -> Tensor:
        return as_batch(self._tokens.padded(rows), self._device)


class _Decoded(InputTensors):
    """Images that are decoded on threads when they are asked for, or ahead of that."""

    def __init__(self, images: Images, geometry: Geometry, device: torch.device) -> None:
        self._images, self._geometry, self._device = images, geometry, device
        self._started: dict[int, Future[np.ndarray]] = {}

    @property
    def is_in_memory(self) -> bool:
        return False

    def prefetch(self, rows: np.ndarray) -> None:
        for row in rows.tolist():
            self._decoding(row)

    def gather(self, rows: np.ndarray) -> Tensor:
        decoding = [self._decoding(row) for row in rows.tolist()]
        return to_device(np.stack([each.result() for each in decoding]), self._device)

    def _decoding(self, row: int) -> Future[np.ndarray]:
        """The latest images are kept, since a pair of views names each twice, and so do trials in lockstep."""
        future = self._started.pop(row, None)
        if future is None or (future.done() and future.exception()):
            future = _decoders().submit(self._images.square, row, self._geometry)
        self._started[row] = future
        if len(self._started) * 3 * self._geometry.size**2 > _LARGEST_PREFETCH:
            del self._started[next(iter(self._started))]
        return future


@cache
def _decoders() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_DECODING_THREADS)


_opened: dict[tuple[str, str], InputTensors] = {}


def open_source(source: Source, store: Store, device: torch.device) -> InputTensors:
    """The most recently used sources stay open, since a reused worker's next trial usually wants the same ones."""
    key = (source.identity, device.type)
    tensors = _opened.pop(key, None) or _open(source, store, device)
    _opened[key] = tensors
    if len(_opened) > _KEPT_OPEN:
        del _opened[next(iter(_opened))]
    return tensors


def free_device_memory() -> None:
    """Drop the copies of whole sources from the device. They go on giving the same rows, from their files."""
    for tensors in _opened.values():
        if isinstance(tensors, _Packed):
            tensors.resident = None


def _open(source: Source, store: Store, device: torch.device) -> InputTensors:
    tensors: InputTensors
    if isinstance(source, PixelSource) and source.unpacked is not None:
        tensors = _Decoded(source.unpacked, source.geometry, device)
    elif source.shape.kind == "text":
        tensors = _Tokenised(Tokens.joined(source.shards, store), device)
    else:
        tensors = _Packed(source.arrays(store), device)
    tensors.identity, tensors.count, tensors.shape = source.identity, source.count, source.shape
    return tensors
