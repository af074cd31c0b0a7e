"""Naming the groups that a test split lacks, for the plan and for the notes under a table."""

import numpy as np

from orbis_ray.evaluation.groups import Truth
from orbis_ray.results import words
from orbis_ray.store.plans import DataSummary
from orbis_ray.training.task import Task

_SIDES = ["conflicting", "aligned"]
_MOST_NAMED = 6


def missing_group_notes(task: Task, data: DataSummary) -> list[str]:
    """A sentence for each test split that lacks a group, and for each that lacks a bias value altogether."""
    if task.multi_label:
        return []
    train, notes = task.truths.get("train"), []
    for split, truth in task.truths.items():
        if split in ("train", "val") or not len(truth.by_bias):
            continue
        values = _value_names(truth, data)
        start = f"The {words.one_line(split)} split has no inputs"
        names = {group: f"({data.classes[group[0]]}, {values[group[1]]})" for group in truth.empty_groups}
        if missing := [names.pop(group) for group in truth.missing_groups(train)]:
            notes.append(
                f"{start} of the group {_listed(missing)}, so its worst group and the gaps within that class "
                "cannot be measured. Means over groups cover the others."
            )
        if names:
            notes.append(f"{start} of the group {_listed(list(names.values()))}, and nor has training.")
        if values is not _SIDES and train is not None and train.labels.bias is not None:
            absent = np.setdiff1d(train.by_value.value, truth.by_value.value)
            if len(absent):
                named = _listed([values[value] for value in absent])
                notes.append(f"{start} with the bias value {named}, so its figures by group leave that out.")
    return notes


def _value_names(truth: Truth, data: DataSummary) -> list[str]:
    """The names of the values by which `Truth.by_bias` divides a class."""
    if truth.labels.identities is not None:
        return data.identities
    return _SIDES if truth.labels.bias is None else data.bias_values


def _listed(names: list[str]) -> str:
    return words.one_line(words.listed(names, _MOST_NAMED, last="or"))
