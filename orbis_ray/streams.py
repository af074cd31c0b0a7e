"""Seeded random streams. Each draw is a function of (seed, stream, step), so nothing random needs saving."""

import hashlib

import numpy as np


def stream_seed(seed: int, stream: str, step: int = 0) -> int:
    """The 63-bit seed of one step of a named stream."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{stream}/{step}".encode()).digest()[:8], "little") >> 1


def stream_rng(seed: int, stream: str, step: int = 0) -> np.random.Generator:
    """A fresh NumPy generator for one step of a named stream."""
    return np.random.default_rng(stream_seed(seed, stream, step))
