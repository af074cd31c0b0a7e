"""The data of a trial, in the small form that travels to a worker."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from orbis_ray.data.decode import Geometry
from orbis_ray.data.manifest import Labels, Manifest
from orbis_ray.data.pack import PixelSource
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store.entries import Output, Store
from orbis_ray.store.hashing import array_digest, value_digest
from orbis_ray.training.task import TASKS, Task


class LabelsStage(Stage):
    kind = "labels"

    def __init__(self, manifest: Manifest) -> None:
        self.arrays = {
            f"{name}.{field}": array
            for name, split in manifest.splits.items()
            for field, array in split.labels.arrays().items()
        }
        self.label = f"{len(manifest.splits['train']):,} training images"

    def inputs(self) -> dict[str, Any]:
        return {name: array_digest(array) for name, array in self.arrays.items()}

    def run(self, store: Store, progress: Progress) -> Output:
        return Output(files=dict(self.arrays))


class TrialData:
    """A labelled data set at one image size."""

    def __init__(self, manifest: Manifest, geometry: Geometry) -> None:
        labels = LabelsStage(manifest)
        self.sources = {name: PixelSource(split.images, geometry) for name, split in manifest.splits.items()}
        self.stages: list[Stage] = [labels, *(stage for source in self.sources.values() for stage in source.stages)]
        self.headline = manifest.headline
        self.task_kind = TASKS[manifest.task]
        self._labels = labels.ref
        self._counts = (len(manifest.classes), len(manifest.bias_values))
        images = {name: source.identity for name, source in self.sources.items()}
        self.identity = value_digest([images, labels.ref.key, self._counts, manifest.task, self.headline])

    def layout(self) -> dict[str, Any]:
        """Where the store has this data, as JSON values. With it, a model is exported without the original files."""
        sources = {name: {"count": s.count, "shards": list(map(str, s.shards))} for name, s in self.sources.items()}
        return {
            "sources": sources,
            "geometry": asdict(self.sources["train"].geometry),
            "labels": str(self._labels),
            "counts": self._counts,
            "task": self.task_kind.name,
            "headline": self.headline,
        }

    def load_task(self, store: Store) -> Task:
        entry = store[self._labels]
        arrays: dict[str, dict[str, np.ndarray]] = {split: {} for split in self.sources}
        for name in entry.sizes:
            split, _, field = name.partition(".")
            arrays[split][field] = entry.array(name)
        return self.task_kind(*self._counts, {split: Labels(**fields) for split, fields in arrays.items()})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "stages": []}


@dataclass(frozen=True)
class Pool:
    """The open images that a trial draws on."""

    source: PixelSource
    classes: np.ndarray | None = None
    """The nearest class of each, if the trial reads it."""

    def describe(self) -> dict[str, Any]:
        return {"images": self.source.identity, "classes": None if self.classes is None else array_digest(self.classes)}
