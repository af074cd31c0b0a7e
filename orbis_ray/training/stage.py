"""The stage that trains one trial, or something that a trial needs first."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from orbis_ray.evaluation.metric import plugged_metric
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.evaluation.rules import INFERRED, LAST
from orbis_ray.graph.code import edited_modules
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.training.chosen import ChosenStage
from orbis_ray.training.inputs import Pool, TrialData
from orbis_ray.training.loop import LoopStage, Run
from orbis_ray.training.memory import Memory
from orbis_ray.training.shared import Shared
from orbis_ray.training.spec import TrialSpec, is_built_in
from orbis_ray.training.state.checkpoints import Checkpoints
from orbis_ray.training.stored import StoredTrial

NAME_IN_KEYS = "training.stage"

_STEP_OVERHEAD_SECONDS = 3e-4
_FROZEN_SHARE = 0.3
"""Without a backward pass, only about one block's activations are held at a time."""


class TrainStage(LoopStage):
    """One trial as a unit of the build: its key, what it needs first, and its cost."""

    kind = TRIAL_KIND
    is_rerun = True
    memory_advice = "Lower train.batch_size or data.size, or raise resources.gpus or resources.cpus."
    advice_on_drift = "Its predictions must follow from the weights of its `network`. Train it again with --rerun."
    evaluations: int | None = None
    """If set, the trial pauses after this many evaluations."""

    def __init__(self, spec: TrialSpec, data: TrialData, pool: Pool | None = None, init: Stage | None = None) -> None:
        """`init` is the stage whose weights every backbone starts from."""
        self.spec = spec
        self.data = data
        self.pool = pool if spec.uses_pool else None
        self.init = init.ref if init else None
        earlier = {name: earlier_stage(before, data, pool, init) for name, before in spec.earlier().items()}
        # Under `last` too: another rule would then start this trial from another checkpoint.
        self.fixes_select = any(each.select == "any" for each in replace(spec, select="any").earlier().values())
        self.metric = plugged_metric(spec.select)
        self.earlier = {name: stage.ref for name, stage in earlier.items()}
        self.needs = [*data.stages, *(self.pool.source.stages if self.pool else ()), *earlier.values()]
        self.needs += [init] if init else []
        finder = spec.finder_trial()
        self.finder_stage = TrainStage(finder, data, pool, init) if finder else None
        """The cell's finder. It is in this trial's key only if it changes training."""
        self.finder = self.finder_stage.ref if self.finder_stage else None
        # A finder that this trial never reads must not be able to fail it, since other rows may share its key.
        self.needs += [self.finder_stage] if self.finder_stage and (spec.uses_finder or spec.select == INFERRED) else []
        self.has_plugins = not all(map(is_built_in, self._classes()))
        self.is_released = not self.has_plugins and not edited_modules(self.code_roots())
        self.label = f"{spec.name}, seed {spec.seed}"
        self.device = spec.hardware.device
        self.steps = spec.looped.train.total_steps(data.sources["train"].count)
        self.seconds = estimated_seconds(spec.looped, data)
        self.memory = estimated_memory(spec.looped, data)
        self.group = f"{data.identity}/{spec.seed}/{spec.train.batch_size}/{spec.backbone.name}"
        self.sort_key = f"{self.pool.source.identity if self.pool else ''}/{spec.name}"
        self.is_large = spec.backbone.is_large(data.sources["train"].shape)

    def inputs(self) -> dict[str, Any]:
        earlier = self.earlier if self.spec.method.kind.keys_earlier(self.spec) else {}
        return {
            **self.spec.describe(),
            "data": self.data.identity,
            "pool": self.pool.describe() if self.pool else None,
            "init": self.init.key if self.init else None,
            "earlier": {name: ref.key for name, ref in earlier.items()},
            **({"finder": self.finder.key} if self.finder and self.spec.uses_finder else {}),
        }

    def code_roots(self) -> tuple[str, ...]:
        return (*super().code_roots(), *(kind.__module__ for kind in self._classes()))

    def _classes(self) -> tuple[type, ...]:
        return (*(part.kind for part in self.spec.parts), type(self.spec.backbone), self.data.task_kind)

    @cached_property
    def host_identity(self) -> str:
        """Equal for trials that differ only in add-ons that merely add a loss. A plug-in's is equal to no other."""
        if self.has_plugins:
            return self.ref.key
        host = replace(self.spec, addons=tuple(addon for addon in self.spec.addons if not addon.kind.only_adds_loss))
        pool = self.pool.describe() if self.pool and host.uses_pool else None
        earlier = [self.earlier[name] for name in host.earlier()]
        return value_digest([host.describe(), self.data.identity, pool, self.init, earlier])

    def paused_after(self, evaluations: int) -> TrainStage:
        """A stage for the start of this trial. It leaves a checkpoint, from which this one or a longer part goes on."""
        part = copy.copy(self)
        part.needs, part.pauses, part.evaluations = self.needs, True, evaluations
        part.key_inputs = {**self.key_inputs, "trial": self.ref.key, "evaluations": evaluations}
        part.ref = Ref("paused", value_digest(part.key_inputs))
        part.steps = min(self.steps, evaluations * self.spec.train.evaluation_period(self.steps))
        part.seconds = self.seconds * part.steps / max(1, self.steps)
        return part

    def checkpoints(self, store: Store) -> Checkpoints:
        return Checkpoints(store, self.key_inputs.get("trial", self.ref.key))

    def start(self, store: Store, shared: Shared) -> Run:
        from orbis_ray.training.trial import Trial

        return Trial(self, store, shared)

    def kept_steps(self, stored: StoredTrial) -> list[int]:
        """The steps at which the stored trial can still predict."""
        return sorted(stored.stored.weights.values())

    def predict(
        self, store: Store, stored: StoredTrial, step: int, splits: Sequence[str], progress: Progress
    ) -> dict[str, dict[str, Predictions]]:
        """The predictions of the stored trial at one of its `kept_steps`, by split and then by inference rule."""
        from safetensors.torch import load

        from orbis_ray.training.trial import Trial

        weights = load(stored.entry.read(stored.weights_file(step) or ""))
        return Trial(self, store, Shared()).predict_with(weights, step, splits)

    def seconds_to_predict(self, splits: Sequence[str]) -> float:
        """The rough cost of `predict` on one core."""
        inputs = sum(self.data.sources[split].count for split in splits)
        return inputs * self.spec.backbone.seconds(self.data.sources["train"].shape)

    def with_data(self, data: TrialData) -> TrainStage:
        """This trial under its key, beside other test splits."""
        other = copy.copy(self)
        other.data, other.finder_stage = data, self.finder_stage
        other.needs = [*data.stages, *self.needs]
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "finder_stage": None}


