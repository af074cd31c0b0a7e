"""Why a stage failed: the kinds of error, and the cause of a crash that left no error."""

import contextlib
import faulthandler
import multiprocessing
import re
import signal
import sysconfig
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from orbis_ray.errors import InputError, OrbisError, describe, without_secrets
from orbis_ray.store.entries import DamagedEntry

_OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|can't allocate memory|_STATUS_ALLOC_FAILED")
_BROKEN_DEVICE = re.compile(r"^AcceleratorError|CUDA error|device-side assert")


@dataclass(frozen=True)
class Failure:
    """The error that ended a stage, in a form that travels between processes."""

    kind: Literal["input", "damage", "memory", "device", "stage"]
    message: str
    trace: str = ""
    """The traceback, if nobody foresaw the error."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        message = describe(error)
        if isinstance(error, InputError):
            return cls("input", message)
        if isinstance(error, OrbisError):
            return cls("damage" if isinstance(error, DamagedEntry) else "stage", message)
        if _OUT_OF_MEMORY.search(message):
            return cls("memory", message)
        trace = "" if isinstance(error, OSError) else without_secrets("".join(traceback.format_exception(error)))
        return cls("device" if _BROKEN_DEVICE.search(message) else "stage", message, trace)


def perform_in_child(work: Callable[[Callable[[Any], None]], None], tell: Callable[[Any], None]) -> Failure | None:
    """Call `work(tell)` in a new process. Returns how that process died, if it did."""
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    with tempfile.NamedTemporaryFile("r") as dump, reader:
        child = context.Process(target=_child, args=(work, writer, dump.name))
        with writer:
            child.start()
        with contextlib.suppress(EOFError):
            while True:
                tell(reader.recv())
        child.join()
        stack = dump.read().rpartition("Current thread")[2]
    if not child.exitcode:
        return None
    if child.exitcode > 0:
        return Failure("stage", f"its process exited with status {child.exitcode}")
    if child.exitcode == -signal.SIGKILL:
        return Failure("memory", "its process was killed")
    frames = re.findall(r'File "(.+)", line (\d+)', stack)
    places = [f" at {file}, line {line}" for file, line in frames if not file.startswith(sysconfig.get_path("stdlib"))]
    return Failure("stage", f"its process crashed ({signal.strsignal(-child.exitcode)}){''.join(places[:1])}")


def _child(work: Callable[[Callable[[Any], None]], None], writer: Any, dump: str) -> None:
    with open(dump, "w") as file:
        faulthandler.enable(file)
        work(writer.send)
