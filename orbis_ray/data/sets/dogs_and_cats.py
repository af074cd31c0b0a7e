"""Dogs & Cats (Kim et al. 2019) as BiasEnsemble splits it: the class is the species, the bias the fur's colour."""

from typing import Any

from orbis_ray.data.sets._align_conflict import BIAS_ENSEMBLE, AlignConflict
from orbis_ray.data.sets._recipes import RESNET18_AT_224


class DogsAndCats(AlignConflict):
    """Photographs of mostly bright dogs and mostly dark cats."""

    name = "dogs_and_cats"
    headline = "overall"
    layout = f"""
        <pct>/align/, <pct>/conflict/, <pct>/valid/ and test/, where <pct> is 1pct or 5pct
        (dogs_and_cats.zip, linked from {BIAS_ENSEMBLE};
        Kaggle's download has no colour labels)
    """

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"rho": 0.01, **RESNET18_AT_224}
