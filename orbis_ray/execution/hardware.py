"""Settling `device: auto` and `precision: auto` before planning, without importing torch."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from orbis_ray.errors import InputError
from orbis_ray.models.hardware import Hardware
from orbis_ray.spec.resolve import AUTO_FOR_LARGE_MODELS
from orbis_ray.store import files
from orbis_ray.store.hashing import value_digest

_TRY_EACH_GPU = """
import contextlib, json, torch
found = {}
for number in range(torch.cuda.device_count()):
    with contextlib.suppress(RuntimeError, AssertionError), torch.cuda.device(number):
        torch.ones(1, device="cuda").add(1).item()
        found[f"GPU-{torch.cuda.get_device_properties(number).uuid}"] = torch.cuda.is_bf16_supported(False)
print(json.dumps(found))
"""


def hardware_chooser(cluster_gpus: Callable[[], list[bool]] | None = None) -> Callable[[str, str], Hardware]:
    """The function that settles a cell's `device` and `precision`.

    `cluster_gpus` says of each kind of GPU in a cluster whether it has bf16. Without it, this machine is asked.
    """
    has_bf16 = cache(cluster_gpus or (lambda: list(local_gpus().values())))

    @cache
    def choose(device: str, precision: str) -> Hardware:
        if device == "auto":
            device = _variable("ORBIS_DEVICE", ("cpu", "cuda")) or ("cuda" if has_bf16() else "cpu")
        if precision == "auto" and device == "cuda":
            detected = _variable("ORBIS_PRECISION", ("fp32", "bf16"))
            precision = detected or ("bf16" if has_bf16() and all(has_bf16()) else "fp32")
        if precision == AUTO_FOR_LARGE_MODELS:
            is_here = device == "cpu" and not cluster_gpus and _variable("ORBIS_PRECISION", ("fp32", "bf16")) != "fp32"
            return choose(device, "bf16" if is_here and _cpu_has_bf16() else "auto")
        return Hardware(device, "fp32" if precision == "auto" else precision)

    return choose


def _variable(name: str, accepted: tuple[str, ...]) -> str | None:
    value = os.environ.get(name, "").strip().lower()
    if value not in ("", "auto", *accepted):
        raise InputError(f"${name}: '{value}': accepted: auto, {', '.join(accepted)}")
    return value if value in accepted else None


@cache
def local_cpus() -> int:
    """The CPUs that this process may use, within its affinity and its container's quota."""
    import joblib

    return joblib.cpu_count()


@cache
def local_gpus() -> dict[str, bool]:
    """The NVIDIA GPUs here on which the installed torch really computes, by UUID, each with whether it has bf16.

    Only torch can tell whether a card or a driver is too old for it. Asking takes seconds, so the answer is kept.
    """
    import pynvml

    try:
        pynvml.nvmlInit()
        cards = [pynvml.nvmlDeviceGetHandleByIndex(number) for number in range(pynvml.nvmlDeviceGetCount())]
        machine = [pynvml.nvmlSystemGetDriverVersion(), *map(pynvml.nvmlDeviceGetUUID, cards)]
    except pynvml.NVMLError:
        return {}
    asked = [machine, sys.prefix, version("torch"), os.environ.get("CUDA_VISIBLE_DEVICES")]
    if files.stat(kept := f"{files.node_cache()}/gpus/{value_digest(asked)}"):
        return json.loads(files.read(kept))
    answer = subprocess.run([sys.executable, "-c", _TRY_EACH_GPU], capture_output=True, check=False).stdout
    if found := json.loads(answer or "{}"):  # a card may fail only for now, as when its memory is full
        files.write(kept, answer)
    return found


def _cpu_has_bf16() -> bool:
    """With these instructions a ResNet trains in about 0.6 of the time; without them bf16 is many times slower.

    torch knows too, but importing it would take the 2 s that a whole rerun may take.
    """
    listing = Path("/proc/cpuinfo")
    return listing.exists() and bool(re.search(r"\b(avx512|amx)_bf16\b", listing.read_text()))
