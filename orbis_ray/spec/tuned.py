"""Which of a sweep's grid axes are hyperparameters. The others are conditions, which keep their own lines."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from orbis_ray.errors import suggestion
from orbis_ray.methods import METHODS
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.layers import as_list
from orbis_ray.spec.sweep_file import SweepFile
from orbis_ray.training.finder import Finder


def tuned_axes(file: SweepFile, axes: Sequence[str], cells: Sequence[Cell]) -> list[str]:
    """The axes that `tuned` names: by default the numeric settings of `train`, methods and add-ons."""
    if (given := file.single.get("tuned")) is None:
        return [axis for axis in axes if _is_hyperparameter(cells, axis)]
    named = list(map(str, as_list(given.value)))
    fixed = {key for key, each in file.base.items() if each.is_override}
    for name in named:
        if name not in axes and name not in fixed and "variants" not in file.single:
            raise given.refused(f"{name} is no grid axis that can be tuned. {suggestion(name, axes)}")
        # Validation scores of different data answer different questions, so the best of them means nothing.
        if name == "select" or (name.startswith("data.") and name != "data.size"):
            raise given.refused(f"{name} changes what validation measures, so validation cannot choose it")
    return [axis for axis in axes if axis in named]


def by_condition(cells: Sequence[Cell], tuned: Collection[str]) -> list[list[Cell]]:
    """The cells in groups that differ only along axes that validation can choose on."""
    groups: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        values, open_axes = cell.setup.values, _open_axes(cell, tuned)
        conditions = sorted((axis, values[axis]) for axis in cell.axes if axis not in open_axes)
        groups[repr((cell.variant, conditions))].append(cell)
    return list(groups.values())


def tuned_first(cells: Sequence[Cell], tuned: Collection[str]) -> Cell:
    """One cell in place of a group of `by_condition`, which becomes the best of them before its rows train."""
    # At a weight of 0, an add-on's row would only be its host under another name.
    fewest_off = min(len(cell.setup.switched_off) for cell in cells)
    distinct: dict[str, Cell] = {}
    for cell in cells:
        if len(cell.setup.switched_off) == fewest_off:
            distinct.setdefault(repr((sorted(cell.setup.used.items()), cell.space)), cell)
    first, *others = candidates = tuple(distinct.values())
    swept = dict.fromkeys(axis for cell in cells for axis in _open_axes(cell, tuned))
    varied = [axis for axis in swept if len({repr(cell.setup.used.get(axis)) for cell in candidates}) > 1]
    conditions = tuple(axis for axis in first.axes if axis not in swept)
    if not others:
        return replace(first, axes=conditions)
    searched = dict.fromkeys(key for cell in candidates for key in cell.space)
    return replace(first, axes=conditions, space={}, candidates=candidates, undecided=(*varied, *searched))


def _open_axes(cell: Cell, tuned: Collection[str]) -> list[str]:
    """The cell's tuned axes, without the own settings of a method that trains on validation."""
    method = cell.setup.spec.method.kind
    closed = method.name if method.fits_on_validation else None
    return [axis for axis in cell.axes if axis in tuned and axis.partition(".")[0] != closed]


def _is_hyperparameter(cells: Sequence[Cell], axis: str) -> bool:
    prefix, dot, _ = axis.partition(".")
    if not dot or not (prefix == "train" or (prefix in METHODS and not issubclass(METHODS[prefix], Finder))):
        return False
    return all(_is_number(cell.setup.values.get(axis)) for cell in cells if axis in cell.axes)


def _is_number(value: Any) -> bool:
    """A percentage is one too, and None switches a numeric setting off."""
    return value is None or type(value) in (int, float) or (isinstance(value, str) and value.endswith("%"))
