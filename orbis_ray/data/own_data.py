"""What the readers of a user's own data share: splits under any name, or none at all."""

from dataclasses import replace

import numpy as np

from orbis_ray.data.dataset import Dataset, DataSettings
from orbis_ray.data.images.class_folders import class_notes
from orbis_ray.data.manifest import Manifest
from orbis_ray.data.split_names import SplitMapping
from orbis_ray.data.splits import with_drawn_splits
from orbis_ray.settings import PositiveShare


class OwnDataSettings(DataSettings):
    """The `data.*` settings of a folder or a table."""

    splits: SplitMapping = {}  # noqa: RUF012
    """The split of each value, file or folder: `train`, `val`, `test`, a name for a further test split, or null."""
    test_fraction: PositiveShare | None = None
    """For data with no test split, the share that is drawn for one; by default 20%."""


class OwnData(Dataset):
    """A data set that need not come with a test split."""

    def divide(self, manifest: Manifest, copies: np.ndarray | None) -> Manifest:
        manifest = with_drawn_splits(manifest, self.settings.test_fraction, self.settings.val_fraction, copies)
        return replace(manifest, notes=[*manifest.notes, *class_notes(manifest)])