def earlier_stage(spec: TrialSpec, data: TrialData, pool: Pool | None = None, init: Stage | None = None) -> Stage:
    """The stage whose weights a later trial starts from: the trial itself, or the checkpoint that its rule chooses."""
    trial = TrainStage(spec, data, pool, init)
    return trial if spec.select == LAST else ChosenStage(trial, spec.select, trial.finder_stage)


def estimated_memory(spec: TrialSpec, data: TrialData) -> Memory:
    """A trial's peak on its device, without its earlier trials."""
    train = data.sources["train"]
    host, *addons = (part.kind.batches_held(part.settings, spec, train.shape) for part in spec.parts)
    apart = [held for held, addon in zip(addons, spec.addons, strict=True) if addon.kind.runs_apart]
    batches = max([host + sum(addons) - sum(apart), *apart]) * (_FROZEN_SHARE if spec.train.freeze == "backbone" else 1)
    inputs, networks = batches * min(spec.train.batch_size, train.count), sum(p.kind.backbones for p in spec.parts)
    return Memory.of(spec.backbone, train.shape, spec.hardware.precision, inputs, networks)


def estimated_seconds(spec: TrialSpec, data: TrialData) -> float:
    """A trial's rough cost on one core, without its earlier trials."""
    train = data.sources["train"]
    steps, one = spec.train.total_steps(train.count), spec.backbone.seconds(train.shape)
    passes = sum(part.kind.cost for part in spec.parts)
    evaluated = sum(source.count for source in data.sources.values()) - train.count
    evaluations = max(1, math.ceil(steps / spec.train.evaluation_period(steps)))
    per_pass = _STEP_OVERHEAD_SECONDS + 3 * one * min(spec.train.batch_size, train.count)
    return steps * passes * per_pass + evaluations * evaluated * one
