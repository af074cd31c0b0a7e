"""Which of a sweep's grid axes are hyperparameters. The others are conditions, which keep their own lines."""

from typing import Any

from orbis_ray.errors import suggestion
from orbis_ray.methods import METHODS
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.layers import as_list
from orbis_ray.training.finder import Finder


def tuned_axes(sweep: Sweep) -> list[str]:
    """Those that `tuned` names: by default the numeric settings of `train`, methods and add-ons."""
    if (given := sweep.file.single.get("tuned")) is None:
        return [axis for axis in sweep.axes if _is_hyperparameter(sweep, axis)]
    named = list(map(str, as_list(given.value)))
    fixed = {key for key, each in sweep.file.base.items() if each.is_override}
    for name in named:
        if name not in sweep.axes and name not in fixed and "variants" not in sweep.file.single:
            raise given.refused(f"{name} is no grid axis that can be tuned. {suggestion(name, sweep.axes)}")
        # Validation scores of different data answer different questions, so the best of them means nothing.
        if name == "select" or (name.startswith("data.") and name != "data.size"):
            raise given.refused(f"{name} changes what validation measures, so validation cannot choose it")
    return [axis for axis in sweep.axes if axis in named]


def _is_hyperparameter(sweep: Sweep, axis: str) -> bool:
    prefix, dot, _ = axis.partition(".")
    if not dot or not (prefix == "train" or (prefix in METHODS and not issubclass(METHODS[prefix], Finder))):
        return False
    return all(_is_number(cell.setup.values.get(axis)) for cell in sweep.cells if axis in cell.axes)


def _is_number(value: Any) -> bool:
    """A percentage is one too, and None switches a numeric setting off."""
    return value is None or type(value) in (int, float) or (isinstance(value, str) and value.endswith("%"))
