"""Columns of a learning curve, and the rules that choose one of its checkpoints."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from orbis_ray.evaluation.bounds import bounds_of, columns_of, score_of
from orbis_ray.evaluation.groups import Truth

LAST, INFERRED = "last", "val_inferred"
_MISSED = -1e6
Point = dict[str, float]
"""One evaluation: `step`, the mean losses since the last one, and a value for each metric column."""


def column(split: str, metric: str, inference: str = "") -> str:
    """As in `val_overall`, `test_unbiased.rba`, or `test_shifted_overall` for the further test split `shifted`."""
    name = f"{split}_{metric}" if split in ("val", "test") else f"test_{split}_{metric}"
    return f"{name}.{inference}" if inference else name


def can_rank(point: Point, name: str) -> bool:
    """Whether an evaluation has all the columns that a rule reads."""
    return all(each in point for each in columns_of(name))


def merit(point: Point, name: str, lower_is_better: Collection[str]) -> float:
    """A `val` or `test` column's value, turned so that higher is better; −∞ where it is missing.

    Under a rule with bounds, an evaluation that misses them is below all that meet them, the more so the further off.
    """
    if not can_rank(point, name):
        return -math.inf
    if excess := sum(bound.excess(point) for bound in bounds_of(name)):
        return _MISSED * (1 + excess)
    name = score_of(name)
    return -point[name] if name.partition("_")[2].partition(".")[0] in lower_is_better else point[name]


def best_point(curve: Sequence[Point], name: str, lower_is_better: Collection[str]) -> int:
    """The position of the best checkpoint by a column. Ties go to the later one, so `last`, which is none, is last."""
    return max(reversed(range(len(curve))), key=lambda at: merit(curve[at], name, lower_is_better))


def chosen_fields(
    curve: Sequence[Point], select: str, headline: str, lower_is_better: Collection[str]
) -> dict[str, Any]:
    """The fields of a record that depend on the checkpoint rule and on the headline metric."""
    chosen = curve[best_point(curve, select, lower_is_better)]
    inferences = {name: name.partition(".")[2] for name in chosen if name.startswith("test_")}
    oracles = {
        inference: curve[best_point(curve, column("test", headline, inference), lower_is_better)]
        for inference in {"", *inferences.values()}
    }
    metrics = {name: value for name, value in chosen.items() if name.startswith(("val_", "test_"))}
    metrics |= {f"oracle_{name}": oracles[each][name] for name, each in inferences.items() if name in oracles[each]}
    return {"metrics": metrics, "select": select, "step": int(chosen["step"]), "oracle_step": int(oracles[""]["step"])}


def inferred_truth(val: Truth, conflicting: np.ndarray) -> Truth:
    """The validation split with the inputs that a finder flags as its conflicting ones, and no true bias label."""
    return Truth(replace(val.labels.without_bias(), aligned=~conflicting), val.classes, 0)
