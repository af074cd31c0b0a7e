"""Checkpoints as single safetensors files, `store/checkpoints/<key>/<step>-<digest>`. Nothing is pickled."""

from __future__ import annotations

import contextlib
import io
import json
from typing import Any

import numpy as np

from orbis_ray.lazy import torch
from orbis_ray.models.weights import weights_bytes
from orbis_ray.store import files
from orbis_ray.store.entries import Store, array_bytes
from orbis_ray.store.hashing import content_digest

_LAYOUT = "layout"


class Checkpoints:
    """The saved states of one unfinished run, of which only the newest is kept."""

    def __init__(self, store: Store, key: str) -> None:
        self._folder = f"{store.root}/checkpoints/{key}"

    def save(self, step: int, state: Any) -> None:
        """Write the state after `step` updates, and then delete the older ones."""
        content = encode(state)
        name = f"{step:012d}-{content_digest(content).hex()}"
        with contextlib.suppress(FileNotFoundError):  # another sweep has finished the same trial, and is clearing up
            files.write(f"{self._folder}/{name}", content)
            for older in files.children(self._folder):
                if older < name:
                    files.delete(f"{self._folder}/{older}")

    def latest(self) -> tuple[int, bytes] | None:
        """The step and content of the newest checkpoint that is whole."""
        for name in reversed(files.children(self._folder)):
            with contextlib.suppress(FileNotFoundError):  # another sweep may be running the same trial
                content = files.read(f"{self._folder}/{name}")
                step, _, digest = name.partition("-")
                if content_digest(content).hex() == digest:
                    return int(step), content
                files.delete(f"{self._folder}/{name}")
        return None

    def clear(self) -> None:
        """Delete them all."""
        with contextlib.suppress(OSError):  # as above: the other sweep then clears it
            files.delete(self._folder)


def encode(state: Any) -> bytes:
    """The content of a checkpoint, from nested lists and dicts of tensors, arrays and JSON scalars."""
    tensors: dict[str, torch.Tensor] = {}

    def layout(value: Any) -> Any:
        if isinstance(value, torch.Tensor | np.ndarray):
            name = str(len(tensors))
            tensors[name] = value if isinstance(value, torch.Tensor) else _as_tensor(array_bytes(value))
            return {"tensor": name, "device": value.device.type} if isinstance(value, torch.Tensor) else {"array": name}
        if isinstance(value, dict):
            return {"items": [[name, layout(item)] for name, item in value.items()]}  # JSON's keys cannot be integers
        return [layout(item) for item in value] if isinstance(value, list | tuple) else value

    text = json.dumps(layout(state)).encode()
    return weights_bytes({**tensors, _LAYOUT: _as_tensor(text)})


def _as_tensor(content: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def decode(content: bytes) -> Any:
    """The state that `encode` was given."""
    from safetensors.torch import load

    tensors = load(content)

    def rebuild(node: Any) -> Any:
        if not isinstance(node, dict):
            return [rebuild(item) for item in node] if isinstance(node, list) else node
        if "items" in node:
            return {name: rebuild(item) for name, item in node["items"]}
        if "array" in node:
            return np.load(io.BytesIO(tensors[node["array"]].numpy().tobytes()), allow_pickle=False)
        return tensors[node["tensor"]].to(node["device"])

    return rebuild(json.loads(tensors[_LAYOUT].numpy().tobytes()))
