"""What this machine has, and settling `device: auto` and `precision: auto`, without importing torch."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from orbis_ray.errors import InputError
from orbis_ray.models.hardware import Hardware
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.resolve import AUTO_FOR_LARGE_MODELS
from orbis_ray.store import files
from orbis_ray.store.hashing import value_digest

IN_SUBMITTED_JOB = "ORBIS_SLURM_JOB"
"""A variable that is set in a job which may restart on another kind of node, so that no key depends on the processor.
"""
_TRY_EACH_GPU = """
import json, torch
usable, reasons = {}, []
try:
    torch.cuda.init()
    for number in range(torch.cuda.device_count()):
        try:
            with torch.cuda.device(number):
                torch.ones(1, device="cuda").add(1).item()
                card = torch.cuda.get_device_properties(number)
                usable[f"GPU-{card.uuid}"] = [torch.cuda.is_bf16_supported(False), card.total_memory / 2**30]
        except RuntimeError as error:
            reasons.append(str(error))
except (RuntimeError, AssertionError) as error:
    reasons.append(str(error))
print(json.dumps({"usable": usable, "reasons": reasons}))
"""


class Gpu(NamedTuple):
    """A card on which the installed torch computes."""

    has_bf16: bool
    memory_gib: float


class GpuSurvey(NamedTuple):
    """What torch makes of one machine's NVIDIA cards."""

    usable: dict[str, Gpu]
    """The GPUs that torch can use, by UUID."""
    reasons: list[str]
    """torch's own words for why it cannot use the others."""

    def bf16_by_card(self) -> list[bool]:
        """Whether each usable card has bf16. It refuses a machine that has cards, none of which is usable."""
        reason = "; ".join(dict.fromkeys(each.strip().partition("\n")[0] for each in self.reasons))
        if reason and not self.usable:
            raise InputError(
                f"there is an NVIDIA GPU, but torch cannot use it: {reason}\n"
                "Mend that, or choose the CPU with ORBIS_DEVICE=cpu."
            )
        if reason:
            print(f"A GPU is left out, since torch cannot use it: {reason}", file=sys.stderr)
        return [gpu.has_bf16 for gpu in self.usable.values()]


def hardware_chooser(cluster_gpus: Callable[[], list[bool]] | None = None) -> Callable[[str, str], Hardware]:
    """The function that settles a cell's `device` and `precision`.

    `cluster_gpus` says of each kind of GPU in a cluster whether it has bf16. Without it, this machine is asked.
    """
    has_bf16 = cache(cluster_gpus or (lambda: survey_gpus().bf16_by_card()))

    @cache
    def choose(device: str, precision: str) -> Hardware:
        if device == "auto":
            device = stated_device() or ("cuda" if has_bf16() else "cpu")
        if precision == "auto" and device == "cuda":
            precision = stated_precision() or ("bf16" if has_bf16() and all(has_bf16()) else "fp32")
        if precision == AUTO_FOR_LARGE_MODELS:
            stays_here = not cluster_gpus and IN_SUBMITTED_JOB not in os.environ
            may_be_bf16 = device == "cpu" and stays_here and stated_precision() != "fp32"
            return choose(device, "bf16" if may_be_bf16 and _cpu_has_bf16() else "auto")
        return Hardware(device, "fp32" if precision == "auto" else precision)

    return choose


def claim_device(device: str) -> str:
    """Settle `--device` for work in this process, by a sweep's rule. Call it before torch has used a GPU."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device: '{device}': accepted: auto, cpu, cuda")
    if device == "auto":
        device = stated_device() or "auto"
    if device == "cpu":
        return device
    if survey_gpus().bf16_by_card():
        os.environ.update(only_usable_gpus())
        return "cuda"
    if device == "cuda":
        raise InputError("--device: cuda needs a GPU, and this machine has none")
    return "cpu"


def only_usable_gpus() -> dict[str, str]:
    """The variable that hides the cards that torch cannot use. A slice of a card keeps the name that it was given."""
    if not local_gpus() or "MIG" in os.environ.get("CUDA_VISIBLE_DEVICES", ""):
        return {}
    return {"CUDA_VISIBLE_DEVICES": ",".join(local_gpus())}


def hardware_used(sweep: Sweep) -> list[Hardware]:
    """Each device and precision that the sweep's trials or encoders run on."""
    setups = [cell.setup for cell in sweep.cells]
    encoders = [setup.encoder.hardware for setup in setups if setup.encoder]
    return list(dict.fromkeys([*(setup.spec.hardware for setup in setups), *encoders]))


