"""A decision threshold for each bias value, fitted on validation (after Hardt et al. 2016).

It changes nothing in training, so it shares its host's trial and joins any method or estimator. The thresholds
maximise accuracy under the sweep's `subject_to`, and applying them needs the bias label of each test input.
`evaluation/thresholds.py` fits them, and `scoring/thresholds.py` stores the result.
"""

from typing import ClassVar

from orbis_ray.training.method import AddOn

NEEDS_ON_TEST = "the test set's bias labels"


class Thresholds(AddOn):
    """An add-on that gives each bias value its own threshold, to meet `subject_to`."""

    name = "thresholds"
    order = 1000
    needs_bias_labels: ClassVar[tuple[str, ...]] = ("val", "test")
    cost = 0.0
