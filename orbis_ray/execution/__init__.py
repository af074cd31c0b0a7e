"""Running stages: on Ray Tune, Ray Data and Ray Train, or in this process."""

import os

from orbis_ray.errors import InputError

SWEEP_ARGUMENTS = "ORBIS_SWEEP_ARGUMENTS"
"""The variable in which a sweep's process is handed its arguments, as JSON. They may hold a password, and every user of
the machine can read a command line."""


def check_platform() -> None:
    """Refuse Windows, which lacks the file locks and signals that keep a store safe."""
    if os.name != "posix":
        raise InputError("orbis_ray runs on Linux and macOS. On Windows, install it inside WSL.")
