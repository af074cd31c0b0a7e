"""Adversarial training by loss reversal with gradient projection (Zhang et al. 2018), as Wang et al. 2020 use it.

A linear adversary predicts the domain from the class logits, and trains on every batch. In the first epoch of every
`period` the classifier trains too. With g_c and g_d the gradients of the class and domain losses, each of its parameter
tensors moves by g = g_c − (g_c·g_d / ‖g_d‖²)·g_d − α·g_d, which never helps the adversary. Add-ons' terms join g_c.

Departures: g_d is taken before the adversary's update; princetonvisualai/DomainBiasMitigation takes it after. Those of
`parts/adversarial.py` apply too.
"""

from __future__ import annotations

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.adversarial import Adversarial
from orbis_ray.training.method import Batch, Terms

_SHORTEST_PROJECTED = 1e-5


def projected_reversal(class_gradient: torch.Tensor, domain_gradient: torch.Tensor, alpha: float) -> torch.Tensor:
    """g from g_c and g_d, for one parameter tensor."""
    squared_length = domain_gradient.square().sum()
    overlap = (class_gradient * domain_gradient).sum() / squared_length
    return class_gradient - (overlap.where(squared_length > _SHORTEST_PROJECTED**2, 0) + alpha) * domain_gradient


class Reversal(Adversarial):
    """Training on a gradient from which all that helps the adversary is removed."""

    name = "reversal"
    cost = 0.8
    usual_alpha = 0.01  # the reversed loss has no lower bound, and at 0.1 some seeds diverge

    def exposed_width(self) -> int:
        return self.context.task.classes

    def exposed(self, batch: Batch) -> torch.Tensor:
        return self.outputs(batch)[1]

    def classifier_turn(self, batch: Batch) -> Terms:
        domain_loss = self.adversary_loss(self.exposed(batch), batch)
        for_domain = self.optimizer.gradients(domain_loss, retain_graph=True)
        terms, for_class = self.loss_gradients(batch)
        gradients = [
            own if own is None or opposed is None else projected_reversal(own, opposed, self.settings.alpha)
            for own, opposed in zip(for_class, for_domain, strict=True)
        ]
        self.optimizer.apply(gradients, batch.step)
        return terms | self.adversary_turn(batch)
