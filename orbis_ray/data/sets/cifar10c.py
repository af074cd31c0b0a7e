"""Corrupted CIFAR-10 (Nam et al. 2020): each class goes with one kind of corruption."""

from typing import Any

from orbis_ray.data.images.cifar_batches import CLASSES
from orbis_ray.data.sets._align_conflict import DISENT, AlignConflict


class Cifar10c(AlignConflict):
    """CIFAR-10 with a corruption for each class."""

    name = "cifar10c"
    headline = "unbiased"
    classes = CLASSES
    layout = f"""
        <pct>/align/, <pct>/conflict/, <pct>/valid/ and test/, where <pct> is 0.5pct, 1pct, 2pct or 5pct
        (cifar10c.zip, linked from {DISENT};
        this is not the robustness benchmark CIFAR-10-C)
    """

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {
            "rho": 0.01,
            "data.size": 32,
            "model": "resnet18",
            "init": "scratch",
            "train.steps": 50_000,
            "train.batch_size": 256,
            "train.lr": 1e-3,
            "train.augment": "shift_flip",
            "train.normalize": "cifar",
        }
