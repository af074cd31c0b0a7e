"""Relative difficulty (Nam et al. 2020): weighting each image by how much harder a biased network finds it."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field

from orbis_ray.lazy import F, torch
from orbis_ray.methods.parts.floor import FloorSettings, floor_defaults, floored
from orbis_ray.settings import Positive
from orbis_ray.training.method import Method
from orbis_ray.training.state.stateful import Stateful

_TINY = 1e-8


class DifficultySettings(FloorSettings):
    """The settings of a biased network and of the running losses."""

    q: Positive = 0.7
    """The exponent of the generalised cross-entropy: the higher, the more the biased network favours easy images."""
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.7
    """The share of an image's earlier loss that its running loss keeps."""


def generalised_cross_entropy(logits: torch.Tensor, labels: torch.Tensor, q: float) -> torch.Tensor:
    """[B] of q·sg(p_y)^q·CE. This is the authors' code; its gradient is q times that of (1 − p_y^q)/q."""
    cross_entropy = F.cross_entropy(logits, labels, reduction="none")
    return q * torch.exp(-q * cross_entropy.detach()) * cross_entropy


class LossTable(Stateful):
    """A running loss for each training image."""

    not_state = ("labels",)

    def __init__(self, labels: torch.Tensor, classes: int, ema: float) -> None:
        self.labels, self.classes, self.ema = labels, classes, ema
        self.values = torch.zeros(len(labels), device=labels.device)
        self.visited = torch.zeros(len(labels), dtype=torch.bool, device=labels.device)

    def update(self, rows: torch.Tensor, losses: torch.Tensor) -> torch.Tensor:
        """Take in a batch's losses, and return its running losses, each over the table's largest in its class."""
        losses = losses.detach()
        running = torch.where(self.visited[rows], self.ema * self.values[rows] + (1 - self.ema) * losses, losses)
        # The largest, since an image may be in a batch twice and plain assignment would then be a race.
        self.values.scatter_reduce_(0, rows, running, "amax", include_self=False)
        self.visited.index_fill_(0, rows, True)
        largest = self.values.new_zeros(self.classes).scatter_reduce_(0, self.labels, self.values, "amax")
        return self.values[rows] / (largest[self.labels[rows]] + _TINY)


def hardness(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """[B] cross-entropies without gradients, and without label smoothing, under which a sure answer looks hard."""
    return F.cross_entropy(logits.detach(), labels, reduction="none")


def relative_difficulty(biased: torch.Tensor, debiased: torch.Tensor) -> torch.Tensor:
    """[B] weights from the two networks' running losses."""
    return biased / (biased + debiased + _TINY)


class BiasAmplifying(Method):
    """A method with a biased network, whose loss an add-on may replace. Its settings are `DifficultySettings`."""

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        return floor_defaults(cls.name, dataset)

    def difficulty_weights(self, biased: torch.Tensor, debiased: torch.Tensor) -> torch.Tensor:
        """[B] weights of the evaluated network's losses, from the two networks' running losses."""
        weights = relative_difficulty(biased, debiased)
        return floored(weights, self.context.task.classes) if self.settings.floor else weights

    def loss_table(self) -> LossTable:
        """A fresh table for the training set."""
        return LossTable(
            self.context.tensor(self.context.data.labels.label), self.context.task.classes, self.settings.ema
        )

    def biased_loss(self, logits: torch.Tensor, labels: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """The scalar that the biased network trains on: the mean GCE, unless an add-on gives another."""
        for addon in self.context.addons:
            if (loss := addon.biased_loss(logits, labels, rows)) is not None:
                return loss
        return generalised_cross_entropy(logits, labels, self.settings.q).mean()
