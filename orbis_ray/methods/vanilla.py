"""Plain training on the task's loss, with nothing done about bias."""

from orbis_ray.training.method import Method


class Vanilla(Method):
    """The baseline, which overrides nothing."""

    name = "vanilla"
    handles_multi_label = True
    allows_mixing = True
