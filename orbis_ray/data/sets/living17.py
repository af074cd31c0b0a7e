"""Living17 of BREEDS (Santurkar et al. 2021), as SubpopBench splits it."""

from typing import Any, ClassVar

from orbis_ray.data.sets._subpopbench import SubpopBench, layout


class Living17(SubpopBench):
    """Seventeen kinds of animal from ImageNet, with a further test split of subclasses that training lacks."""

    name = "living17"
    folder, table = "breeds", "metadata_living17.csv"
    layout = layout(folder, table)
    recipe: ClassVar[dict[str, Any]] = {"train.steps": 60_001, "init": "scratch"}
    splits: ClassVar[dict[str, str]] = {"3": "unseen"}
    evaluation_period = 2000
    shifted_split = "unseen"
