"""ImageNet-9 (Xiao et al. 2021), which SubpopBench calls ImageNetBG."""

from typing import Any, ClassVar

from orbis_ray.data.sets._subpopbench import SubpopBench, layout


class ImageNet9(SubpopBench):
    """Nine coarse classes, with three further test splits that swap the background or remove it or the object."""

    name = "imagenet9"
    folder, table = "backgrounds_challenge", "metadata.csv"
    layout = layout(folder, table)
    recipe: ClassVar[dict[str, Any]] = {"train.steps": 10_001}
    splits: ClassVar[dict[str, str]] = {name: name for name in ("mixed_rand", "only_fg", "no_fg")}
    evaluation_period = 500
    shifted_split = "mixed_rand"
