"""Which labels and which training rows a method is given, out of those that the data has."""

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from orbis_ray.data.manifest import UNKNOWN
from orbis_ray.errors import StageError
from orbis_ray.training.findings import Findings
from orbis_ray.training.spec import TrialSpec
from orbis_ray.training.task import Task


def visible_task(true: Task, spec: TrialSpec, findings: Mapping[str, Findings]) -> Task:
    """A copy of the task for the method. It has no true bias label if the method is a finder or uses `findings`."""
    method = spec.method.kind
    # Counted on training alone, so that no validation label changes the shape of a network.
    bias_values = max(2, int(findings["train"].bias.max()) + 1) if findings else true.bias_values
    seen = copy.deepcopy(true.labels)
    for split, labels in seen.items():
        if found := findings.get(split):
            known = found.bias < bias_values
            bias = np.where(known, found.bias, UNKNOWN)
            seen[split] = replace(labels.without_bias(), bias=bias, aligned=known & ~found.conflicting)
        elif findings or (method.finds_bias and split not in method.needs_bias_labels):
            seen[split] = labels.without_bias()
    task = type(true)(true.classes, bias_values, seen)
    task.label_smoothing = spec.train.label_smoothing
    return task


def usable_rows(task: Task, spec: TrialSpec) -> np.ndarray:
    """All rows of the training split, or those of known bias if a component cannot do without that."""
    labels, kinds = task.labels["train"], [part.kind for part in spec.parts]
    strict = [kind.name for kind in kinds if "train" in kind.needs_bias_labels and not kind.handles_unknown_bias]
    if not strict or labels.bias is None or labels.known.all():
        return np.arange(len(labels))
    rows = np.flatnonzero(labels.known)
    if lost := np.flatnonzero(~task.memberships("train")[rows].any(0)).tolist():
        raise StageError(
            f"{strict[0]} trains on the rows whose bias is known, and class number {lost[0]} has none. "
            f"Join a finder, as in {strict[0]}+committee."
        )
    return rows
