"""A finished trial's method, rebuilt from the store alone: the original images may have moved or changed since."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from orbis_ray.data.decode import Geometry
from orbis_ray.data.pack import PixelSource
from orbis_ray.errors import InputError, StageError
from orbis_ray.export.choice import Choice
from orbis_ray.models.hardware import Hardware
from orbis_ray.models.weights import load_weights
from orbis_ray.spec.layers import Given, Origin
from orbis_ray.spec.plugins import load_plugins
from orbis_ray.spec.resolve import Resolver
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.records import TRIAL_KIND, Record
from orbis_ray.training.context import Context
from orbis_ray.training.inputs import Pool, TrialData
from orbis_ray.training.shared import Shared
from orbis_ray.training.spec import TrialSpec
from orbis_ray.training.stage import TrainStage
from orbis_ray.training.task import TASKS

_HARDWARE = Hardware("cpu", "fp32")


class _StoredSource(PixelSource):
    def __init__(self, geometry: Geometry, count: int, shards: list[str]) -> None:
        self.geometry, self.count, self.bytes = geometry, count, count * 3 * geometry.size**2
        self.identity, self.shards = "+".join(shards), [Ref(*shard.split("/")) for shard in shards]
        self.unpacked, self.stages = None, []


class _StoredData(TrialData):
    def __init__(self, identity: str, layout: dict[str, Any]) -> None:
        geometry = Geometry(**layout["geometry"])
        self.sources = {split: _StoredSource(geometry, **source) for split, source in layout["sources"].items()}
        self.identity, self.stages, self.headline = identity, [], layout["headline"]
        self.task_kind, self._counts = TASKS[layout["task"]], tuple(layout["counts"])
        self._labels = Ref(*layout["labels"].split("/"))


class Restored:
    def __init__(self, store: Store, key: str, spec: TrialSpec) -> None:
        entry = store.get(Ref(TRIAL_KIND, key))
        if entry is None or "data" not in entry.meta:
            raise InputError(f"the stored trial {key} is incomplete. Run its sweep again.")
        self.record = Record.model_validate(entry.meta)
        data = _StoredData(entry.key_inputs["data"], entry.meta["data"])
        self.geometry, self.headline = data.sources["train"].geometry, data.headline
        # Nothing is trained, so any images can stand for the pool, and the stored network has its own statistics.
        pool = Pool(data.sources["train"], data.load_task(store).memberships("train").argmax(1))
        spec = spec.with_train(normalize="none" if spec.train.normalize == "none" else "imagenet")
        stage = TrainStage(replace(spec, hardware=_HARDWARE), data, pool)
        stage.earlier = {name: Ref(TRIAL_KIND, earlier) for name, earlier in entry.key_inputs["earlier"].items()}
        self.context = Context(stage, store, Shared())
        self.method = spec.method.kind(self.context, spec.method.settings)
        try:
            self.method.network.load_state_dict(load_weights(entry))
        except RuntimeError:
            raise StageError(
                f"the stored weights do not fit the network that {spec.method.kind.name} builds now. "
                "Go back to the code that trained them, or run the sweep again."
            ) from None
        self.method.train(False)

    def scores(self, images: torch.Tensor) -> Any:
        """[B, classes] by the method's main inference rule, as an array."""
        return self.method.infer(self.method.network.forward(images), None)[""]

    def test_headline(self, model: Callable[[torch.Tensor], torch.Tensor]) -> float | None:
        """The data set's headline metric on test, for a model that gives scores."""
        scores = self.context.predict(model, self.context.pixels["test"]).numpy()
        return self.context.task.metrics("test", {"test": scores}).get(self.headline)


def restore(store: Store, choice: Choice) -> Restored:
    origin = Origin(f"the plan of {choice.plan.name}")
    load_plugins([Given("plugins", plugin, origin) for plugin in choice.plan.plugins])
    setup = Resolver(lambda device, precision: _HARDWARE).from_settings(choice.settings)
    return Restored(store, choice.key, replace(setup.spec, seed=choice.row.seed))
