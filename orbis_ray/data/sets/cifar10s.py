"""CIFAR-10S (Wang et al. 2020) and its variants: CIFAR-10 in two domains, each class mostly in one.

Domain 0 is the untouched image, and the majority in the odd classes. Test has every image in both domains. There is no
validation split. The images of each domain are drawn exactly as the authors' script draws them.
"""

import random
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from PIL import Image
from pydantic import field_validator

from orbis_ray.data.dataset import Dataset, DataSettings
from orbis_ray.data.images.cifar_batches import CLASSES, read_batches
from orbis_ray.data.images.class_folders import class_images, read_class_folders
from orbis_ray.data.images.collection import AlteredImages, Images, JoinedImages
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.data.subsets import place_in_group
from orbis_ray.errors import InputError
from orbis_ray.store import files

_PUBLISHED_RHO = 0.05
_SIDE = 32
_ONE_DOMAIN = {"ctct": 0, "gtct": 1}
_DOMAINS = {"i": ["cifar", "imagenet"], **{name: ["original", name] for name in ("c28", "d16", "d8")}}
_CINIC = "the folder of CINIC-10, with train/<class>/ and test/<class>/ (https://github.com/BayesWatch/cinic-10)"


class Cifar10sSettings(DataSettings):
    """The `data.*` settings of `cifar10s`."""

    paths: ClassVar[tuple[str, ...]] = (*DataSettings.paths, "cinic")

    variant: Literal["grey", "i", "c28", "d16", "d8", "gtct", "ctct"] = "grey"
    """The second domain: grey, ImageNet images, the central 28 pixels, or scaled down to 16 or 8 and back. `gtct` and
    `ctct` train on grey only or on colour only."""
    cinic: str | None = None
    """The folder of CINIC-10, from which variant `i` takes its ImageNet images."""
    resample: Literal["bicubic", "bilinear", "nearest"] = "bicubic"
    """The filter that `c28`, `d16` and `d8` scale with."""
    grey_too: bool = False
    """Also make the training images of `c28`, `d16` and `d8` grey, as the authors' script does but no paper says."""

    @field_validator("variant", mode="before")
    @classmethod
    def _any_spelling(cls, value: Any) -> Any:
        return value.lower().replace("gray", "grey") if isinstance(value, str) else value


