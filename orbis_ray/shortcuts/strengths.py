"""How well each cue tells the class by itself, from the training set's class labels alone."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from orbis_ray.data.images.collection import Images
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.shortcuts.column_cues import Column, Columns, column_cues
from orbis_ray.shortcuts.cue import Cue
from orbis_ray.shortcuts.image_cues import (
    GRID,
    WHOLE_IMAGE_CUES,
    Brightness,
    Colour,
    FileSize,
    Region,
    Shape,
    Squares,
    region_around_peak,
)
from orbis_ray.shortcuts.linear_rule import FEWEST_OF_A_CLASS, LinearRule
from orbis_ray.shortcuts.means import balanced_mean, skill
from orbis_ray.shortcuts.previews import KIND, evenly_by_group
from orbis_ray.shortcuts.swaps import sampled, swapped
from orbis_ray.shortcuts.text_cues import Length, Words, words_in
from orbis_ray.store.cues import CueFinding, CueTest
from orbis_ray.store.entries import Output, Store
from orbis_ray.store.hashing import array_digest

NAME_IN_KEYS = "shortcuts.strengths"

_MOST_ROWS = {"image": 1000, "text": 4000, "vector": 4000}
_MOST_HELD_OUT = {"image": 150, "text": 1000, "vector": 4000}
_MOST_FOR_ECHOES = 400
_MOST_OTHER_WORDS = 12
"""Beside the strong words, of which a footer, or a tag for each class, may give any number."""
_MOST_COLUMNS = 100
_ALIKE = 0.15
"""Strengths that are this close do not decide which cue is blamed."""
_TWINS = 0.6
"""The correlation within classes from which two columns say the same."""


class StrengthsStage(Stage):
    """The stage that measures every cue on a sample of the training set. Its meta is an unfinished `CueTest`."""

    kind = KIND
    is_for_reports = True

    def __init__(self, manifest: Manifest, geometry: Geometry) -> None:
        train = manifest.splits["train"]
        kind, self.geometry, self.encoding = train.inputs.kind, geometry, manifest.encoding
        most = max(_MOST_ROWS[kind], min(20 * len(manifest.classes), 4 * _MOST_ROWS[kind]))
        self.train = sampled(train, most)
        self.held_out = {
            name: split.take(evenly_by_group(_groups(split.labels), _MOST_HELD_OUT[kind]))
            for name, split in manifest.splits.items()
            if name in ("val", "test")
        }
        self.label = f"the cues of {len(self.train):,} training {manifest.noun}"
        self.seconds = 1 + (self.train.inputs.decode_seconds() if isinstance(self.train.inputs, Images) else 0)

    def inputs(self) -> dict[str, Any]:
        splits = {
            name: [split.inputs.digest, *map(array_digest, split.labels.arrays().values())]
            for name, split in {"train": self.train, **self.held_out}.items()
        }
        columns = self.train.inputs.columns if isinstance(self.train.inputs, Vectors) else []
        return {"splits": splits, "geometry": asdict(self.geometry), "columns": columns}

    def run(self, store: Store, progress: Progress) -> Output:
        return Output(cue_strengths(self.train, self.held_out, self.geometry, self.encoding).model_dump(mode="json"))


def cue_strengths(
    train: Split, held_out: dict[str, Split], geometry: Geometry, encoding: dict[str, Any] | None = None
) -> CueTest:
    """The strength of each cue. The `held_out` splits only show whether a strong cue pays there too."""
    classes, sizes = np.unique(train.labels.label, return_counts=True)
    is_measured = np.isin(train.labels.label, classes[sizes >= FEWEST_OF_A_CLASS])
    if (sizes >= FEWEST_OF_A_CLASS).sum() < 2:
        return CueTest(findings=[], rows=len(train))
    train = train.take(np.flatnonzero(is_measured))
    test, rule, inputs = CueTest(findings=[], rows=len(train)), LinearRule(train.labels), _decoded(train, geometry)
    if isinstance(inputs, Squares):
        cues, test.region_map = _image_cues(inputs, rule)
    elif isinstance(inputs, Texts):
        cues, test.left_out = _text_cues(inputs, rule)
    else:
        cues, test.left_out = _column_cues(inputs, rule, encoding)
    found = {cue: rule.finding(cue, cue.measure(inputs)) for cue in cues}
    if isinstance(inputs, Vectors):
        found = _with_twins_joined(found, inputs, rule)
    ranked = sorted(found, key=lambda cue: _rank(found[cue]), reverse=True)
    strong = [cue for cue in ranked if found[cue].level == "strong" and cue.can_swap]
    if len(strong) > 1 and not isinstance(inputs, Vectors):  # swapping one column leaves the others as they are
        strong = _blamed_first(strong, found, Split(inputs, train.labels), geometry)
    for name, split in held_out.items() if strong else ():
        others = _decoded(split, geometry)
        for cue in strong:
            if _pays_in(split.labels, rule.predict(cue, cue.measure(inputs), cue.measure(others)), found[cue], rule):
                found[cue].biased_splits.append(name)
    test.findings = [found[cue] for cue in dict.fromkeys([*strong, *ranked])]
    for finding in test.findings:
        if finding.level == "weak" and not is_measured.all():  # it may mark one of the classes that are too small
            finding.level = "unknown"
    return test


def _decoded(split: Split, geometry: Geometry) -> Any:
    return Squares(split.inputs, geometry) if isinstance(split.inputs, Images) else split.inputs


def _rank(finding: CueFinding) -> tuple[bool, bool, float]:
    return finding.level == "strong", finding.level == "moderate", finding.strength.mean


def _image_cues(squares: Squares, rule: LinearRule) -> tuple[list[Cue], list[list[float]]]:
    """The cues of images, with one region around the strongest cell, and the map of all cells."""
    cells = [Region(range(row, row + 1), range(at, at + 1)) for row in range(GRID) for at in range(GRID)]
    found = [rule.finding(cell, cell.measure(squares)) for cell in cells]
    overall = np.reshape([each.strength.mean for each in found], (GRID, GRID))
    by_class = np.reshape([each.class_strength.mean for each in found], (GRID, GRID))
    # A mark on one of many classes hardly shows in the overall strength.
    region = region_around_peak(by_class if np.ptp(by_class) > 2 * np.ptp(overall) else overall)
    of_files = [] if squares.file_sizes is None else [FileSize()]
    return [region, *WHOLE_IMAGE_CUES, *of_files, Shape()], overall.round(3).tolist()


def _text_cues(texts: Texts, rule: LinearRule) -> tuple[list[Cue], int]:
    """Length and the likeliest words, and how many words that leaves out. Strong words are one cue together.

    With only one of them swapped, a model could read the same from the others, and seem to do without it.
    """
    from sklearn.preprocessing import MultiLabelBinarizer

    present, binarizer = words_in(texts), MultiLabelBinarizer(sparse_output=True)
    counts = binarizer.fit_transform(present)
    strong: list[str] = []
    others: list[Cue] = []
    for word in binarizer.classes_[np.argsort(-rule.widest_gaps(counts), kind="stable")]:
        cue = Words([word])
        if rule.finding(cue, cue.among(present)).level == "strong":
            strong.append(word)
        else:
            others.append(cue)
        if len(others) == _MOST_OTHER_WORDS:
            break
    together = [Words(strong)] if strong else []
    return [*together, Length(), *others], counts.shape[1] - len(strong) - len(others)


def _column_cues(vectors: Vectors, rule: LinearRule, encoding: dict[str, Any] | None) -> tuple[list[Cue], int]:
    """Each column or, of very many, the likeliest, and how many that leaves out."""
    cues = column_cues(vectors, encoding)
    kept = np.arange(len(cues))
    if len(cues) > _MOST_COLUMNS:
        gaps = np.array([rule.widest_gaps(cue.features(cue.measure(vectors))).sum() for cue in cues])
        kept = np.sort(np.argsort(-gaps, kind="stable")[:_MOST_COLUMNS])
    return [cues[place] for place in kept], len(cues) - len(kept)


def _with_twins_joined(found: dict[Cue, CueFinding], vectors: Vectors, rule: LinearRule) -> dict[Cue, CueFinding]:
    """The findings, in which a strong column and those that say the same are one cue.

    With only one of them broken, a model could read the same from the others, and seem to do without it.
    """
    from scipy.sparse.csgraph import connected_components

    columns = [cue for cue in found if isinstance(cue, Column) and found[cue].level in ("strong", "moderate")]
    if len(columns) < 2:
        return found
    residuals = np.stack([rule.residuals(cue, cue.measure(vectors)) for cue in columns])
    products = residuals @ residuals.T + 1e-9  # two columns that never depart from the class are twins too
    lengths = np.sqrt(products.diagonal())
    count, sets = connected_components(products / np.outer(lengths, lengths) >= _TWINS)
    for number in range(count):
        twins = [columns[place] for place in np.flatnonzero(sets == number)]
        if len(twins) > 1 and any(found[cue].level == "strong" for cue in twins):
            found = {cue: finding for cue, finding in found.items() if cue not in twins}
            together = Columns(twins)
            found[together] = rule.finding(together, together.measure(vectors))
    return found


def _blamed_first(strong: Sequence[Cue], found: dict[Cue, CueFinding], train: Split, geometry: Geometry) -> list[Cue]:
    """The strong cues, led by the one that takes most strength from all of them when it is broken.

    A stamp in a corner also shows in the border and in the colours, and those are marked as its echoes.
    """
    sample = sampled(train, max(_MOST_FOR_ECHOES, len(train) // 3))
    rule = LinearRule(sample.labels)
    geometry = sample.inputs.geometry if isinstance(sample.inputs, Squares) else geometry
    left: dict[Cue, dict[Cue, CueFinding]] = {}
    for cue in strong:
        broken = _decoded(swapped(sample, [cue], "any", geometry), geometry)
        left[cue] = {other: rule.finding(other, other.measure(broken)) for other in strong}

    def remaining(cue: Cue) -> float:
        return max(each.class_strength.mean for each in left[cue].values() if not each.may_be_subject)

    greatest = max(found[cue].class_strength.mean for cue in strong)
    suspects = [cue for cue in strong if found[cue].class_strength.mean >= greatest - _ALIKE]
    if any(isinstance(cue, Colour | Brightness) for cue in suspects):  # a tinted subject's place is not to blame
        suspects = [cue for cue in suspects if not cue.may_be_subject]
    least = min(map(remaining, suspects))
    blamed = min((cue for cue in suspects if remaining(cue) <= least + _ALIKE), key=lambda cue: cue.breadth)
    for cue in strong:
        if cue is not blamed and left[blamed][cue].level != "strong":
            found[cue].echo_of = blamed.name
    return sorted(strong, key=lambda cue: (cue is not blamed, found[cue].echo_of is not None))


def _pays_in(labels: Labels, predicted: np.ndarray, finding: CueFinding, rule: LinearRule) -> bool:
    """Whether the rule keeps a third of its strength in a held-out split, whose groups count alike as in `unbiased`."""
    marked = finding.marked_class
    kept = skill(balanced_mean(predicted == labels.label, labels, _groups(labels)), len(rule.classes))
    if finding.class_strength.mean > 2 * finding.strength.mean and 0 < (labels.label == marked).mean() < 1:
        sides = [np.flatnonzero((labels.label == marked) == side) for side in (True, False)]
        hits, alarms = (balanced_mean(predicted[s] == marked, labels.take(s), _groups(labels)[s]).mean for s in sides)
        return hits - alarms > finding.class_strength.mean / 3
    return kept.mean > finding.strength.mean / 3


def _groups(labels: Labels) -> np.ndarray:
    """[N]: a number for each pair of a class and a bias value."""
    return (labels.label.astype(np.int64) << 32) + (0 if labels.bias is None else labels.bias)