def stated_device() -> str | None:
    """What `$ORBIS_DEVICE` says that `device: auto` means."""
    return _variable("ORBIS_DEVICE", ("cpu", "cuda"))


def stated_precision() -> str | None:
    """What `$ORBIS_PRECISION` says that `precision: auto` means on a GPU."""
    return _variable("ORBIS_PRECISION", ("fp32", "bf16"))


def name_has_bf16(name: str) -> bool:
    """Whether a GPU's name, such as `a100` or `NVIDIA_RTX_A6000`, is that of a card that is known to have bf16."""
    return bool(re.search(r"(?<![a-z0-9])(rtx)?(a\d+|g?[hb]\d00|l4|l[24]0|[345]0[5-9]0|ada)(?!\d)", name.lower()))


def _variable(name: str, accepted: tuple[str, ...]) -> str | None:
    value = os.environ.get(name, "").strip().lower()
    if value not in ("", "auto", *accepted):
        raise InputError(f"${name}: '{value}': accepted: auto, {', '.join(accepted)}")
    return value if value in accepted else None


@cache
def local_cpus() -> int:
    """The CPUs that this process may use, within its affinity, its container's quota and its Slurm allocation."""
    import joblib

    allocated = os.environ.get("SLURM_CPUS_ON_NODE", "")  # not every site binds a job to its CPUs
    return min(joblib.cpu_count(), int(allocated)) if allocated.isdecimal() else joblib.cpu_count()


def local_gpus() -> dict[str, Gpu]:
    """The usable GPUs of this machine, by UUID."""
    return survey_gpus().usable


@cache
def survey_gpus() -> GpuSurvey:
    """This machine's GPUs.

    Only torch can tell that one is too old for it, which takes seconds, so the answer is kept.
    """
    import pynvml

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1", "NoDevFiles"):  # the last is what older releases of Slurm give a job without a GPU
        return GpuSurvey({}, [])
    try:
        pynvml.nvmlInit()
        cards = [pynvml.nvmlDeviceGetHandleByIndex(number) for number in range(pynvml.nvmlDeviceGetCount())]
        machine = [pynvml.nvmlSystemGetDriverVersion(), *map(pynvml.nvmlDeviceGetUUID, cards)]
    except pynvml.NVMLError as error:
        has_no_driver = error.value in (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
        return GpuSurvey({}, []) if has_no_driver else _ask_torch()
    if not cards:
        return GpuSurvey({}, [])
    kept = f"{files.node_cache()}/cards/{value_digest([machine, sys.prefix, version('torch'), visible])}"
    if files.stat(kept):
        return _as_survey(json.loads(files.read(kept)), [])
    survey = _ask_torch()
    if not survey.reasons:  # a card may fail only for now, as when its memory is full
        files.write(kept, json.dumps(survey.usable).encode())
    return survey


def _ask_torch() -> GpuSurvey:
    ended = subprocess.run([sys.executable, "-c", _TRY_EACH_GPU], capture_output=True, text=True, check=False)
    if ended.returncode:
        return GpuSurvey({}, ended.stderr.strip().splitlines()[-1:] or [f"it ended with status {ended.returncode}"])
    return _as_survey(**json.loads(ended.stdout.splitlines()[-1]))


def _as_survey(usable: dict[str, list[Any]], reasons: list[str]) -> GpuSurvey:
    return GpuSurvey({uuid: Gpu(*facts) for uuid, facts in usable.items()}, reasons)


def _cpu_has_bf16() -> bool:
    """Whether the CPU has bf16 instructions. With them a ResNet takes about 0.6 of the time, and without them far
    longer.

    torch knows too, but importing it would take the 2 s that a whole rerun may take.
    """
    listing = Path("/proc/cpuinfo")
    return listing.exists() and bool(re.search(r"\b(avx512|amx)_bf16\b", listing.read_text()))