class Cifar10s(Dataset):
    """CIFAR-10 with half of the classes mostly in a second domain."""

    name = "cifar10s"
    Settings = Cifar10sSettings
    layout = """
        data_batch_1 to data_batch_5 and test_batch (the python version, https://www.cs.toronto.edu/~kriz/cifar.html);
        or CIFAR-10 as images in train/<class>/ and test/<class>/
    """

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        is_skewed = str(given.get("data.variant")).lower() not in _ONE_DOMAIN
        return ({"rho": _PUBLISHED_RHO} if is_skewed else {}) | {
            "data.size": _SIDE,
            "model": "resnet18_cifar",
            "init": "scratch",
            "train.epochs": 200,
            "train.batch_size": 128,
            "train.optimizer": "sgd",
            "train.lr": 0.1,
            "train.weight_decay": 5e-4,
            "train.decay": 0.1,
            "train.decay_every": 0.25,
            "train.augment": "shift_flip",
            "train.normalize": "train",
        }

    def read(self) -> Manifest:
        variant = self.settings.variant
        if variant in _ONE_DOMAIN:
            self.refuse_rho(f"the variant {variant} trains on one domain")
        classes, cifar = self._cifar()
        train, test = cifar["train"], cifar["test"]
        domain = _domains(train.labels.label, _PUBLISHED_RHO if self.rho is None else self.rho)
        is_altered = np.full(len(train), _ONE_DOMAIN[variant] == 1) if variant in _ONE_DOMAIN else domain == 1
        kept, altered = np.flatnonzero(~is_altered), np.flatnonzero(is_altered)
        parts = [train.as_images().take(kept), self._second_domain(train.take(altered), "train", classes)]
        both = JoinedImages([test.as_images(), self._second_domain(test, "test", classes)])
        # The variant i has other pictures in its second domain; the rest show each test picture twice.
        unit = None if variant == "i" else np.tile(np.arange(len(test)), 2)
        splits = {
            "train": _split(JoinedImages(parts, np.argsort(np.r_[kept, altered])), train.labels.label, domain),
            "test": _split(both, np.tile(test.labels.label, 2), np.repeat([0, 1], len(test)), unit),
        }
        return Manifest(classes, splits, "unbiased", _DOMAINS.get(variant, ["colour", "grey"]), "two_domain")

    def finish(self, manifest: Manifest) -> Manifest:
        """GTCT and CTCT get their true domain last, so that `data.fraction` keeps the same images as in `grey`."""
        if (domain := _ONE_DOMAIN.get(self.settings.variant)) is None:
            return manifest
        train, test = manifest.splits["train"], manifest.splits["test"]
        splits = {
            name: Split(split.inputs, Labels(split.labels.label, np.full(len(split), domain)))
            for name, split in manifest.splits.items()
        } | {"test": Split(test.inputs, replace(test.labels, aligned=None))}
        return replace(manifest, splits=splits, notes=[f"All {len(train):,} training images are of one domain."])

    def _cifar(self) -> tuple[list[str], dict[str, Split]]:
        root = self.find_root(("test_batch", "data_batch_1", "train"), ("cifar-10-batches-py",))
        if not files.is_folder(f"{root}/train"):
            return CLASSES, read_batches(root, self.finder)
        classes, splits = read_class_folders({name: f"{root}/{name}" for name in ("train", "test")}, self.finder)
        if len(splits) < 2:
            raise self.not_found(f"{root} lacks training or test images")
        return (CLASSES if classes == list("0123456789") else classes), splits

    def _second_domain(self, split: Split, name: str, classes: list[str]) -> Images:
        settings = self.settings
        if settings.variant == "i":
            return self._from_imagenet(split.labels.label, name, classes)
        if settings.variant not in _DOMAINS:
            return AlteredImages(split.as_images(), _grey, ())
        images = (
            AlteredImages(split.as_images(), _grey, ()) if settings.grey_too and name == "train" else split.as_images()
        )
        return AlteredImages(images, _degraded, (settings.variant, settings.resample))

    def _from_imagenet(self, label: np.ndarray, name: str, classes: list[str]) -> Images:
        """For each label, the next image of that class in CINIC-10 that is not one of CIFAR's."""
        folder = f"{self.settings.cinic}/{name}"
        if self.settings.cinic is None or not files.is_folder(folder):
            problem = "it is not set" if self.settings.cinic is None else f"there is no folder {folder}"
            raise InputError(f"data.cinic: {problem}. The variant 'i' needs {_CINIC}.")
        images, names = class_images(folder, self.finder)
        is_imagenet = np.array(["cifar" not in location.rpartition("/")[2] for location in images.locations], bool)
        rows, place = np.empty(len(label), np.int64), place_in_group(label)
        for number, class_name in enumerate(classes):
            found, wanted = np.flatnonzero(is_imagenet & (np.array(names, object) == class_name)), label == number
            if len(found) < wanted.sum():
                problem = f"has {len(found):,} ImageNet images, and {wanted.sum():,} are needed"
                raise InputError(f"data.cinic: {folder}/{class_name} {problem}")
            rows[wanted] = found[place[wanted]]
        return images.take(rows)


def _domains(label: np.ndarray, rho: float) -> np.ndarray:
    draws = random.Random(42)
    domain = label % 2
    for number in np.unique(label):
        members = np.flatnonzero(label == number).tolist()
        domain[draws.sample(members, round((1 - rho) * len(members)))] = 1 - number % 2
    return domain


def _split(images: Images, label: np.ndarray, domain: np.ndarray, unit: np.ndarray | None = None) -> Split:
    return Split(images, Labels(label, domain, domain != label % 2, unit))


def _grey(image: Image.Image) -> Image.Image:
    return image.convert("L").convert("RGB")


def _degraded(image: Image.Image, variant: str, resample: str) -> Image.Image:
    scaling = Image.Resampling[resample.upper()]
    image, side = image.resize((_SIDE, _SIDE), scaling), int(variant[1:])
    margin = (_SIDE - side) // 2
    small = image.crop((margin, margin, margin + side, margin + side)) if variant == "c28" else image
    return small.resize((side, side), scaling).resize((_SIDE, _SIDE), scaling)
