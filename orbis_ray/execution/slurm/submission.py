"""The batch script of a sweep, with the hardware that is fixed for all its restarts.

submitit is not used: it pickles the work into a shared folder, and requeues a set number of times.
"""

import argparse
import json
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from orbis_ray.errors import InputError, OrbisError
from orbis_ray.execution import SWEEP_ARGUMENTS
from orbis_ray.execution.hardware import IN_SUBMITTED_JOB, name_has_bf16, stated_device, stated_precision
from orbis_ray.execution.slurm.commands import ask

NOTICE_SECONDS = 60
"""How long before the time limit the job is warned. Slurm may warn up to a minute earlier."""
_USUAL_CPUS = 4
_GPU_OPTIONS = ("--gpus", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket")


class _Node(NamedTuple):
    cpus: int
    gpus: list[str]
    """The type of each kind of card, which is empty where the site names none."""
    features: str


class Submission:
    """What to ask of Slurm for one sweep. `options` are the user's own for `sbatch`, which have the last word."""

    def __init__(self, options: Sequence[str], nodes: int | None) -> None:
        self._options, self._node_count = list(options), nodes
        self._asked = _parsed(options)
        self._nodes = _nodes_of(self._asked.partition)
        self._gpus = [gres for gres in self._asked.gres.split(",") if "gpu" in gres.split(":")[0]]
        self._gpus += filter(None, [self._asked.gpus])
        self.is_array = bool(self._asked.array)

    def variables(self) -> dict[str, str]:
        """What `auto` means in the job, wherever it lands."""
        device = stated_device() or ("cuda" if self._gpus else "cpu")
        precision = stated_precision() or ("bf16" if self._has_bf16() else "fp32")
        return {"ORBIS_DEVICE": device, "ORBIS_PRECISION": precision, IN_SUBMITTED_JOB: "1"}

    def log(self, folder: str, name: str) -> str:
        """The log's path, with Slurm's patterns for the job's number."""
        start = os.path.join(folder, name).replace("%", "%%")
        return self._asked.output or f"{start}-{'%A_%a' if self.is_array else '%j'}.log"

    def script(self, name: str, log: str, needs_gpu: bool, variables: Mapping[str, str], sweep: Sequence[str]) -> str:
        """`sweep` holds the arguments of the `sweep` verb."""
        ours = [f"--job-name={name}", f"--output={log}", "--open-mode=append", "--requeue"]
        ours += [f"--signal=B:USR2@{NOTICE_SECONDS}", f"--nodes={self._node_count or 1}", "--ntasks-per-node=1"]
        if not self._asked.cpus:
            ours.append(f"--cpus-per-task={min([_USUAL_CPUS, *(node.cpus for node in self._nodes)])}")
        if needs_gpu and not self._gpus:
            ours.append("--gres=gpu:1")
        exported = {**variables, SWEEP_ARGUMENTS: json.dumps(list(sweep), ensure_ascii=False)}
        if not needs_gpu and not self._gpus:
            exported["CUDA_VISIBLE_DEVICES"] = ""  # not every site hides the cards of other jobs
        lines = ["#!/bin/bash", *(f"#SBATCH {_quoted(option)}" for option in ours)]
        if self._options:
            lines.append(f"#SBATCH {' '.join(map(_quoted, self._options))}")
        lines.append(f"cd {shlex.quote(os.getcwd())} || exit 1")
        lines += [f"export {variable}={shlex.quote(value)}" for variable, value in exported.items()]
        lines.append(f"exec {shlex.quote(sys.executable)} -m orbis_ray.execution.slurm.job")
        return "\n".join(lines) + "\n"

    def submit(self, script: str) -> str:
        """Returns the job's number."""
        # The user's options come again, since only on the command line do they outrank the SBATCH_* variables.
        return ask("sbatch", "--parsable", *self._options, script=script).strip().partition(";")[0]

    def _has_bf16(self) -> bool:
        """Whether every card that the job may get is known to have bf16. fp32 runs on all of them."""
        named = [part for gpu in self._gpus for part in gpu.split(":") if not re.fullmatch(r"(gres/)?gpu|\d+", part)]
        if not named and name_has_bf16(self._asked.constraint):
            named = self._asked.constraint.split("|")
        cards = named or [gpu or node.features for node in self._nodes for gpu in node.gpus]
        return bool(cards) and all(map(name_has_bf16, cards))


def _parsed(options: Sequence[str]) -> argparse.Namespace:
    """Those of sbatch's options, and of the variables that stand for them, that our defaults depend on."""
    variable = os.environ.get
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-p", "--partition", default=variable("SBATCH_PARTITION", ""))
    parser.add_argument("-C", "--constraint", default=variable("SBATCH_CONSTRAINT", ""))
    parser.add_argument("-a", "--array", default=variable("SBATCH_ARRAY_INX"))
    parser.add_argument("-o", "--output", default=variable("SBATCH_OUTPUT"))
    parser.add_argument("--gres", default=variable("SBATCH_GRES", ""))
    gpus = next(filter(None, (variable(f"SBATCH{each[1:].upper().replace('-', '_')}") for each in _GPU_OPTIONS)), "")
    parser.add_argument("-G", *_GPU_OPTIONS, dest="gpus", default=gpus)
    parser.add_argument("-c", "--cpus-per-task", "--cpus-per-gpu", dest="cpus")
    try:
        return parser.parse_known_args(options)[0]
    except argparse.ArgumentError as error:
        raise InputError(f"sbatch's {error}") from None


def _nodes_of(partitions: str) -> list[_Node]:
    """The nodes of these partitions, or of the default one. None are known where Slurm does not answer."""
    try:
        listing = ask("sinfo", "--noheader", "--Node", "--format=%P|%c|%G|%f")
    except OrbisError:
        return []
    nodes = []
    for line in listing.splitlines():
        partition, cpus, gres, features = line.split("|", 3)
        if partition.rstrip("*") in partitions.split(",") if partitions else partition.endswith("*"):
            nodes.append(_Node(int(cpus), re.findall(r"\bgpu:(?:([^:,(]+):)?\d", gres), features))
    return nodes


def _quoted(option: str) -> str:
    """For a line of `#SBATCH`, which no shell reads. A shell would run what follows a line break."""
    if "\n" in option:
        raise InputError(f"sbatch takes no line break in an option, and {option!r} has one")
    if re.fullmatch(r"""[^\s"'#\\]+""", option):
        return option
    return '"' + re.sub(r'(["\\])', r"\\\1", option) + '"'
