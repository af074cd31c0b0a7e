"""Cross-Risk Minimization (Pezeshki et al. 2024).

Each training input belongs to one of two networks, which learn from their own halves on the sum over classes of the
mean cross-entropy. After each step, an input's label becomes the other network's prediction with probability
(p_max − 1/C)·C/(C − 1), so confident mistakes reinforce the shortcut. An input is flagged if either network ends up
missing its original label.

Departures: the authors keep the best of ten settings by the labels changed, and here `finder.*` gives one. Their
groups are `xrm.label: flag`, which for two classes are the same as the default's.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.finding import LabelSettings, briefly, findings, probabilities_of
from orbis_ray.settings import Count
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.finder import Finder
from orbis_ray.training.findings import Findings
from orbis_ray.training.spec import TrialSpec


class XrmSettings(LabelSettings):
    """The `xrm.*` settings."""

    steps: Count | None = None
    """The updates of both networks: by default 1,000, or the recipe's if those are fewer."""


def flip_probability(confidence: torch.Tensor, classes: int) -> torch.Tensor:
    """The chance that a label is replaced: 0 if the other network guesses, and 1 if it is sure."""
    return (confidence - 1 / classes) * classes / (classes - 1)


def class_balanced_loss(losses: torch.Tensor, labels: torch.Tensor, classes: int) -> torch.Tensor:
    """The sum over classes of their mean loss."""
    return losses.new_zeros(classes).scatter_reduce(0, labels, losses, "mean", include_self=False).sum()


class Xrm(Finder):
    """A finder with two networks, each of which relabels the other's half of the training set."""

    name = "xrm"
    Settings = XrmSettings
    cost = 2.0

    def __init__(self, context: Context, settings: XrmSettings) -> None:
        super().__init__(context, settings)
        self.twin = context.classifier("twin")
        self.optimizer.add(self.twin)
        for network in (self.network, self.twin):  # both start undecided, so that no label changes by chance
            for parameter in list(network.head.parameters())[-2:]:
                parameter.detach().zero_()
        self.is_twins = context.tensor(context.rng("xrm/halves").random(len(context.data)) < 0.5)
        self.labels = context.tensor(context.data.labels.label)
        """The training labels, as they have been changed so far."""

    @classmethod
    def trial(cls, settings: XrmSettings, spec: TrialSpec) -> TrialSpec:
        return briefly(spec, settings.steps, 1000)

    def losses(self, batch: Batch) -> Terms:
        first, second, is_twins = self.network(batch.inputs), self.twin(batch.inputs), self.is_twins[batch.rows, None]
        held_in, held_out = torch.where(is_twins, second, first), torch.where(is_twins, first, second).detach()
        labels, classes = self.labels[batch.rows], self.context.task.classes
        confidence, predicted = held_out.softmax(1).max(1)
        flips = torch.rand_like(confidence) < flip_probability(confidence, classes)
        self.labels[batch.rows] = torch.where(flips, predicted, labels)
        return {"classification": class_balanced_loss(self.context.task.loss(held_in, labels), labels, classes)}

    def find(self, split: str) -> Findings:
        labels = self.context.task.labels[split].label
        both = np.stack([probabilities_of(self.context, network, split) for network in (self.network, self.twin)])
        return findings(both.mean(0), labels, self.settings.label, (both.argmax(2) != labels).any(0))

    def notes(self) -> dict[str, Any]:
        changed = self.labels.cpu().numpy() != self.context.data.labels.label
        return super().notes() | {"xrm_changed": float(changed.mean())}
