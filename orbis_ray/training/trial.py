"""One method with its add-ons on one data set and seed: an object that can be stepped, saved and stopped."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch

from orbis_ray.errors import StageError
from orbis_ray.models.hardware import environment
from orbis_ray.models.weights import WEIGHTS_FILE, weights_bytes
from orbis_ray.store.entries import Output, Store
from orbis_ray.store.records import Record
from orbis_ray.training.context import Context
from orbis_ray.training.inputs import TrialInputs
from orbis_ray.training.method import AddOn, Batch, Method
from orbis_ray.training.shared import Shared
from orbis_ray.training.snapshot import Snapshot
from orbis_ray.training.state import Stateful


class Trial(Stateful):
    """A run of the training loop: it draws each batch, has the method update on it, and evaluates now and then."""

    not_state = ("_data", "_fixed", "sampler", "stop")

    def __init__(self, stage: TrialInputs, store: Store, shared: Shared) -> None:
        self.context = context = Context(stage, store, shared)
        spec = context.spec
        with context.seeded("init"):  # for a module that a plug-in makes without `context.module`
            for part in spec.addons:
                context.data = part.kind.training_set(context, part.settings)
            self.method: Method = spec.method.kind(context, spec.method.settings)
            self.addons = context.addons = [part.kind(context, part.settings, self.method) for part in spec.addons]
            rows = self.method.training_rows()
            self.sampler = context.sampler("batches", rows, spec.train.batch_size, self.method.sampling_weights())
        context.steps, context.steps_per_epoch = (
            spec.train.total_steps(len(rows)),
            spec.train.steps_per_epoch(len(rows)),
        )
        self.period = spec.train.evaluation_period(context.steps)
        self._data, self.headline = stage.data, stage.data.headline
        self.step, self.seconds = 0, 0.0
        self.stop = min(context.steps, stage.evaluations * self.period) if stage.evaluations else context.steps
        self.loss_sums: dict[str, torch.Tensor] = {}
        self.loss_counts: dict[str, int] = {}
        self.curve: list[dict[str, float]] = []
        self.chosen: dict[str, Any] = {}
        """The best checkpoint so far by the selection rule: its place in `curve`, its weights and its test groups."""
        self.labels = context.data.labels if context.has_plugins else None
        """Held so that a plug-in's edits to them are checkpointed."""
        self._fixed = self._snapshot().fixed if context.has_plugins else {}

    def advance(self) -> None:
        """Take one step, and evaluate if it is time."""
        with self.context.seeded("dropout", self.step):
            batch = self.context.batch(self.sampler, self.step)
            for addon in self.addons:
                batch = addon.prepare(batch)
            terms = self.method.update(batch)
            for addon in self.addons:
                addon.after_update(batch)
        self.method.forget_outputs()
        if self.step == 0:
            self._check_addons_act(batch)
            self._check_state()
        # Summed on the device and read only at evaluations, so that a step never waits for the GPU.
        for name, value in terms.items():
            self.loss_sums[name] = value.detach() + self.loss_sums.get(name, 0)
            self.loss_counts[name] = self.loss_counts.get(name, 0) + 1
        self.step += 1
        if self.step % self.period == 0 and self.step < self.context.steps:
            self._check_state()
            self._evaluate()

    def state_dict(self) -> dict[str, Any]:
        self._check_state()
        return {"state": Snapshot(self).content}

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Within it, the networks are in evaluation mode, and hold the weights that the add-ons want evaluated."""
        with self.evaluation_mode(), contextlib.ExitStack() as stack:
            stack.enter_context(self.context.seeded("evaluation", self.step))
            for addon in self.addons:
                stack.enter_context(addon.evaluating())
            yield

    def _snapshot(self) -> Snapshot:
        return Snapshot(SimpleNamespace(**{part.name: part for part in (self.method, *self.addons)}), name="")

    def _check_state(self) -> None:
        """Refuse a plug-in whose state cannot be saved, even if this run is too short to save it."""
        if self.context.has_plugins:
            self._snapshot().check_against(self._fixed)

    def _check_addons_act(self, batch: Batch) -> None:
        name = self.method.name
        if batch.partner is not None and not (self.method.allows_mixing and self.method.is_reweighted):
            raise StageError(f"an add-on mixes examples, and {name} needs each one's own label")
        for addon in self.addons:
            if type(addon).reweight is not AddOn.reweight and not self.method.is_reweighted:
                raise StageError(f"{addon.name} reweights its host's example_losses, which {name} does not train on")

    def output(self) -> Output:
        """The record, weights and products, after `finish` and the last evaluation if the schedule has ended."""
        self._check_state()
        if self.step == self.context.steps:
            with self.context.seeded("finish"):
                self.method.finish()
            self._evaluate()
        parts, chosen = (self.method, *self.addons), self.curve[self.chosen["point"]]
        with self.evaluation_mode(), self.context.seeded("products"):
            notes = {name: note for part in parts for name, note in part.notes().items()}
            products = {name: array for part in parts for name, array in part.products().items()}
        rules = {name: name.partition(".")[2] for name in chosen if name.startswith("test_")}
        oracles = {rule: self._best_on_test(rule) for rule in {"", *rules.values()}}
        record = Record(
            metrics={name: value for name, value in chosen.items() if name.startswith(("val_", "test_"))}
            | {f"oracle_{name}": oracles[rule][name] for name, rule in rules.items() if name in oracles[rule]},
            select=self.context.spec.select,
            step=int(chosen["step"]),
            oracle_step=int(oracles[""]["step"]),
            steps=self.step,
            curve=self.curve,
            groups=self.chosen["groups"],
            notes=notes,
            seconds=self.seconds,
            environment=environment(self.context.device),
        )
        meta = record.model_dump() | {"data": self._data.layout()}
        return Output(meta, {WEIGHTS_FILE: weights_bytes(self.chosen["weights"]), **products})

    def _evaluate(self) -> None:
        context, task = self.context, self.context.true_task
        point = {"step": float(self.step), **self._mean_losses()}
        splits: list[str] = [split for split in ("val", "test") if split in context.inputs]
        with self.evaluating():
            seen = context.task.labels
            scores = {split: self.method.infer(self._logits(split), seen[split].bias) for split in splits}
            for split in splits:
                for rule in scores[split]:
                    by_split = {name: by_rule[rule] for name, by_rule in scores.items() if rule in by_rule}
                    metrics = task.metrics(split, by_split)
                    point |= {_column(split, name, rule): value for name, value in metrics.items()}
            if self._is_chosen(point):
                self.chosen = {
                    "point": len(self.curve),
                    "weights": {name: value.clone() for name, value in self.method.network.state_dict().items()},
                    "groups": [group.model_dump() for group in task.groups(scores["test"][""])],
                }
        self.curve.append(point)

    def _mean_losses(self) -> dict[str, float]:
        means = {name: total.item() / self.loss_counts[name] for name, total in self.loss_sums.items()}
        self.loss_sums, self.loss_counts = {}, {}
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise StageError(f"the {name} loss became NaN or infinite by step {self.step}. Try a lower train.lr.")
        return {f"loss.{name}": mean for name, mean in means.items()}

    def _logits(self, split: str) -> torch.Tensor:
        logits = self.context.predict(self.method.network, self.context.inputs[split])
        if not logits.isfinite().all():
            raise StageError(f"the network's outputs became NaN or infinite by step {self.step}. Try a lower train.lr.")
        return logits

    def _is_chosen(self, point: dict[str, float]) -> bool:
        """Ties go to the later checkpoint."""
        split, _, metric = self.context.spec.select.partition("_")
        if split == "last" or not self.chosen:
            return True
        return self._merit(point, split, metric) >= self._merit(self.curve[self.chosen["point"]], split, metric)

    def _best_on_test(self, rule: str) -> dict[str, float]:
        return max(reversed(self.curve), key=lambda point: self._merit(point, "test", self.headline, rule))

    def _merit(self, point: dict[str, float], split: str, metric: str, rule: str = "") -> float:
        value = point.get(_column(split, metric, rule))
        return -math.inf if value is None else self.context.task.higher_is_better(metric, value)


def _column(split: str, metric: str, rule: str) -> str:
    return f"{split}_{metric}.{rule}" if rule else f"{split}_{metric}"
