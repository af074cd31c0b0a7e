"""One method with its add-ons on one data set and seed: an object that can be stepped, saved and stopped."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING, Any

import torch

from orbis_ray.errors import StageError
from orbis_ray.models.hardware import environment
from orbis_ray.models.weights import WEIGHTS_FILE, weights_bytes
from orbis_ray.store.entries import Output, Store
from orbis_ray.store.records import Record
from orbis_ray.training.context import Context
from orbis_ray.training.shared import Shared
from orbis_ray.training.state import Stateful

if TYPE_CHECKING:
    from orbis_ray.training.stage import TrainStage


class Trial(Stateful):
    not_state = ("_data", "stop")

    def __init__(self, stage: TrainStage, store: Store, shared: Shared) -> None:
        self.context = context = Context(stage, store, shared)
        spec = context.spec
        with context.seeded("init"):  # for a module that a plug-in makes without `context.module`
            for part in spec.addons:
                context.data = part.kind.training_set(context, part.settings)
            self.method = spec.method.kind(context, spec.method.settings)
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

    def advance(self) -> None:
        with self.context.seeded("dropout", self.step):
            batch = self.context.batch(self.sampler, self.step)
            for addon in self.addons:
                batch = addon.prepare(batch)
            terms = self.method.update(batch)
            for addon in self.addons:
                addon.after_update(batch)
        # Summed on the device and read only at evaluations, so that a step never waits for the GPU.
        for name, value in terms.items():
            self.loss_sums[name] = value.detach() + self.loss_sums.get(name, 0)
            self.loss_counts[name] = self.loss_counts.get(name, 0) + 1
        self.step += 1
        if self.step % self.period == 0 and self.step < self.context.steps:
            self._evaluate()

    def output(self) -> Output:
        if self.step == self.context.steps:
            with self.context.seeded("finish"):
                self.method.finish()
            self._evaluate()
        parts, chosen = (self.method, *self.addons), self.curve[self.chosen["point"]]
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
            notes={name: note for part in parts for name, note in part.notes().items()},
            seconds=self.seconds,
            environment=environment(self.context.device),
        )
        products = {name: array for part in parts for name, array in part.products().items()}
        meta = record.model_dump() | {"data": self._data.layout()}
        return Output(meta, {WEIGHTS_FILE: weights_bytes(self.chosen["weights"]), **products})

    def _evaluate(self) -> None:
        context, task = self.context, self.context.task
        point = {"step": float(self.step), **self._mean_losses()}
        splits: list[str] = [split for split in ("val", "test") if split in context.pixels]
        self.train(False)
        with contextlib.ExitStack() as stack:
            stack.callback(self.train, True)  # after an error too, since other trials may share a network
            for addon in self.addons:
                stack.enter_context(addon.evaluating())
            scores = {split: self.method.infer(self._logits(split), task.labels[split].bias) for split in splits}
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
        logits = self.context.predict(self.method.network, self.context.pixels[split])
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
