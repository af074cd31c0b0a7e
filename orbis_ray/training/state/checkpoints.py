"""Checkpoints as safetensors files, `store/checkpoints/<key>/<step>-<digest>`. Nothing is pickled.

Large `bytes` in a state, such as the weights that an evaluation has kept, cannot change. Each lies beside the
checkpoints as `kept-<digest>`, and is written once for all those that hold it.
"""

from __future__ import annotations

import contextlib
import io
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from orbis_ray.lazy import torch
from orbis_ray.store import files
from orbis_ray.store.entries import Store, array_bytes
from orbis_ray.store.hashing import content_digest

_LAYOUT = "layout"
_KEPT = "kept-"
_SMALLEST_KEPT_APART = 1 << 20


class Checkpoints:
    """The saved states of one unfinished run, of which only the newest is kept."""

    def __init__(self, store: Store, key: str) -> None:
        self._folder = f"{store.root}/checkpoints/{key}"

    def save(self, step: int, state: Any) -> None:
        """Write the state after `step` updates, and then delete what only older ones needed."""
        kept: dict[str, bytes] = {}
        content = encode(state, kept)
        name = f"{step:012d}-{content_digest(*content).hex()}"
        with contextlib.suppress(FileNotFoundError):  # another sweep has finished the same trial, and is clearing up
            before = files.children(self._folder)
            if any(other > name for other in before if other[0].isdigit() and not other.startswith(name[:12])):
                return  # another sweep is further on with the same trial, and needs its own kept files
            for new in kept.keys() - before:
                files.write(f"{self._folder}/{new}", kept[new])
            files.write(f"{self._folder}/{name}", content)
            for older in set(before) - {name, *kept}:
                files.delete(f"{self._folder}/{older}")

    def latest_step(self) -> int:
        """The step of the newest checkpoint, or 0. Nothing is read."""
        return max((int(name.partition("-")[0]) for name in self._names()), default=0)

    def load(self, step: int) -> Any:
        """The state after `step` updates. None if it has gone or is damaged, and it then counts no longer."""
        content = self._content(step)
        try:
            return content and decode(content, self._checked)
        except FileNotFoundError:
            for name in self._names(step):
                files.delete(f"{self._folder}/{name}")
            return None

    def _names(self, step: int | None = None) -> list[str]:
        names = [name for name in files.children(self._folder) if re.fullmatch(r"\d+-[0-9a-f]+", name)]
        return names if step is None else [name for name in names if name.startswith(f"{step:012d}-")]

    def _content(self, step: int) -> bytes | None:
        for name in self._names(step):
            with contextlib.suppress(FileNotFoundError):  # another sweep may be running the same trial
                return self._checked(name)
        return None

    def _checked(self, name: str) -> bytes:
        content = files.read(f"{self._folder}/{name}")
        if content_digest(content).hex() != name.partition("-")[2]:
            files.delete(f"{self._folder}/{name}")
            raise FileNotFoundError(name)
        return content

    def clear(self) -> None:
        """Delete them all."""
        with contextlib.suppress(OSError):  # as above: the other sweep then clears it
            files.delete(self._folder)


def encode(state: Any, kept: dict[str, bytes] | None = None) -> list[memoryview]:
    """The pieces of a checkpoint's file, from nested lists and dicts of tensors, arrays and JSON scalars.

    If `kept` is given, large `bytes` are put there by name, and the file only names them.
    """
    pieces: dict[str, memoryview] = {}
    pieces[_LAYOUT] = memoryview(json.dumps(_layout(state, pieces, kept)).encode())
    return [_header(pieces), *pieces.values()]


# `_layout` and `_rebuilt` are not nested in their callers. A nested function that calls itself is a reference cycle,
# which would hold a copy of each checkpoint until a full garbage collection, and training rarely has one.
def _layout(value: Any, pieces: dict[str, memoryview], kept: dict[str, bytes] | None) -> Any:
    """A value as JSON values, which name the bytes that this adds to `pieces` and `kept`."""
    if kept is not None and (whole := _large_bytes_behind(value)):
        kept[name := _KEPT + content_digest(whole).hex()] = whole
        return {"kept": name}
    name = str(len(pieces))
    if isinstance(value, np.ndarray):
        pieces[name] = memoryview(array_bytes(value))
        return {"array": name}
    if isinstance(value, torch.Tensor):
        flat = value.detach().cpu().contiguous().as_strided([value.numel()], [1])
        pieces[name] = flat.view(torch.uint8).numpy().data
        dtype = str(value.dtype).removeprefix("torch.")
        return {"tensor": name, "device": value.device.type, "dtype": dtype, "shape": list(value.shape)}
    if isinstance(value, dict):  # as pairs, since JSON's keys cannot be integers
        return {"items": [[name, _layout(item, pieces, kept)] for name, item in value.items()]}
    return [_layout(item, pieces, kept) for item in value] if isinstance(value, list | tuple) else value


def _header(pieces: dict[str, memoryview]) -> memoryview:
    """The start of a safetensors file of these bytes. The library's own writer would copy the whole state twice."""
    entries, end = {}, 0
    for name, piece in pieces.items():
        entries[name] = {"dtype": "U8", "shape": [len(piece)], "data_offsets": [end, end + len(piece)]}
        end += len(piece)
    text = json.dumps(entries).encode()
    return memoryview(len(text).to_bytes(8, "little") + text)


def _large_bytes_behind(value: Any) -> bytes | None:
    """A snapshot holds `bytes` as a flat array on the same memory."""
    if not isinstance(value, np.ndarray) or value.dtype != np.uint8 or not isinstance(value.base, bytes):
        return None
    is_all_of_it = value.shape == (len(value.base),) and value.flags.c_contiguous
    return value.base if is_all_of_it and value.size >= _SMALLEST_KEPT_APART else None


def decode(content: bytes, read_kept: Callable[[str], bytes] | None = None) -> Any:
    """The state that `encode` was given. `read_kept` gives what it put in `kept`."""
    from safetensors.torch import load

    tensors = load(content)
    return _rebuilt(json.loads(tensors[_LAYOUT].numpy().tobytes()), tensors, read_kept)


def _rebuilt(node: Any, tensors: dict[str, torch.Tensor], read_kept: Callable[[str], bytes] | None) -> Any:
    """The value that `_layout` turned into this node."""
    if not isinstance(node, dict):
        return [_rebuilt(item, tensors, read_kept) for item in node] if isinstance(node, list) else node
    if "items" in node:
        return {name: _rebuilt(item, tensors, read_kept) for name, item in node["items"]}
    if read_kept and "kept" in node:
        return np.frombuffer(read_kept(node["kept"]), np.uint8)
    if "array" in node:
        return np.load(io.BytesIO(tensors[node["array"]].numpy().tobytes()), allow_pickle=False)
    tensor = tensors[node["tensor"]]
    if "dtype" in node:  # before release 0.3.0, the file's header had the type and the shape
        dtype = getattr(torch, node["dtype"])
        tensor = (tensor.view(dtype) if len(tensor) else tensor.to(dtype)).reshape(node["shape"])
    return tensor.to(node["device"])
