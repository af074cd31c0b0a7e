"""The data of a trial, in the small form that travels to a worker."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.manifest import Manifest
from orbis_ray.data.packed.pixels import source_for
from orbis_ray.data.packed.sources import Source
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.evaluation.metric import Metric
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.models.backbone import Backbone
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.former_keys import FormerIdentities, trained_on, training_labels
from orbis_ray.store.hashing import array_digest, value_digest
from orbis_ray.store.records import TRAINING_SPLITS, scored_on
from orbis_ray.training.memory import Memory
from orbis_ray.training.spec import TrialSpec
from orbis_ray.training.task import TASKS, Task, stored_labels

NAME_IN_KEYS = "training.inputs"


class LabelsStage(Stage):
    """Puts every split's labels in the store, where workers read them."""

    kind = "labels"

    def __init__(self, manifest: Manifest) -> None:
        self.arrays = {
            f"{name}.{field}": array
            for name, split in manifest.splits.items()
            for field, array in split.labels.arrays().items()
        }
        self.label = f"{len(manifest.splits['train']):,} training examples"

    def inputs(self) -> dict[str, Any]:
        return {name: array_digest(array) for name, array in self.arrays.items()}

    def run(self, store: Store, progress: Progress) -> Output:
        return Output(files=dict(self.arrays))


class TrialData:
    """A labelled data set as stored tensors: images at one size, texts under one tokenizer, or vectors."""

    def __init__(
        self,
        manifest: Manifest,
        geometry: Geometry,
        backbone: Backbone | None = None,
        sources: Mapping[str, Source] | None = None,
    ) -> None:
        """Only images use `geometry`, and only texts the tokenizer of `backbone`. `sources` replace the inputs."""
        self.labels_stage = labels = LabelsStage(manifest)
        self.sources = sources or {
            name: source_for(split.inputs, geometry, backbone) for name, split in manifest.splits.items()
        }
        self.stages: list[Stage] = [labels, *(stage for source in self.sources.values() for stage in source.stages)]
        self.headline, self._positive = manifest.headline, manifest.positive
        self.classes = manifest.classes
        train = manifest.splits["train"].inputs
        self.columns: list[str] = train.columns if isinstance(train, Vectors) else []
        """The names of a vector's columns."""
        if sources:
            self.columns = [f"feature_{place}" for place in range(sources["train"].shape.size)]
        self.task_kind = TASKS[manifest.task]
        self.label_digests = labels.key_inputs
        self._labels = labels.ref
        self._counts = (len(manifest.classes), len(manifest.bias_values))
        inputs = {name: source.identity for name, source in self.sources.items() if name in TRAINING_SPLITS}
        self.identity = value_digest([inputs, training_labels(self.label_digests), self._counts, manifest.task])
        """Stands for the training and validation data in a trial's key."""

    def keep_former_identity(self, table: FormerIdentities) -> None:
        """Go on under the identity that this training data has in the keys of an older store's trials, if any."""
        if former := table.get(trained_on(self.layout(), self.label_digests)):
            inputs = {name: source.identity for name, source in self.sources.items()}
            with_tests = value_digest([inputs, self._labels.key, self._counts, self.task_kind.name])
            self.identity = with_tests if with_tests in former else former[0]

    @cached_property
    def names_digest(self) -> str:
        """A digest of the names of the classes and columns, which an estimator sees."""
        return value_digest([self.classes, self.columns])

    @cached_property
    def scored_on(self) -> str:
        """A digest of the test inputs and the labels, which a row's figures must rest on."""
        return scored_on(self.layout())

    def layout(self) -> dict[str, Any]:
        """Where the store has this data, as JSON values. With it, a model is exported without the original files."""
        geometry = self.sources["train"].geometry
        return {
            "sources": {name: source.layout() for name, source in self.sources.items()},
            "geometry": geometry and asdict(geometry),
            "labels": str(self._labels),
            "counts": self._counts,
            "positive": self._positive,
            "task": self.task_kind.name,
            "headline": self.headline,
        }

    def load_task(self, store: Store) -> Task:
        """The data set's task, with its labels."""
        return self.task_kind(*self._counts, stored_labels(store, self._labels), self._positive)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "stages": [], "labels_stage": None}


@dataclass(frozen=True)
class Pool:
    """The open images that a trial draws on."""

    source: Source
    classes: np.ndarray | None = None
    """The nearest class of each, if the trial reads it."""

    def describe(self) -> dict[str, Any]:
        """JSON values for a key."""
        return {"images": self.source.identity, "classes": None if self.classes is None else array_digest(self.classes)}


class TrialInputs(Protocol):
    """All that a trial is run from. Its stage has these attributes."""

    spec: TrialSpec
    data: TrialData
    pool: Pool | None
    init: Ref | None
    """The weights that every backbone starts from."""
    earlier: dict[str, Ref]
    finder: Ref | None
    metric: type[Metric] | None
    """The plug-in behind `spec.select`, if there is one."""
    fixes_select: bool
    """Whether it starts from a checkpoint that its rule chose, so that another rule would make another trial."""
    has_plugins: bool
    """Whether it runs any code from outside this package."""
    is_released: bool
    """Whether all its code is the package's own, unedited, and so known to leave a batch as it is."""
    memory: Memory
    recomputes: bool
    """Whether activations are recomputed even if the estimate says that they fit."""
    evaluations: int | None
    """If set, the trial pauses after this many evaluations."""

    @property
    def host_identity(self) -> str:
        """Equal for trials in lockstep that may share networks."""
