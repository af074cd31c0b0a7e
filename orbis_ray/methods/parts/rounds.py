"""Finders that amplify a bias in rounds: fresh networks train on the inputs that the last round found easy."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.finding import briefly, findings, probabilities_of
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.finder import Finder
from orbis_ray.training.findings import Findings
from orbis_ray.training.spec import TrialSpec


def most_confident(confidences: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """Boolean [N]: that share of each class, rounded up, with the highest confidences."""
    order = np.lexsort((-confidences, labels))
    sizes = np.bincount(labels)
    ranks = np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[labels[order]]
    return ranks < np.round(share * sizes[labels], 9)


class RoundsFinder(Finder):
    """A finder whose bias label is its last round's mean prediction. Its settings have `rounds`, `steps`, `label`."""

    usual_steps: ClassVar[int]

    def __init__(self, context: Context, settings: Any, members: int = 1) -> None:
        super().__init__(context, settings)
        self.others = [context.classifier(f"member {number}") for number in range(1, members)]
        self.other_optimizers = [context.optimizer(network) for network in self.others]
        self.rows = np.arange(len(context.data))
        """The rows that the current round trains on."""

    @classmethod
    def trial(cls, settings: Any, spec: TrialSpec) -> TrialSpec:
        return briefly(spec, settings.steps, cls.usual_steps, settings.rounds)

    def kept(self, confidences: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Boolean [N]: the inputs for the next round, given the probability that this one gives each true class."""
        raise NotImplementedError

    def round_losses(self, logits: torch.Tensor, labels: torch.Tensor, number: int) -> torch.Tensor:
        """[B] losses in the round with this number, counted from 0."""
        return self.context.task.loss(logits, labels)

    def update(self, batch: Batch) -> Terms:
        context, members = self.context, self._members()
        number, step = divmod(batch.step, context.steps // self.settings.rounds)
        if number and not step:
            self._start_round(number)
        losses = []
        for member, (network, optimizer) in enumerate(members):
            rows = context.rng(f"rows/{member}", batch.step).choice(self.rows, len(batch.rows))
            own = context.batch_of(rows, batch.step, f"augment/{member}")
            losses.append(self.round_losses(network(own.inputs), own.labels, number).mean())
            optimizer.descend(losses[-1], batch.step)
        return {"biased": torch.stack(losses).mean()}

    def find(self, split: str) -> Findings:
        return findings(self._probabilities(split), self.context.task.labels[split].label, self.settings.label)

    def _members(self) -> list[tuple[Any, Any]]:
        return list(zip([self.network, *self.others], [self.optimizer, *self.other_optimizers], strict=True))

    def _probabilities(self, split: str) -> np.ndarray:
        return np.mean([probabilities_of(self.context, network, split) for network, _ in self._members()], 0)

    def _start_round(self, number: int) -> None:
        labels = self.context.data.labels.label
        for network, _ in self._members():
            network.eval()
        self.rows = np.flatnonzero(self.kept(self._probabilities("train")[np.arange(len(labels)), labels], labels))
        for member, (network, optimizer) in enumerate(self._members()):
            network.load_state_dict(self.context.classifier(f"round {number}, member {member}").state_dict())
            network.train()
            optimizer.reset()
