"""Where and how torch computes."""

from __future__ import annotations

import contextlib
import importlib.util
import platform
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

import numpy as np

from orbis_ray.errors import StageError
from orbis_ray.lazy import torch


@dataclass(frozen=True)
class Hardware:
    """The part of the hardware that belongs in a key."""

    device: str
    precision: str

    @property
    def speed(self) -> float:
        """Roughly how many CPU cores the device is worth to a network."""
        return 100.0 if self.device == "cuda" else 1.0

    def claim(self) -> torch.device:
        """This worker's device. It refuses work that was keyed for hardware that it lacks."""
        if self.device == "cuda":
            if not torch.cuda.is_available():
                raise StageError("device is cuda, but torch sees no GPU on this worker. Set device: cpu, or mend CUDA.")
            if self.precision == "bf16" and not torch.cuda.is_bf16_supported(including_emulation=False):
                raise StageError("precision is bf16, which this worker's GPU lacks. Set precision: fp32.")
            torch.backends.cudnn.benchmark = True
            # By default cuDNN rounds float32 to TF32's 10 bits, and fp32 is asked for to get all 23.
            torch.backends.cudnn.allow_tf32 = False
            torch.set_float32_matmul_precision("highest")
        # Adam's moments reach denormal values in a well-fitted network, and those are many times slower on a CPU.
        torch.set_flush_denormal(True)
        return torch.device(self.device)


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """The array as a tensor there. A GPU copies from pinned memory, so the host does not wait for queued work."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


@contextlib.contextmanager
def torch_seeded(seed: int, device: torch.device) -> Iterator[None]:
    """torch's global generators, which initialisation and dropout use, restarted for this block alone."""
    cards = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(cards, device_type="cuda"):
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would also seed cards that are not restored
        if cards:
            torch.cuda.manual_seed(seed)
        yield


@contextlib.contextmanager
def all_seeded(seed: int, device: torch.device) -> Iterator[None]:
    """The global generators of torch, Python and NumPy, restarted for this block alone."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        with torch_seeded(seed, device):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@cache
def _versions() -> dict[str, str]:
    libraries = ("torch", "timm", "numpy", "pillow", "transformers")
    return {name: version(name) for name in libraries if importlib.util.find_spec("PIL" if name == "pillow" else name)}


def environment(device: torch.device) -> dict[str, str]:
    """The machine, threads and library versions, which must match for a CPU result to repeat bit for bit."""
    processor = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return {
        "host": platform.node(),
        "processor": torch.cuda.get_device_name(device) if device.type == "cuda" else processor,
        "threads": str(torch.get_num_threads()),
        "python": platform.python_version(),
        **_versions(),
    }
