"""The interfaces of methods and add-ons. Class attributes and class methods serve planning, and need no torch."""

from __future__ import annotations

import contextlib
from typing import Any, ClassVar

import numpy as np

from orbis_ray.lazy import torch
from orbis_ray.training.batch import Batch, Terms, total
from orbis_ray.training.context import Context, TrainingSet
from orbis_ray.training.linear_probe import cross_entropy_gradients
from orbis_ray.training.spec import Declaration
from orbis_ray.training.state.stateful import Stateful
from orbis_ray.training.task import Task

__all__ = ["AddOn", "Batch", "Component", "Method", "Terms", "total"]


class Component(Declaration, Stateful):
    """What methods, add-ons and finders have in common. Their attributes are checkpointed without being listed."""

    def __init__(self, context: Context, settings: Any) -> None:
        self.context = context
        self.settings = settings
        self.adopt_class_attributes()

    def notes(self) -> dict[str, Any]:
        """JSON values for the trial's record."""
        return {}

    def products(self) -> dict[str, np.ndarray]:
        """Arrays to store with the record, for the report or for the trials that name this one in `earlier`."""
        return {}


class Method(Component):
    """Trains `network`. As it stands, this is plain training; a method overrides what it does differently."""

    rules: ClassVar[dict[str, str]] = {}
    """Further inference rules, each with what it needs from the test set (empty if nothing)."""
    fits_on_validation: ClassVar[bool] = False
    """If so, validation scores are training scores, and cannot rank trials."""
    trains: ClassVar[bool] = True
    """If not, it leaves the recipe and the add-ons to its `earlier` trials, and does its own work in `finish`."""
    allows_mixing: ClassVar[bool] = False
    """Whether it reads a batch's labels only in `label_losses`, so that its inputs may be blends of two examples."""
    finds_bias: ClassVar[bool] = False
    """Whether it is a finder, which is shown no bias labels but those that it `needs_bias_labels` for."""

    backbones: ClassVar[float] = 1
    not_state: ClassVar[tuple[str, ...]] = ("_outputs",)

    def __init__(self, context: Context, settings: Any) -> None:
        super().__init__(context, settings)
        self.network: Any = self.build_network()
        """The evaluated network, from inputs to logits. Its weights are the trial's stored model."""
        self.optimizer = context.optimizer(self.network)
        self._outputs: tuple[torch.Tensor, torch.Tensor, torch.Tensor] | None = None
        self.is_reweighted = False
        """Whether `example_losses` has run, without which add-ons cannot reweight or mix."""
        self.is_linear_probe = False
        """Set by the trial if all that trains is one linear layer, on the plain cross-entropy."""

    @classmethod
    def refit_steps(cls, settings: Any) -> int:
        """The steps of `update` for a method that does not train. `select` chooses among their evaluations."""
        return 0

    @classmethod
    def rules_on(cls, task: Task) -> dict[str, str]:
        """Those of `rules` that exist for this task."""
        return cls.rules

    def build_network(self) -> torch.nn.Module:
        """A module with a `backbone`, which is what add-ons train through."""
        return self.context.classifier()

    def training_rows(self) -> np.ndarray:
        """The rows that batches are drawn from; a row may repeat."""
        return np.arange(len(self.context.data))

    def sampling_weights(self) -> np.ndarray | None:
        """One weight for each of `training_rows`, to draw batches with replacement rather than in passes."""
        return None

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The backbone's features and the logits."""
        features = self.network.backbone(inputs)
        return features, self.network.head(features)

    def outputs(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """`forward` on the batch, computed once in a step for the method and its add-ons."""
        seen = self._outputs and self._outputs[0]
        # A plug-in add-on has a copy of the batch, which it may have edited.
        if seen is None or not (seen is batch.inputs or (self.context.has_plugins and seen.equal(batch.inputs))):
            self.keep_outputs(batch, *self.forward(batch.inputs))
        assert self._outputs
        return self._outputs[1:]

    def keep_outputs(self, batch: Batch, features: torch.Tensor, logits: torch.Tensor) -> None:
        """Have `outputs` give these for the rest of the step, for a method that computes them in another way."""
        self._outputs = (batch.inputs, features, logits)

    def forget_outputs(self) -> None:
        """Have `outputs` run the network again. This happens by itself after each step."""
        self._outputs = None

    def class_logits(self, logits: torch.Tensor) -> torch.Tensor:
        """[B, classes] from the network's logits, for a method whose head has more outputs than classes."""
        return logits

    def heads(self, logits: torch.Tensor) -> torch.Tensor:
        """[B, heads, outputs] from the network's logits, for a method with several heads that train apart."""
        return logits[:, None]

    def label_losses(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        """[B] losses of the evaluated network's logits against the batch's labels."""
        return self.context.task.loss(logits, batch.labels)

    def example_losses(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        """[B] `label_losses`, blended if the batch is mixed, and reweighted by the add-ons. Train on these."""
        losses = self.label_losses(logits, batch)
        if batch.partner is not None and batch.share is not None:
            losses = torch.lerp(self.label_losses(logits, batch.partner), losses, batch.share)
        for addon in self.context.addons:
            losses = addon.reweight(losses, batch)
        self.is_reweighted = True
        return losses

    def losses(self, batch: Batch) -> Terms:
        """The terms that the evaluated network minimises."""
        return {"classification": self.example_losses(self.outputs(batch)[1], batch).mean()}

    def update(self, batch: Batch) -> Terms:
        """One step of training. Returns the terms to draw as curves."""
        terms, gradients = self.loss_gradients(batch)
        self.optimizer.apply(gradients, batch.step)
        return terms

    def loss_gradients(self, batch: Batch) -> tuple[Terms, list[torch.Tensor | None]]:
        """The terms of the method and its add-ons, and the gradient of their sum for each parameter of `optimizer`.

        An add-on that `runs_apart` starts only once the host's activations are freed.
        """
        if self.is_linear_probe:
            features = self.network.backbone(batch.inputs)
            loss, gradients = cross_entropy_gradients(self.network.head, features, batch.labels)
            return {"classification": loss}, gradients
        addons = self.context.addons
        terms = self.losses(batch) | self.context.addon_losses(batch, [each for each in addons if not each.runs_apart])
        gradients = self.optimizer.gradients(total(terms))
        for addon in addons:
            if addon.runs_apart and (own := self.context.addon_losses(batch, [addon])):
                pairs = zip(gradients, self.optimizer.gradients(total(own)), strict=True)
                terms, gradients = terms | own, [b if a is None else a if b is None else a + b for a, b in pairs]
        return terms, gradients

    def finish(self) -> None:
        """Called after the last update and before the last evaluation."""

    def infer(self, logits: torch.Tensor, bias: np.ndarray | None) -> dict[str, np.ndarray]:
        """[N, classes] scores of a whole split, under "" for the main rule and under each name in `rules`."""
        return {"": self.class_logits(logits).cpu().numpy()}


class AddOn(Component):
    """Joins any method, its `host`, with `+`."""

    order: ClassVar[int] = 100
    """Add-ons apply in this order, however a sweep file lists them."""
    only_adds_loss: ClassVar[bool] = False
    """True promises to leave the host's batches and its other networks alone, so lockstep trials may share those."""
    runs_apart: ClassVar[bool] = False
    """True promises that its loss does not read the host's `outputs`, so it can have its own backward pass."""

    not_state: ClassVar[tuple[str, ...]] = ("host",)

    def __init__(self, context: Context, settings: Any, host: Method) -> None:
        super().__init__(context, settings)
        self.host = host

    @classmethod
    def is_inert(cls, settings: Any) -> bool:
        """Whether these settings switch it off, so that the trial is the host's own."""
        return False

    @classmethod
    def training_set(cls, context: Context, settings: Any) -> TrainingSet:
        """The labelled examples that the host is built on."""
        return context.data

    def prepare(self, batch: Batch) -> Batch:
        """The batch as the host should see it. It may be `mixed_with` another if the host `allows_mixing`."""
        return batch

    def reweight(self, losses: torch.Tensor, batch: Batch) -> torch.Tensor:
        """The [B] losses that the host's evaluated network should train on, given the host's own."""
        return losses

    def biased_loss(self, logits: torch.Tensor, labels: torch.Tensor, rows: torch.Tensor) -> torch.Tensor | None:
        """A scalar to train the host's biased network on in place of the host's choice, if the host has one."""
        return None

    def losses(self, batch: Batch) -> Terms:
        """The terms that it adds to the host's."""
        return {}

    def after_update(self, batch: Batch) -> None:
        """Called at the end of each step."""

    def evaluating(self) -> contextlib.AbstractContextManager[Any]:
        """Surrounds each evaluation, for an add-on that swaps in other weights."""
        return contextlib.nullcontext()
