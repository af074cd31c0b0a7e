"""No bias at all: every input gets the same bias label, so that a method's groups are the classes.

This is how SubpopBench runs its methods without bias labels. It trains nothing and flags nothing, and serves against
class imbalance: `reweight+classes` is RWY, and `adjust+classes` the balanced softmax.
"""

from __future__ import annotations

import numpy as np

from orbis_ray.training.finder import Finder
from orbis_ray.training.findings import Findings


class Classes(Finder):
    """A finder that gives every input the bias label 0."""

    name = "classes"
    trains = False

    def find(self, split: str) -> Findings:
        count = len(self.context.task.labels[split])
        return Findings(np.zeros(count, int), np.zeros(count, bool), np.zeros(count))
