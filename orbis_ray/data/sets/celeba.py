"""CelebA (Liu et al. 2015) with gender as the bias: one attribute as the class, or the other 39 at once."""

import re
from typing import Any

import numpy as np

from orbis_ray.data.alignment import alignment_note, most_over_represented
from orbis_ray.data.dataset import Dataset, DataSettings
from orbis_ray.data.images.collection import ImageFiles
from orbis_ray.data.manifest import Labels, Manifest, Split, split_by
from orbis_ray.data.tables.cells import header_key
from orbis_ray.data.tables.grid import Wanted
from orbis_ray.data.tables.separated import separated_text
from orbis_ray.data.tables.sheet import Sheet
from orbis_ray.data.text import contents, read_lines
from orbis_ray.errors import InputError, suggestion
from orbis_ray.store import files

ATTRIBUTES = """
    5_o_Clock_Shadow Arched_Eyebrows Attractive Bags_Under_Eyes Bald Bangs Big_Lips Big_Nose Black_Hair Blond_Hair
    Blurry Brown_Hair Bushy_Eyebrows Chubby Double_Chin Eyeglasses Goatee Gray_Hair Heavy_Makeup High_Cheekbones Male
    Mouth_Slightly_Open Mustache Narrow_Eyes No_Beard Oval_Face Pale_Skin Pointy_Nose Receding_Hairline Rosy_Cheeks
    Sideburns Smiling Straight_Hair Wavy_Hair Wearing_Earrings Wearing_Hat Wearing_Lipstick Wearing_Necklace
    Wearing_Necktie Young
""".split()  # noqa: SIM905
_UNSCORED = ("5_o_Clock_Shadow", "Goatee", "Mustache", "Sideburns", "Wearing_Necktie")
_TARGETS = sorted((name for name in ATTRIBUTES if name != "Male"), key=lambda name: name in _UNSCORED)
_GENDERS = ["female", "male"]
_ATTRIBUTE_FILES = ("list_attr_celeba.txt", "list_attr_celeba.csv", "Anno/list_attr_celeba.txt")
_PARTITION_FILES = ("list_eval_partition.txt", "list_eval_partition.csv", "Eval/list_eval_partition.txt")
_IMAGE_FOLDERS = ("img_align_celeba/img_align_celeba", "img_align_celeba", "images", "Img/img_align_celeba")
_FILE = "image_id"


class CelebaSettings(DataSettings):
    """The `data.*` settings of `celeba`."""

    target: str = "Blond_Hair"
    """The attribute to predict, such as `Blond_Hair` or `Heavy_Makeup`; or `all`, for every one but `Male`."""


