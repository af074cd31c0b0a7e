"""The interface of a finder, which infers bias labels from class labels alone."""

from __future__ import annotations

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
        files: dict[str, np.ndarray] = {}
        for split in (name for name in ("train", "val", "test") if name in self.context.task.labels):
            found, count = self.find(split).files(split), len(self.context.task.labels[split])
            if wrong := [name for name, array in found.items() if array.shape != (count,)]:
                raise StageError(f"{self.name}.find gave {wrong[0]} the shape {found[wrong[0]].shape}, not ({count},)")
            if found[f"bias.{split}"].min() < 0 or not np.isfinite(found[f"score.{split}"]).all():
                raise StageError(f"{self.name}.find gave a negative bias label, or a score that is NaN or infinite")
            files |= found
        return files
