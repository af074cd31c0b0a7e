"""Biased FFHQ (Kim et al. 2021): the class is age and the bias is gender.

Published accuracies count only the conflicting half of the test set, which is the metric `conflicting` here.
"""

from typing import Any

from orbis_ray.data.sets._align_conflict import BIAS_ENSEMBLE, AlignConflict
from orbis_ray.data.sets._recipes import RESNET18_AT_224


class Bffhq(AlignConflict):
    """Faces, in which the young are mostly women and the old mostly men."""

    name = "bffhq"
    headline = "conflicting"
    layout = f"""
        <pct>/align/, <pct>/conflict/, valid/ and test/, where <pct> is 0.5pct, 1pct, 2pct or 5pct
        (bffhq.zip, linked from {BIAS_ENSEMBLE})
    """

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"rho": 0.005, **RESNET18_AT_224}
