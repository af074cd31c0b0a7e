"""Running stages: on Ray Tune, Ray Data and Ray Train, or in this process."""

import os

from orbis_ray.errors import InputError


def check_platform() -> None:
    """Refuse Windows, which lacks the file locks and signals that keep a store safe."""
    if os.name != "posix":
        raise InputError("orbis_ray runs on Linux and macOS. On Windows, install it inside WSL.")
