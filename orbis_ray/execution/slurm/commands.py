"""Calling Slurm's own commands."""

import re
import subprocess

from orbis_ray.errors import InputError, OrbisError

_SECONDS_TO_ANSWER = 60


def ask(*command: str, script: str = "") -> str:
    """What the command prints. `script` is its standard input."""
    try:
        ended = subprocess.run(
            command, input=script, capture_output=True, text=True, timeout=_SECONDS_TO_ANSWER, check=False
        )
    except FileNotFoundError:
        raise InputError(f"there is no {command[0]} here. Run this on a login node of the Slurm cluster.") from None
    except subprocess.TimeoutExpired:
        raise OrbisError(f"{command[0]} gave no answer in {_SECONDS_TO_ANSWER} s") from None
    if ended.returncode:
        raise InputError(f"{command[0]} refused: {ended.stderr.strip() or ended.stdout.strip()}")
    return ended.stdout


def shown(kind: str, name: str, field: str) -> str:
    """One field of what `scontrol show` says about a job or a node, or nothing."""
    found = re.search(rf"(?<!\S){field}=(\S*)", ask("scontrol", "show", kind, name))
    return found[1] if found else ""