class Celeba(Dataset):
    """Faces of celebrities, with 40 attributes each."""

    name = "celeba"
    Settings = CelebaSettings
    layout = """
        img_align_celeba/, list_attr_celeba.txt and list_eval_partition.txt, as torchvision downloads them;
        or the same with .csv files, as on Kaggle;
        or images/, Anno/list_attr_celeba.txt and Eval/list_eval_partition.txt
        (https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html)
    """

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        shared = {"data.size": 224, "model": "resnet50", "train.normalize": "imagenet"}
        if header_key(str(given.get("data.target"))) != "all":
            return shared | {
                "data.fit": "crop",  # the central 178 × 178, as group_DRO cuts it
                "train.epochs": 3,
                "train.batch_size": 256,
                "train.lr": 1e-5,
                "train.augment": "flip",
            }
        return shared | {
            "data.fit": "crop",
            "data.centre": 224 / 256,
            "train.head": "two_layer",
            "train.epochs": 50,
            "train.batch_size": 32,
            "train.lr": 1e-4,
            "train.augment": "shift_flip",
        }

    def read(self) -> Manifest:
        self.refuse_rho()
        targets = self._targets()
        root = self.find_root(_ATTRIBUTE_FILES, ("celeba", "CelebA"))
        attributes = _sheet(self._first(root, _ATTRIBUTE_FILES), [*targets, "Male"])
        split_of = _partition(_sheet(self._first(root, _PARTITION_FILES), ["partition"]), attributes)
        has = {name: attributes.codes(name, {"-1": 0, "0": 0, "1": 1, "+1": 1}) for name in (*targets, "Male")}
        images, male = self._images(root, attributes), has["Male"]
        order = np.argsort(images.locations)
        if len(targets) > 1:
            labels = Labels(np.stack([has[name].astype(np.uint8) for name in targets], 1), male)
            return Manifest(
                targets, split_by(Split(images, labels), split_of, order), "weighted_map", _GENDERS, "celeba_attributes"
            )
        classes, label = [f"not {targets[0]}", targets[0]], has[targets[0]]
        if targets[0] in ("Blond_Hair", "Heavy_Makeup"):
            aligned = ~np.eye(2, dtype=bool)
        else:
            aligned = most_over_represented(label[split_of == 0], male[split_of == 0], 2, 2)
        splits = split_by(Split(images, Labels(label, male, aligned[label, male])), split_of, order)
        # Nearly all conflicting images are of one group, so a constant answer would score 98% on `conflicting`.
        return Manifest(classes, splits, "unbiased", _GENDERS, notes=[alignment_note(aligned, classes, _GENDERS)])

    def _targets(self) -> list[str]:
        choices = {"all": _TARGETS} | {header_key(name): [name] for name in _TARGETS}
        if (target := header_key(self.settings.target)) not in choices:
            advice = suggestion(target, choices) or "Accepted: all, or an attribute other than Male."
            raise InputError(f"data.target: '{self.settings.target}' cannot be predicted in CelebA. {advice}")
        return choices[target]

    def _first(self, root: str, names: tuple[str, ...]) -> str:
        for name in names:
            if files.stat(f"{root}/{name}") or files.is_folder(f"{root}/{name}"):
                return f"{root}/{name}"
        raise self.not_found(contents(root))

    def _images(self, root: str, attributes: Sheet) -> ImageFiles:
        folder = self._first(root, _IMAGE_FOLDERS)
        return self.finder.listed(attributes.source, [f"{folder}/{name}" for name in attributes.filled(_FILE)])


def _sheet(source: str, columns: list[str]) -> Sheet:
    """One of CelebA's tables.

    As text, the attributes' header omits the file column, and the partition has no header.
    """
    lines, first_line = [" ".join(line.split()) if source.endswith(".txt") else line for line in read_lines(source)], 1
    if source.endswith(".txt"):
        is_first = re.compile(r"[^\s#]+\.\w+\s" if columns == ["partition"] else r"(?i)[^#]*\sMale\s")
        first = next((number for number, line in enumerate(lines) if is_first.match(line)), 0)
        if columns == ["partition"]:
            lines, first_line = [f"{_FILE} partition", *lines[first:]], first
        elif lines and _FILE not in lines[first].lower():
            lines[first] = f"{_FILE} {lines[first]}"
    return separated_text("\n".join(line.rstrip("\n") for line in lines), source, Wanted([_FILE, *columns]), first_line)


def _partition(partition: Sheet, attributes: Sheet) -> np.ndarray:
    """The split of each row of `attributes`."""
    for sheet in (partition, attributes):
        sheet.refuse_repeats(_FILE)
    splits = dict(zip(partition.cells(_FILE), partition.codes("partition", {"0": 0, "1": 1, "2": 2}), strict=True))
    try:
        split_of = np.array([splits.pop(name) for name in attributes.filled(_FILE)])
    except KeyError as error:
        raise InputError(f"{partition.source} lacks {error.args[0]}, which {attributes.source} has") from None
    if splits:
        raise InputError(
            f"{attributes.source} lacks {next(iter(splits))}, which {partition.source} has. Is it cut short?"
        )
    return split_of
