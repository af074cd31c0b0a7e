"""What a worker is handed, and how it does it. Every way of running stages goes through `perform`."""

import gc
import os
import pickle
import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from orbis_ray.errors import InputError, OrbisError, describe, without_secrets
from orbis_ray.graph.code import load_same_code
from orbis_ray.graph.plugin_code import PluginCode
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.lazy import torch
from orbis_ray.store import buckets
from orbis_ray.store.entries import DamagedEntry, Ref, Store

REAL_HOME = "ORBIS_REAL_HOME"
"""A private Ray starts under a home folder of its own, and its workers find the user's here."""

Groups = Sequence[Sequence[Stage]]
"""The stages of each group run together, and the groups one after another."""


@dataclass(frozen=True)
class Failure:
    kind: Literal["input", "damage", "memory", "stage"]
    message: str
    trace: str = ""
    """For an error that nobody foresaw."""

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if isinstance(error, OrbisError):
            kind = {InputError: "input", DamagedEntry: "damage"}.get(type(error), "stage")
            return cls(kind, describe(error))  # type: ignore[arg-type]
        if "MemoryError" in type(error).__name__ or "can't allocate memory" in str(error):
            return cls("memory", describe(error))
        trace = "" if isinstance(error, OSError) else without_secrets("".join(traceback.format_exception(error)))
        return cls("stage", describe(error), trace)


Ended = tuple[Ref, Failure | None]


def perform(store: Store, groups: Groups, threads: int, progress: Progress, raises: bool = False) -> Iterator[Ended]:
    """Run and store each stage. With `raises`, an error goes on up as it is, for a debugger."""

    def failure(error: Exception) -> Failure:
        if raises:
            raise error
        return Failure.of(error)

    for group in groups:
        left = {stage.ref: stage for stage in group}
        try:
            for stage in group:
                load_same_code(stage.code_roots(), stage.key_inputs["code"], with_torch=stage.device is not None)
                if store.get(stage.ref):  # by another sweep, or by a worker that was taken for lost
                    yield left.pop(stage.ref).ref, None
            if group[0].device:
                torch.set_num_threads(threads)
            for stage, result in type(group[0]).run_together(list(left.values()), store, progress) if left else ():
                if not isinstance(result, Exception):
                    store.put(stage.ref, stage.key_inputs, result)
                    stage.tidy(store)
                yield left.pop(stage.ref).ref, failure(result) if isinstance(result, Exception) else None
        except Exception as error:
            yield from ((ref, failure(error)) for ref in left)
        if group[0].device == "cuda" and "torch" in sys.modules:
            gc.collect()
            torch.cuda.empty_cache()  # other workers may share this GPU


@dataclass(frozen=True)
class Job:
    """Groups of stages for another process, with all that it needs to read them."""

    out: str
    threads: int
    refs: list[Ref]
    plugins: PluginCode
    bucket_access: dict[str, str] = field(repr=False)
    pickled: bytes
    """The groups, readable only once the plug-ins are in place. They go from driver to worker, and are never stored."""

    @classmethod
    def of(cls, store: Store, groups: Groups, threads: int, plugins: PluginCode) -> "Job":
        refs = [stage.ref for group in groups for stage in group]
        return cls(store.out, threads, refs, plugins, buckets.access(), pickle.dumps(groups))

    def open(self) -> tuple[Store, Groups]:
        buckets.adopt(self.bucket_access)
        if REAL_HOME in os.environ:
            os.environ["HOME"] = os.environ[REAL_HOME]
        self.plugins.install()
        return Store(self.out), pickle.loads(self.pickled)

    def perform(self, progress: Progress) -> Iterator[Ended]:
        try:
            store, groups = self.open()
        except Exception as error:
            yield from ((ref, Failure.of(error)) for ref in self.refs)
        else:
            yield from perform(store, groups, self.threads, progress)
