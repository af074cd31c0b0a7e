"""One method with its add-ons on one data set and seed: an object that can be stepped, saved and stopped."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from orbis_ray.errors import StageError
from orbis_ray.evaluation.divergence import divergence
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.evaluation.rules import INFERRED
from orbis_ray.models.hardware import environment
from orbis_ray.store.entries import Output, Store
from orbis_ray.training.context import Context
from orbis_ray.training.evaluator import Evaluator
from orbis_ray.training.findings import Findings
from orbis_ray.training.inputs import TrialInputs
from orbis_ray.training.memory import recomputing
from orbis_ray.training.method import AddOn, Batch, Method
from orbis_ray.training.shared import Shared
from orbis_ray.training.state.snapshot import Snapshot
from orbis_ray.training.state.stateful import Stateful

_LOSS_HOOKS = ("build_network", "forward", "label_losses", "example_losses", "losses", "loss_gradients", "update")


class Trial(Stateful):
    """A run of the training loop: it draws each batch, has the method update on it, and evaluates now and then."""

    not_state = ("_fixed", "_stage", "_tight", "sampler", "stop")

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
        context.steps = spec.train.total_steps(len(rows))
        context.steps_per_epoch = spec.train.steps_per_epoch(len(rows))
        self.period = spec.train.evaluation_period(context.steps)
        self._stage = stage
        self.method.is_linear_probe = self._is_linear_probe()
        self._tight = stage.recomputes or stage.memory.is_tight(context.device)
        self.step, self.seconds = 0, 0.0
        self.stop = min(context.steps, stage.evaluations * self.period) if stage.evaluations else context.steps
        self.loss_sums: dict[str, torch.Tensor] = {}
        self.loss_counts: dict[str, int] = {}
        finder = stage.finder if spec.select == INFERRED else None
        flagged = Findings.load(store[finder], "val").conflicting if finder else None
        self.evaluator = Evaluator(context.true_task, spec.select, flagged, stage.metric, stage.data.scored_on)
        self.labels = context.data.labels if context.has_plugins else None
        """Held so that a plug-in's edits to them are checkpointed."""
        self._fixed = self._snapshot().fixed if context.has_plugins else {}

    @property
    def curve(self) -> list[dict[str, float]]:
        """The step, the mean losses and the metrics at each evaluation so far."""
        return self.evaluator.curve

    def advance(self) -> None:
        """Take one step, and evaluate if it is time."""
        plain = contextlib.nullcontext()
        seeded = plain if self.method.is_linear_probe else self.context.seeded("dropout", self.step)
        with seeded, recomputing(self.held_modules()) if self._tight else plain:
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
        return super().state_dict()

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Within it, the networks are in evaluation mode, and hold the weights that the add-ons want evaluated."""
        with self.evaluation_mode(), contextlib.ExitStack() as stack:
            stack.enter_context(self.context.seeded("evaluation", self.step))
            for addon in self.addons:
                stack.enter_context(addon.evaluating())
            yield

    def _is_linear_probe(self) -> bool:
        context, method = self.context, self.method
        is_plain = all(getattr(type(method), name) is getattr(Method, name) for name in _LOSS_HOOKS)
        is_plain &= not (self.addons or context.has_plugins or context.task.multi_label or context.task.label_smoothing)
        is_bare = is_plain and context.spec.backbone.name == "linear" and context.spec.train.head == "linear"
        return is_bare and len(method.optimizer.parameters) == 2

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
        parts = (self.method, *self.addons)
        with self.evaluation_mode(), self.context.seeded("products"), self.context.showing_tests():
            products = {name: array for part in parts for name, array in part.products().items()}
            notes = {name: note for part in parts for name, note in part.notes().items()}
        stage = self._stage
        earlier = stage.earlier | ({"finder": stage.finder} if stage.finder and stage.spec.uses_finder else {})
        output = self.evaluator.output(
            data=stage.data.layout(),
            earlier={name: str(ref) for name, ref in earlier.items()},
            fixed_select=stage.fixes_select,
            steps=self.step,
            notes=notes,
            seconds=self.seconds,
            parameters=sum(parameter.numel() for parameter in self.method.network.parameters()),
            environment=environment(self.context.device),
        )
        output.files.update(products)
        return output

    def predict_with(
        self, weights: dict[str, torch.Tensor], step: int, splits: Sequence[str]
    ) -> dict[str, dict[str, Predictions]]:
        """The predictions of a stored checkpoint, by split and then by inference rule. It ends this training."""
        self.method.network.load_state_dict(weights)
        self.step = step
        # The stored weights are already those that the add-ons wanted evaluated.
        with self.evaluation_mode(), self.context.seeded("evaluation", step):
            return self._predictions(splits)

    def _evaluate(self) -> None:
        losses = self._mean_losses()
        with self.evaluating():
            self.evaluator.evaluate(self.step, losses, self._predictions(self.evaluator.splits), self.method.network)

    def _predictions(self, splits: Sequence[str]) -> dict[str, dict[str, Predictions]]:
        task, found = self.context.task, {}
        with self.context.showing_tests():
            for split in splits:
                scores = self.method.infer(self._logits(split), task.labels[split].bias)
                found[split] = {rule: Predictions.of_scores(each, task.multi_label) for rule, each in scores.items()}
        return found

    def _mean_losses(self) -> dict[str, float]:
        means = {name: total.item() / self.loss_counts[name] for name, total in self.loss_sums.items()}
        self.loss_sums, self.loss_counts = {}, {}
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise StageError(f"the {name} loss became NaN or infinite by step {self.step}. Try a lower train.lr.")
        losses = {f"loss.{name}": mean for name, mean in means.items()}
        if cause := divergence([{"step": self.step, **losses}]):
            raise StageError(cause)
        return losses

    def _logits(self, split: str) -> torch.Tensor:
        logits = self.context.predict(self.method.network, self.context.inputs[split])
        if not logits.isfinite().all():
            raise StageError(f"the network's outputs became NaN or infinite by step {self.step}. Try a lower train.lr.")
        return logits
