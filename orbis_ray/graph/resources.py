"""The `resources.*` settings, which say where a stage runs and never what it gives."""

from typing import Literal

from pydantic import field_validator

from orbis_ray.settings import Count, NonNegative, Positive, Settings


class ResourceSettings(Settings):
    """Where work runs. No key holds these."""

    cpus: Count | None = None
    """CPUs, and so threads, per trial: by default 1, a quarter of a node for a large model on CPUs, and on a GPU the
    same share of the node's CPUs as of its GPUs. No default is above 8."""
    gpus: Positive | None = None
    """GPUs per trial: by default a whole one for a large model. Small ones share a card, one for each CPU beside it
    and each GiB of its memory, and at least four."""
    embed_cpus: Count | None = None
    """CPUs per embedding actor: by default 1, and on a GPU the same share of the node's CPUs as of its GPUs."""
    embed_gpus: Positive | None = None
    """GPUs per embedding actor: by default a quarter of one, since decoding is what limits an actor."""
    actor_pool: Literal["auto", "always", "never"] = "auto"
    """Whether passes over images run on a Ray Data actor pool; with `auto`, those long enough to repay its start."""
    lockstep: Count | None = None
    """The most trials that one worker steps side by side: by default 32 for a small model, and otherwise 8."""
    checkpoint_seconds: NonNegative | None = None
    """The time between checkpoints, which is the most work that a lost machine costs: by default a minute, or as much
    longer as keeps them to 2% of the time."""

    @field_validator("gpus", "embed_gpus")
    @classmethod
    def _fraction_or_whole(cls, value: float | None) -> float | None:
        if value and (value < 0.001 or (value > 1 and value % 1)):
            raise ValueError("accepted: a whole number, or a fraction from 0.001 to 1")
        return value
