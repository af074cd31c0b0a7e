"""A classifier and a linear adversary that predicts the domain, as in Wang et al. 2020.

Departures, except on that paper's own data. The classifier trains in every step, where the paper's trains in one epoch
of three, and α is smaller. The adversary also knows the class, as for equal odds in Zhang et al. 2018: its logits
start from ln P(domain | class). Otherwise, under a strong shortcut, hiding the domain means hiding the class.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.lazy import nn, torch
from orbis_ray.methods.parts.groups import bias_loss
from orbis_ray.settings import Count, NonNegative, Settings
from orbis_ray.training.method import Batch, Method, Terms

if TYPE_CHECKING:
    from orbis_ray.training.context import Context

_CIFAR10S_RECIPE = {
    "train.optimizer": "adam",
    "train.lr": 1e-4,
    "train.weight_decay": 3e-4,
    "train.epochs": 500,
    "train.decay": 1.0,
}


class AdversarialSettings(Settings):
    """The settings of `confusion` and `reversal`. These values are the paper's; see `Adversarial.defaults`."""

    keyed_if_set: ClassVar[tuple[str, ...]] = ("knows_class",)

    alpha: NonNegative = 1.0
    """α, how hard the classifier works against the adversary."""
    period: Count = 3
    """The classifier trains in one epoch of this many, and the adversary alone in the others. At 1 both always do."""
    knows_class: bool = False
    """Whether the adversary starts from what the class says of the domain. It has no effect on multi-label data."""


def log_domain_shares(labels: Labels, classes: int, domains: int) -> np.ndarray:
    """float32 [classes, domains] of ln P(domain | class), with one added to each count."""
    assert labels.bias is not None
    counts = np.ones((classes, domains), np.float32)
    np.add.at(counts, (labels.label[labels.known], labels.bias[labels.known]), 1)
    return np.log(counts / counts.sum(1, keepdims=True))


class Adversarial(Method):
    """A method that trains against the adversary. Rows of unknown bias train the classifier alone."""

    Settings = AdversarialSettings
    needs_bias_labels = ("train",)
    handles_unknown_bias = True
    handles_multi_label = True
    not_state = ("prior",)
    usual_alpha: ClassVar[float] = 0.1
    """The default α outside the paper's own data."""

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        if dataset == "cifar10s":
            return dict(_CIFAR10S_RECIPE)
        if dataset == "celeba" and given.get("data.target") == "all":
            return {}
        return {f"{cls.name}.alpha": cls.usual_alpha, f"{cls.name}.period": 1, f"{cls.name}.knows_class": True}

    def __init__(self, context: Context, settings: AdversarialSettings) -> None:
        super().__init__(context, settings)
        self.adversary = context.module("adversary", lambda: nn.Linear(self.exposed_width(), context.task.bias_values))
        self.adversary_optimizer = context.optimizer(self.adversary)
        self.prior: torch.Tensor | None = None
        """[classes, domains] logits that the adversary's own are added to, if it knows the class."""
        if settings.knows_class and not context.task.multi_label:
            task = context.task
            self.prior = context.tensor(log_domain_shares(context.data.labels, task.classes, task.bias_values))

    def exposed_width(self) -> int:
        """The length of what the adversary reads."""
        raise NotImplementedError

    def exposed(self, batch: Batch) -> torch.Tensor:
        """The [B, exposed_width] values that the adversary reads."""
        raise NotImplementedError

    def classifier_turn(self, batch: Batch) -> Terms:
        """One update in an epoch in which the classifier trains."""
        raise NotImplementedError

    def adversary_loss(self, exposed: torch.Tensor, batch: Batch) -> torch.Tensor:
        """The cross-entropy of the adversary's guesses at the domain."""
        logits = self.adversary(exposed)
        if self.prior is not None:
            logits = logits + self.prior[batch.labels]
        return bias_loss(logits, batch)

    def adversary_turn(self, batch: Batch) -> Terms:
        """One update of the adversary alone."""
        # The network stays in training mode, so its BatchNorm statistics move here too, as in the reference.
        with torch.no_grad():
            exposed = self.exposed(batch).detach()
        loss = self.adversary_loss(exposed, batch)
        self.adversary_optimizer.descend(loss, batch.step)
        return {"adversary": loss}

    def update(self, batch: Batch) -> Terms:
        period = self.settings.period
        # In a run of few epochs a turn is shorter, or the classifier would never meet a trained adversary.
        turn = batch.step // max(1, min(self.context.steps_per_epoch, self.context.steps // (period + 1)))
        return self.adversary_turn(batch) if turn % period else self.classifier_turn(batch)
