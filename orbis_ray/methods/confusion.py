"""Adversarial training with uniform confusion (Wang et al. 2020), as in princetonvisualai/DomainBiasMitigation.

A linear adversary predicts the domain from the features, with probabilities q. In the first epoch of every `period`
the classifier trains on CE + α·L_conf, where L_conf = −(1/D)·Σ_d ln q_d is least when q is uniform. In the others only
the adversary trains, on CE(q, d). Where the adversary knows the class, L_conf is taken on what the features add to
that. `parts/adversarial.py` lists the departures.
"""

from __future__ import annotations

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.adversarial import Adversarial, AdversarialSettings
from orbis_ray.methods.parts.refusals import frozen_backbone
from orbis_ray.training.method import Batch, Method, Terms
from orbis_ray.training.spec import TrialSpec


def uniform_confusion(domain_logits: torch.Tensor) -> torch.Tensor:
    """The confusion loss L_conf of the adversary's [B, D] logits."""
    return -domain_logits.log_softmax(1).mean()


class Confusion(Adversarial):
    """Training for features on which the adversary can only guess the domain."""

    name = "confusion"
    cost = 0.6

    @classmethod
    def refusal(cls, settings: AdversarialSettings, spec: TrialSpec) -> str | None:
        return frozen_backbone(cls.name, spec)

    def exposed_width(self) -> int:
        return self.network.backbone.width

    def exposed(self, batch: Batch) -> torch.Tensor:
        return self.outputs(batch)[0]

    def losses(self, batch: Batch) -> Terms:
        confusion = uniform_confusion(self.adversary(self.exposed(batch)))
        return super().losses(batch) | {"confusion": self.settings.alpha * confusion}

    def classifier_turn(self, batch: Batch) -> Terms:
        terms = Method.update(self, batch)
        # With no epochs of its own, the adversary would stay as it was initialised.
        return terms | self.adversary_turn(batch) if self.settings.period == 1 else terms
