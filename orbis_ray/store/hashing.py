"""Digests of bytes, arrays and JSON values."""

import hashlib
import json
from typing import Any

import numpy as np

DIGEST_DTYPE = np.dtype("S16")
"""How the digests of many images are held in one array."""


def content_digest(content: bytes | memoryview, *more: memoryview) -> bytes:
    digest = hashlib.sha256(content)
    for piece in more:
        digest.update(piece)
    return digest.digest()[: DIGEST_DTYPE.itemsize]


def array_digest(array: np.ndarray) -> str:
    return content_digest(f"{array.dtype.str}{array.shape}".encode() + array.tobytes()).hex()


def value_digest(value: Any) -> str:
    return content_digest(json.dumps(value, sort_keys=True).encode()).hex()
