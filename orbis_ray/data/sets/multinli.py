"""MultiNLI (Williams et al. 2018) with negation as the bias, after Sagawa et al. (2020).

As there, the three labelled files are pooled and split 50/20/30. Theirs is one random split, and this is another.
"""

import string
from dataclasses import replace
from typing import Any

import numpy as np

from orbis_ray.data.dataset import Dataset
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.sets._recipes import for_text_benchmarks
from orbis_ray.data.splits import with_drawn_splits
from orbis_ray.data.tables.grid import Wanted
from orbis_ray.data.tables.inputs import content_order
from orbis_ray.data.tables.sheet import Sheet
from orbis_ray.data.tables.sheet_files import read_sheet

FILES = [f"multinli_1.0_{part}.jsonl" for part in ("train", "dev_matched", "dev_mismatched")]
_CLASSES = ["contradiction", "entailment", "neutral"]
_NEGATIONS = frozenset({"nobody", "no", "never", "nothing"})
_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_TEST_FRACTION, _VAL_FRACTION = 0.3, 0.2


class MultiNli(Dataset):
    """Pairs of a premise and a hypothesis, in which a negation in the hypothesis goes with contradiction."""

    name = "multinli"
    chosen_by = "worst_group"
    layout = f"{', '.join(FILES)} (multinli_1.0.zip, https://cims.nyu.edu/~sbowman/multinli)"

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return for_text_benchmarks(given, tokens=128)

    def read(self) -> Manifest:
        self.refuse_rho()
        root = self.find_root(FILES, ("multinli_1.0",))
        wanted = Wanted(["gold_label", "sentence1", "sentence2"])
        sheet = Sheet.joined([read_sheet(f"{root}/{name}", wanted) for name in FILES], root)
        label = sheet.codes("gold_label", {name: number for number, name in enumerate(_CLASSES)} | {"-": -1})
        hypotheses = sheet.cells("sentence2")
        texts = Texts(sheet.cells("sentence1"), hypotheses, sheet.places(np.arange(len(sheet))))
        negated = np.array([_has_negation(text) for text in hypotheses])
        labels = Labels(label, negated.astype(np.int64), negated == (label == 0))
        order = content_order(texts.digests, labels)
        agreed = Split(texts, labels).take(order[label[order] >= 0])  # '-' marks pairs on which the raters disagreed
        encoding = {"text_columns": ["sentence1", "sentence2"]}
        return Manifest(_CLASSES, {"train": agreed}, "worst_group", ["no negation", "negation"], encoding=encoding)

    def divide(self, manifest: Manifest, copies: np.ndarray | None) -> Manifest:
        val_fraction = _VAL_FRACTION if self.settings.val_fraction is None else self.settings.val_fraction
        note = (
            f"The files are pooled, and {_TEST_FRACTION:.0%} are drawn for test and {val_fraction:.0%} for validation."
        )
        return replace(with_drawn_splits(manifest, _TEST_FRACTION, val_fraction, copies), notes=[note])


def _has_negation(text: str) -> bool:
    return not _NEGATIONS.isdisjoint(text.translate(_WITHOUT_PUNCTUATION).lower().split())
