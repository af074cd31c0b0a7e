"""The layout in which the authors of Disent and BiasEnsemble publish their benchmarks."""

import re
from typing import ClassVar

import numpy as np

from orbis_ray.data.dataset import Dataset
from orbis_ray.data.images.collection import ImageFiles, JoinedImages
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.errors import InputError
from orbis_ray.store import files

RATIO_FOLDERS = ("0.5pct", "1pct", "2pct", "5pct")
DISENT = "https://github.com/kakaoenterprise/Learning-Debiased-Disentangled"
BIAS_ENSEMBLE = "https://github.com/kakaoenterprise/BiasEnsemble"
_LABELS_IN_NAME = re.compile(r"_(\d{1,3})_(-?\d{1,3})\.\w+$")


class AlignConflict(Dataset):
    """The folders `<pct>/align`, `<pct>/conflict`, `valid` in either place, and `test`, of `<id>_<y>_<b>.<ext>`."""

    headline: ClassVar[str]
    classes: ClassVar[list[str] | None] = None
    """Names, where the meaning of the numbers is known."""

    def read(self) -> Manifest:
        root = self.find_root((*RATIO_FOLDERS, "test"), (self.name,))
        ratio = self.ratio_folder(root)
        # The authors' README spells this folder `conlict`.
        conflict = "conlict" if files.is_folder(f"{ratio}/conlict") else "conflict"
        splits = {"train": self.named(f"{ratio}/align", f"{ratio}/{conflict}")}
        if valid := next(filter(files.is_folder, (f"{ratio}/valid", f"{root}/valid")), None):
            splits["val"] = self.named(valid)
        splits["test"] = self.named(f"{root}/test")
        for split in splits.values():
            assert split.labels.bias is not None
            if split.labels.bias.min() < 0:
                raise InputError(f"{split.inputs.name(int(split.labels.bias.argmin()))} has a negative bias label")
        classes = named_or_numbered(self.classes, [split.labels.label for split in splits.values()])
        bias_values = named_or_numbered(None, [split.labels.arrays()["bias"] for split in splits.values()])
        return Manifest(classes, splits, self.headline, bias_values)

    def ratio_folder(self, parent: str) -> str:
        found = {float(name[:-3]): name for name in files.children(parent) if re.fullmatch(r"\d+(\.\d+)?pct", name)}
        if not found:
            raise self.not_found(f"{parent} has no folder such as 1pct")
        accepted = ", ".join(f"{percentage:g}%" for percentage in sorted(found))
        if self.rho is None:
            raise InputError(f"rho: {self.name} needs a share of conflicting images. {parent} has {accepted}.")
        if (percentage := round(self.rho * 100, 9)) not in found:
            raise InputError(f"rho: there is no folder {parent}/{percentage:g}pct. Accepted there: {accepted}.")
        return f"{parent}/{found[percentage]}"

    def images_in(self, folder: str) -> ImageFiles:
        images = self.finder.folder(folder)
        if not len(images):
            raise self.not_found(f"there are no images in {folder}")
        return images

    def named(self, *folders: str) -> Split:
        """The images in `folders`, with the class and bias value that end their names."""
        parts = [self.images_in(folder) for folder in folders]
        numbers = []
        for location in np.concatenate([part.locations for part in parts]):
            if not (match := _LABELS_IN_NAME.search(location)):
                raise InputError(
                    f"{location} is not named <id>_<class>_<bias>, as 123_0_1.png is. Rename or remove it."
                )
            numbers.append((int(match[1]), int(match[2])))
        label, bias = np.array(numbers, np.int64).T.copy()
        return Split(JoinedImages(parts), Labels(label, bias, label == bias))


def named_or_numbered(names: list[str] | None, labels: list[np.ndarray]) -> list[str]:
    count = 1 + max(int(values.max()) for values in labels)
    return names[:count] if names and count <= len(names) else [str(number) for number in range(count)]
