"""Biased Action Recognition: the original release (Nam et al. 2020), or BiasEnsemble's split with 1% or 5% conflicting.

Neither has labels of the place. In the second, a training image's folder says whether it is aligned.
"""

import re
from typing import Any

import numpy as np

from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.data.names import ordered, positions
from orbis_ray.data.sets._align_conflict import BIAS_ENSEMBLE, AlignConflict, named_or_numbered
from orbis_ray.data.sets._recipes import RESNET18_AT_224, for_photos
from orbis_ray.errors import InputError
from orbis_ray.store import files

_CLASS_IN_NAME = re.compile(r"([^/]+)_\d+\.\w+$")


class Bar(AlignConflict):
    """Photographs of six actions, each trained in its usual place and tested in others."""

    name = "bar"
    layout = f"""
        train/align/, train/conflict/<1pct or 5pct>/, valid/ and test/ (bar.zip, linked from {BIAS_ENSEMBLE});
        or, with no rho, train/<class>_<n>.jpg and test/<class>_<n>.jpg (https://github.com/alinlab/BAR)
    """

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("rho") is None or given.get("model") in ("cnn", "mlp"):
            return for_photos(given)
        if given.get("init") == "scratch":
            return dict(RESNET18_AT_224)
        # BiasEnsemble gives even its pretrained network CIFAR's channel statistics. Naming `init` keeps them in force.
        recipe = RESNET18_AT_224 | {"init": "pretrained", "train.lr": 1e-5}
        if given.get("model", "resnet18") != "resnet18":
            del recipe["init"]
        return recipe

    def read(self) -> Manifest:
        root = self.find_root(("train",), ("bar", "BAR", "BAR-master"))
        return self._with_ratio(root) if files.is_folder(f"{root}/train/align") else self._original(root)

    def _with_ratio(self, root: str) -> Manifest:
        aligned = f"{root}/train/align"
        folders = {"train": (aligned, self.ratio_folder(f"{root}/train/conflict")), "val": (f"{root}/valid",)}
        if not files.is_folder(f"{root}/valid"):
            del folders["val"]
        splits = {}
        for name, sources in (folders | {"test": (f"{root}/test",)}).items():
            split = self.named(*sources)
            flags = np.arange(len(split)) < len(self.images_in(aligned)) if name == "train" else None
            splits[name] = Split(split.inputs, Labels(split.labels.label, aligned=flags))
        return Manifest(named_or_numbered(None, [split.labels.label for split in splits.values()]), splits, "overall")

    def _original(self, root: str) -> Manifest:
        self.refuse_rho(f"{root} is the original release, whose training images are all aligned")
        images = {name: self.images_in(f"{root}/{name}") for name in ("train", "test")}
        names = {name: [_class_of(location) for location in found.locations] for name, found in images.items()}
        classes = ordered(names["train"] + names["test"], f"{root}: the classes")
        splits = {name: Split(found, Labels(positions(names[name], classes))) for name, found in images.items()}
        return Manifest(classes, splits, "balanced")


def _class_of(location: str) -> str:
    if not (match := _CLASS_IN_NAME.search(location)):
        raise InputError(f"{location} is not named <class>_<number>, as diving_12.jpg is. Rename or remove it.")
    return match[1].replace("_", " ")
