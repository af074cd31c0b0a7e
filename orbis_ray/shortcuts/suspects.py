"""What a finder's flags look like, stored so that a report needs no data set."""

from dataclasses import asdict
from typing import Any

import numpy as np

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.inputs import Inputs
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.shortcuts.previews import KIND, input_ids, likeness
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.hashing import array_digest
from orbis_ray.training.findings import Findings

NAME_IN_KEYS = "report.suspects"

_MOST_CLASSES, _PER_STRIP = 12, 6


class SuspectsStage(Stage):
    """The stage that stores, class by class, the training inputs that a finder is surest of.

    Its meta has `shown`, a [class, is flagged, inferred bias label, id] for each likeness.
    """

    kind = KIND
    is_for_reports = True

    def __init__(self, finder: Ref, train: Inputs, labels: np.ndarray, root: str | None, geometry: Geometry) -> None:
        self.finder, self.train, self.labels, self.root, self.geometry = finder, train, labels, root, geometry
        self.label = "the training inputs that a finder flags"

    def inputs(self) -> dict[str, Any]:
        train = [self.train.digest, array_digest(self.labels)]
        return {"finder": self.finder.key, "train": train, "geometry": asdict(self.geometry)}

    def run(self, store: Store, progress: Progress) -> Output:
        found, labels = Findings.load(store[self.finder], "train"), self.labels
        sizes = np.bincount(labels)
        by_flags = np.lexsort((-sizes, -np.bincount(labels, found.conflicting)))
        classes = np.sort(by_flags[: min(_MOST_CLASSES, np.count_nonzero(sizes))])
        easy, flagged = (np.flatnonzero(np.isin(labels, classes) & (found.conflicting == side)) for side in (0, 1))
        surest = (
            easy[np.argsort(found.score[easy], kind="stable")],
            flagged[np.argsort(-found.score[flagged], kind="stable")],
        )
        shown = np.concatenate([rows[labels[rows] == label][:_PER_STRIP] for label in classes for rows in surest])
        inputs = self.train.take(shown)
        facts = (labels[shown].tolist(), found.conflicting[shown].tolist(), found.bias[shown].tolist())
        meta = {"shown": list(zip(*facts, input_ids(inputs, self.root), strict=True))}
        return Output(meta, likeness(inputs, self.geometry))
