"""A sweep's second objective: the bounds of `subject_to`, and the two metrics of `tradeoff`."""

import math

from orbis_ray.settings import percentage_as_fraction
from orbis_ray.spec.layers import Given
from orbis_ray.spec.sweep_file import SweepFile


def limits_of(file: SweepFile) -> dict[str, float]:
    """The limit that `subject_to` gives each metric, as a fraction. Only the data can tell whether those exist."""
    if not (given := file.single.get("subject_to")) or given.value is None:
        return {}
    accepted = "accepted: metrics with their bounds, such as {parity_gap: 5%} or {worst_group: 0.7}"
    if not isinstance(given.value, dict):
        raise given.refused(accepted)
    limits = {}
    for name, written in given.value.items():
        try:
            limit = percentage_as_fraction(written)
        except ValueError as error:
            raise given.refused(str(error)) from None
        if type(limit) not in (int, float) or math.isnan(limit) or abs(limit) > 1:
            raise given.refused(accepted)
        limits[_metric_name(given, name)] = float(limit)
    return limits


def tradeoff_of(file: SweepFile) -> list[str]:
    """The two metrics of `tradeoff`, or none."""
    if not (given := file.single.get("tradeoff")) or given.value is None:
        return []
    names = [_metric_name(given, name) for name in given.value] if isinstance(given.value, list) else []
    if len(names) != 2 or names[0] == names[1]:
        raise given.refused("accepted: two metrics, such as [overall, parity_gap]")
    return names


def _metric_name(given: Given, written: object) -> str:
    name = str(written).lower()
    if name.startswith("test_"):
        raise given.refused(f"test data decides nothing. Write {name.removeprefix('test_')}, which means validation's")
    return name.removeprefix("val_")
