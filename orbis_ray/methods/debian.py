"""Debiasing Alternate Networks, or DebiAN (Li et al. 2022), after VB-Mitigator's port.

A discoverer splits each class softly, by a_i, the sigmoid of its output for y_i. P⁺ and P⁻ are the classifier's mean
p_y on the two sides. The discoverer minimises −ln|P⁺ − P⁻| − ln(1 − |2·mean a − 1|), averaged over classes, and so
looks for an even split that the classifier treats unequally. The classifier minimises (1 + r_i)·CE, where r_i is the
membership of the worse side.

No weight exceeds 2, which cannot offset a shortcut that 99 inputs in 100 follow. Departure: both networks take their
step on one batch, not on two.
"""

from __future__ import annotations

from orbis_ray.lazy import F, torch
from orbis_ray.settings import Settings
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method

_TINY = 1e-6


def discover(
    sides: torch.Tensor, confidences: torch.Tensor, labels: torch.Tensor, classes: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The discoverer's loss and the [B] r, from the [B] a and p_y."""
    members = F.one_hot(labels, classes).T.float()
    plus, minus = (members @ (side * confidences) / (members @ side + _TINY) for side in (sides, 1 - sides))
    sizes = members.sum(1)
    evenness = 1 - (2 * (members @ sides) / sizes.clamp(min=1) - 1).abs()
    losses = -((plus - minus).abs() + _TINY).log() - (evenness + _TINY).log()
    is_present = sizes > 0
    return (losses * is_present).sum() / is_present.sum(), torch.where(
        (plus < minus)[labels], sides, 1 - sides
    ).detach()


class Debian(Method):
    """Training that upweights the side of each class that a second network finds neglected."""

    name = "debian"
    backbones = 2
    cost = 2.0

    def __init__(self, context: Context, settings: Settings) -> None:
        super().__init__(context, settings)
        self.discoverer = context.classifier("discoverer")
        self.discoverer_optimizer = context.optimizer(self.discoverer)

    def losses(self, batch: Batch) -> Terms:
        logits, own = self.outputs(batch)[1], batch.labels[:, None]
        sides = self.discoverer(batch.inputs).gather(1, own)[:, 0].sigmoid()
        confidences = logits.detach().softmax(1).gather(1, own)[:, 0]
        loss, worse = discover(sides, confidences, batch.labels, self.context.task.classes)
        self.discoverer_optimizer.descend(loss, batch.step)
        return {
            "classification": ((1 + worse) * self.example_losses(logits, batch)).mean(),
            "discoverer": loss.detach(),
        }
