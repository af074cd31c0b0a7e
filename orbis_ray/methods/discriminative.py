"""Domain discriminative training (Wang et al. 2020), as in princetonvisualai/DomainBiasMitigation.

One softmax P(y, d | x) over classes × domains trains on the joint label. With π(y, d) the groups' shares of the
training set, one trained network gives four predictions:

main rule  argmax_y Σ_d P/π     the prior shift, summed
sum        argmax_y Σ_d P
prior_max  argmax_y max_d P/π
rba        the main rule, then RBA (`_rba.py`) over the whole split

A group without training images takes no part in the prior shift. In a multi-label task each attribute has a sigmoid per
domain, whose target is 1 only in the image's own; its score is their sum, and there is no other rule.

Rows of unknown bias are not trained on, and RBA leaves their predictions as they are.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from orbis_ray.data.manifest import UNKNOWN
from orbis_ray.lazy import torch
from orbis_ray.methods.parts.groups import OutputsPerDomain, domains_of
from orbis_ray.methods.parts.rba import reduce_bias_amplification
from orbis_ray.methods.parts.refusals import smoothed_labels
from orbis_ray.settings import Settings, Share
from orbis_ray.training.method import Batch
from orbis_ray.training.spec import TrialSpec
from orbis_ray.training.task import Task


class DiscriminativeSettings(Settings):
    """The `discriminative.*` settings."""

    margin: Share = 0.05
    """How far RBA lets a domain's share of a class's predictions stray from its share of the images."""


def prior_shifted(logits: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    """ln(P/π), up to a constant per image, from [N, D, C] logits and [D, C] training counts."""
    return (logits - counts.log()).where(counts > 0, -torch.inf)


class Discriminative(OutputsPerDomain):
    """A method with one softmax over all pairs of class and domain."""

    name = "discriminative"
    Settings = DiscriminativeSettings
    rules: ClassVar[dict[str, str]] = {"sum": "", "prior_max": "", "rba": "the whole test set and its bias labels"}

    @classmethod
    def refusal(cls, settings: DiscriminativeSettings, spec: TrialSpec) -> str | None:
        return smoothed_labels(cls.name, spec)

    @classmethod
    def rules_on(cls, task: Task) -> dict[str, str]:
        return {} if task.multi_label else cls.rules

    def label_losses(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        task, domains = self.context.task, domains_of(batch)
        if task.multi_label:
            own = domains[:, None] == torch.arange(task.bias_values, device=domains.device)
            joint = (own[:, :, None] * batch.labels[:, None, :]).flatten(1)
        else:
            joint = domains * task.classes + batch.labels
        return task.loss(logits, joint)

    def class_logits(self, logits: torch.Tensor) -> torch.Tensor:
        return self.by_domain(logits).logsumexp(1)

    def infer(self, logits: torch.Tensor, bias: np.ndarray | None) -> dict[str, np.ndarray]:
        logits = logits.cpu()
        if self.context.task.multi_label:
            return {"": self.by_domain(logits).double().sigmoid().sum(1).numpy()}
        shifted = prior_shifted(self.by_domain(logits), self._training_counts())
        scores = {
            "": shifted.logsumexp(1).log_softmax(1).numpy(),
            "sum": self.class_logits(logits).numpy(),
            "prior_max": shifted.amax(1).numpy(),
        }
        if bias is not None:
            scores["rba"], known = scores[""].copy(), bias != UNKNOWN
            if known.any():
                scores["rba"][known] = reduce_bias_amplification(scores[""][known], bias[known], self.settings.margin)
        return scores

    def _training_counts(self) -> torch.Tensor:
        task, labels = self.context.task, self.context.data.labels
        assert labels.bias is not None
        counts = np.zeros((task.bias_values, task.classes), np.float32)
        np.add.at(counts, (labels.bias, labels.label), 1)
        return torch.from_numpy(counts)
