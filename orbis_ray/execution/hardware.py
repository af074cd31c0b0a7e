"""Settling `device: auto` and `precision: auto` before planning, without importing torch."""

import importlib.util
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

from orbis_ray.errors import InputError
from orbis_ray.models.hardware import Hardware
from orbis_ray.spec.resolve import AUTO_FOR_LARGE_MODELS

_FIRST_WITH_BF16 = 8.0
_NAMES_WITH_BF16 = re.compile(r"A10|A30|A40|L4|H100|H200|H20|B200|B300|RTX-PRO")


def hardware_chooser(cluster_gpus: Callable[[], list[str]] | None = None) -> Callable[[str, str], Hardware]:
    """`cluster_gpus` gives the type of GPU of each kind of node that has one. Without it, this machine is asked."""

    @cache
    def has_bf16() -> list[bool]:
        """One answer for each GPU."""
        if cluster_gpus:
            return [bool(_NAMES_WITH_BF16.search(name)) for name in cluster_gpus()]
        return [capability >= _FIRST_WITH_BF16 for capability in local_gpus()]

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


def local_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def local_gpus() -> list[float]:
    """The compute capability of each GPU here, if the installed torch can use GPUs."""
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not _torch_has_cuda():
        return []
    command = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return [float(number) for number in re.findall(r"^\d+\.\d+", answer.stdout, re.M)] if not answer.returncode else []


def _cpu_has_bf16() -> bool:
    """With these instructions a ResNet trains in about 0.6 of the time; without them bf16 is many times slower."""
    listing = Path("/proc/cpuinfo")
    return listing.exists() and bool(re.search(r"\b(avx512|amx)_bf16\b", listing.read_text()))


def _torch_has_cuda() -> bool:
    package = importlib.util.find_spec("torch")
    assert package and package.origin
    return not re.search(r"^cuda\b.*= None", Path(package.origin).with_name("version.py").read_text(), re.M)
