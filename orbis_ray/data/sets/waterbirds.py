"""Waterbirds (Sagawa et al. 2020): the class is the kind of bird and the bias is the background."""

from typing import Any

import numpy as np

from orbis_ray.data.dataset import Dataset
from orbis_ray.data.manifest import Labels, Manifest, Split, split_by
from orbis_ray.data.sets._recipes import evaluated_every
from orbis_ray.data.tables.grid import Wanted
from orbis_ray.data.tables.sheet_files import read_sheet
from orbis_ray.data.text import listed_locations

_FOLDER = "waterbird_complete95_forest2water2"
_STEPS_PER_EPOCH = 4795 // 128


class Waterbirds(Dataset):
    """Land birds and water birds, pasted mostly onto their own kind of background."""

    name = "waterbirds"
    chosen_by = "worst_group"
    layout = f"""
        metadata.csv and a folder for each species, such as 001.Black_footed_Albatross/
        ({_FOLDER}.tar.gz, linked from https://github.com/kohpangwei/group_DRO)
    """

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {
            "data.size": 224,
            "data.centre": 224 / 256,
            "model": "resnet50",
            "train.epochs": 300,
            "train.batch_size": 128,
            "train.optimizer": "sgd",
            "train.lr": 1e-3,
            "train.weight_decay": 1e-4,
            "train.normalize": "imagenet",
            **evaluated_every(_STEPS_PER_EPOCH, given, is_epoch=True),
        }

    def read(self) -> Manifest:
        self.refuse_rho()
        root = self.find_root(("metadata.csv",), (_FOLDER, "waterbirds_v1.0"))
        source = f"{root}/metadata.csv"
        sheet = read_sheet(source, Wanted(("img_filename", "y", "split", "place")))
        label, place = sheet.codes("y", {"0": 0, "1": 1}), sheet.codes("place", {"0": 0, "1": 1})
        split_of = sheet.codes("split", {"0": 0, "1": 1, "2": 2})
        images = self.finder.listed(source, listed_locations(sheet.filled("img_filename"), source))
        splits = split_by(Split(images, Labels(label, place, label == place)), split_of, np.argsort(images.locations))
        return Manifest(["landbird", "waterbird"], splits, "worst_group", ["land", "water"], "train_weighted")
