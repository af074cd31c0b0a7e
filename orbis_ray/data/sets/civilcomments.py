"""CivilComments (Borkan et al. 2019) as WILDS publishes it (Koh et al. 2021).

The class is whether a comment is toxic. Results are given for 16 overlapping groups: each class with each of eight
identities. Methods, which need groups that do not overlap, get whether the comment names any of the eight.
"""

from typing import Any

import numpy as np

from orbis_ray.data.dataset import Dataset
from orbis_ray.data.manifest import SPLIT_NAMES, Labels, Manifest, Split, split_by
from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.sets._recipes import for_text_benchmarks
from orbis_ray.data.tables.features import numbers_of
from orbis_ray.data.tables.grid import Wanted
from orbis_ray.data.tables.inputs import content_order
from orbis_ray.data.tables.sheet_files import read_sheet
from orbis_ray.store import files

TABLE = "all_data_with_identities.csv"
IDENTITIES = ["male", "female", "LGBTQ", "christian", "muslim", "other_religions", "black", "white"]


class CivilComments(Dataset):
    """Online comments, in which naming an identity goes with being toxic."""

    name = "civilcomments"
    layout = f"{TABLE}, as in the folder civilcomments_v1.0/ (https://wilds.stanford.edu/datasets)"

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return for_text_benchmarks(given, tokens=220)

    def read(self) -> Manifest:
        self.refuse_rho()
        source = self.settings.root
        if not (source and files.stat(source)):
            source = f"{self.find_root((TABLE,), ('civilcomments_v1.0', self.name))}/{TABLE}"
        sheet = read_sheet(source, Wanted(["split", "toxicity"], ["comment_text", *IDENTITIES], ["comment_text"]))
        sheet.filled("toxicity")
        # Each column is the share of raters who said yes.
        rows = np.arange(len(sheet))
        says_yes = np.stack([numbers_of(sheet, name, (), None, rows) for name in ("toxicity", *IDENTITIES)], 1) >= 0.5
        label, identities = says_yes[:, 0].astype(np.int64), says_yes[:, 1:]
        bias = np.where(identities.any(1), 1, 0)
        labels = Labels(label, bias, label == bias, identities=identities)
        texts = Texts(sheet.cells("comment_text"), None, sheet.places(rows))
        split_of = sheet.codes("split", {name: number for number, name in enumerate(SPLIT_NAMES)})
        splits = split_by(Split(texts, labels), split_of, content_order(texts.digests, labels))
        values, encoding = ["no identity", "an identity"], {"text_columns": ["comment_text"]}
        return Manifest(["not toxic", "toxic"], splits, "worst_group", values, identities=IDENTITIES, encoding=encoding)
