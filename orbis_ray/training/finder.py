"""The interface of a finder, which infers bias labels from class labels alone."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from orbis_ray.errors import StageError
from orbis_ray.training.findings import Findings
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec


class Finder(Method):
    """Joins a method with `+`, and runs before it as a stored trial of its own, which serves every method of a seed.

    It trains as any method does, or names `earlier` trials and sets `trains = False`. Then `find` gives its verdicts.
    """

    finds_bias = True

    @classmethod
    def trial(cls, settings: Any, spec: TrialSpec) -> TrialSpec:
        """Its own trial, given the one with the cell's recipe. Change the recipe here, with `spec.with_train`."""
        return spec

    def find(self, split: str) -> Findings:
        """The verdict on every input of `train`, then `val`, then `test`. It is called in evaluation mode.

        Methods get the first two. The last is for the report alone.
        """
        raise NotImplementedError

    def products(self) -> dict[str, np.ndarray]:
        return {name: array for split, found in self._found.items() for name, array in found.files(split).items()}

    def notes(self) -> dict[str, Any]:
        """By split: the inputs flagged in each class and, where the data says which conflict, precision and recall."""
        task, notes = self.context.true_task, {}
        for split, found in self._found.items():
            labels, flagged = task.labels[split], np.asarray(found.conflicting, bool)
            notes[split] = note = {"flagged": task.memberships(split)[flagged].sum(0).tolist()}
            if labels.conflicting is not None:
                among = {"precision": flagged & labels.known, "recall": labels.conflicting}
                right = flagged & labels.conflicting
                note |= {name: float(right.sum() / rows.sum()) for name, rows in among.items() if rows.any()}
        return {"finder": notes}

    @cached_property
    def _found(self) -> dict[str, Findings]:
        labels = self.context.task.labels
        found: dict[str, Findings] = {split: self.find(split) for split in ("train", "val", "test") if split in labels}
        for split, each in found.items():
            for name, array in each.files(split).items():
                if array.shape != (len(labels[split]),):
                    raise StageError(f"{self.name}.find gave {name} the shape {array.shape}, not one value an input")
            if np.min(each.bias) < 0 or not np.isfinite(each.score).all():
                raise StageError(f"{self.name}.find gave a negative bias label, or a score that is NaN or infinite")
        return found
