"""A finished trial's method, rebuilt from the store alone: the original files may have moved or changed since."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from orbis_ray.data.images.augment import as_floats
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.packed.sources import Source
from orbis_ray.data.packed.tensors import open_source
from orbis_ray.embedding.features import frozen_encoder, on_features
from orbis_ray.errors import StageError
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.export.choice import Checkpoint, Choice
from orbis_ray.models.hardware import Hardware
from orbis_ray.spec.resolve import Resolver
from orbis_ray.store.entries import Entry, Ref, Store
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.training.context import Context
from orbis_ray.training.inputs import Pool, TrialData
from orbis_ray.training.shared import Shared
from orbis_ray.training.stage import TrainStage
from orbis_ray.training.task import TASKS

_HARDWARE = Hardware("cpu", "fp32")
_COMPARED_INPUTS = 8
_LARGEST_FEATURE_DRIFT = 0.15
"""How far features may move, as a share of their length: enough for features that were computed in bfloat16."""


class _StoredData(TrialData):
    def __init__(self, layout: dict[str, Any]) -> None:
        geometry = _geometry(layout)
        self.sources = {split: Source.from_layout(source, geometry) for split, source in layout["sources"].items()}
        self.identity, self.stages, self.headline = layout["labels"], [], layout["headline"]
        self.task_kind, self._counts = TASKS[layout["task"]], tuple(layout["counts"])
        self._positive = layout.get("positive", 1)
        self._labels = Ref(*layout["labels"].split("/"))


class Restored:
    """One checkpoint's network on the CPU, in evaluation mode, with the data that it was scored on."""

    def __init__(self, store: Store, choice: Choice, checkpoint: Checkpoint) -> None:
        from safetensors.torch import load

        entry, layout, self.record = checkpoint.trial.entry, checkpoint.trial.layout, checkpoint.record
        self.store, self.headline = store, choice.data.headline
        spec = Resolver(lambda device, precision: _HARDWARE).from_settings(choice.settings).spec
        spec = replace(spec, seed=choice.row.seed, hardware=_HARDWARE)
        self.backbone, data = spec.backbone, _StoredData(layout)
        self.source = trained_on = data.sources["train"]
        """The form of the inputs that the exported model takes."""
        self.encoder: torch.nn.Module | None = None
        """The frozen backbone, if the network was trained on its stored features."""
        if frozen := layout["sources"]["test"].get("frozen"):
            self.source = Source.from_layout(frozen["sample"], _geometry(frozen))
            self.encoder = frozen_encoder(store, frozen | {"precision": _HARDWARE.precision}, spec.backbone)
            spec = on_features(spec)
        # Nothing is trained, so any inputs can stand for the pool, and the stored network has its own statistics.
        labels = data.load_task(store).labels["train"].label
        pool = Pool(trained_on, labels if labels.ndim == 1 else labels.argmax(1))
        if spec.train.normalize != "none" and trained_on.shape.kind == "image":
            spec = spec.with_train(normalize="imagenet")
        stage = TrainStage(spec, data, pool)
        stage.earlier = _earlier(entry)
        stage.finder = stage.earlier.pop("finder", None)
        self.context = Context(stage, store, Shared())
        self.method = spec.method.kind(self.context, spec.method.settings)
        try:
            self.method.network.load_state_dict(load(entry.read(checkpoint.weights_file)))
        except RuntimeError:
            raise StageError(
                f"the stored weights do not fit the network that {spec.method.kind.name} builds now. "
                "Go back to the code that trained them, or run the sweep again."
            ) from None
        self.method.train(False)
        with self.context.showing_tests():
            self._inputs = dict(self.context.inputs)

    def scores(self, inputs: torch.Tensor) -> Any:
        """The [B, classes] scores by the method's main inference rule, as an array."""
        return self._head_scores(self.encoder(inputs) if self.encoder else inputs)

    def examples(self) -> torch.Tensor:
        """A small batch of test inputs. A frozen backbone must still give them their stored features."""
        test = self._inputs["test"]
        raw = open_source(self.source, self.store, self.context.device) if self.encoder else test
        rows = np.linspace(0, len(raw) - 1, _COMPARED_INPUTS).astype(int)
        inputs = as_floats(raw.gather(rows))
        if self.encoder:
            with torch.no_grad():
                stored = test.gather(rows)
                if (self.encoder(inputs) - stored).norm() > _LARGEST_FEATURE_DRIFT * stored.norm():
                    raise StageError(
                        "the frozen backbone no longer gives the features that were trained on. Go back to the code "
                        "that made them, or run the sweep again."
                    )
        return inputs

    def test_headline(self, model: Callable[[torch.Tensor], torch.Tensor]) -> float | None:
        """The headline metric on test, for a model that gives scores.

        Behind a frozen backbone the store has only the features of the whole split, so the head runs on those.
        """
        if self.encoder:
            model = lambda features: torch.from_numpy(self._head_scores(features))  # noqa: E731
        task, inputs = self.context.true_task, self._inputs
        splits = ["test", *(["val"] if task.multi_label and "val" in inputs else [])]  # thresholds come from validation
        scores = {split: self.context.predict(model, inputs[split]).numpy() for split in splits}
        answers = task.answers({split: Predictions.of_scores(each, task.multi_label) for split, each in scores.items()})
        metric = task.every_metric.get(self.headline)
        return metric.value(answers["test"]) if metric else None

    def _head_scores(self, inputs: torch.Tensor) -> Any:
        return self.method.infer(self.method.network.forward(inputs), None)[""]


def _geometry(layout: dict[str, Any]) -> Geometry | None:
    return Geometry(**layout["geometry"]) if layout["geometry"] else None


def _earlier(entry: Entry) -> dict[str, Ref]:
    if "earlier" in entry.meta:
        return {name: Ref(*ref.split("/")) for name, ref in entry.meta["earlier"].items()}
    return {name: Ref(TRIAL_KIND, key) for name, key in entry.key_inputs["earlier"].items()}  # from release 0.1.0
