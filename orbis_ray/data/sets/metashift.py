"""MetaShift (Liang and Zou 2022), as SubpopBench splits it."""

from typing import Any, ClassVar

from orbis_ray.data.sets._subpopbench import SubpopBench, layout


class MetaShift(SubpopBench):
    """Cats (class 1), mostly indoors (bias value 1), and dogs, mostly outdoors."""

    name = "metashift"
    folder, table = "metashift", "metadata_metashift.csv"
    layout = layout(folder, table)
    recipe: ClassVar[dict[str, Any]] = {"train.steps": 5001}
    evaluation_period = 300
