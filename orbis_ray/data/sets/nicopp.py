"""NICO++ (Zhang et al. 2023), as SubpopBench splits it."""

from typing import Any, ClassVar

from orbis_ray.data.sets._subpopbench import SubpopBench, layout


class NicoPlusPlus(SubpopBench):
    """Sixty classes in six contexts. Some of the groups have no training images."""

    name = "nicopp"
    folder, table = "nicopp", "metadata.csv"
    layout = layout(folder, table)
    recipe: ClassVar[dict[str, Any]] = {"train.steps": 30_001}
