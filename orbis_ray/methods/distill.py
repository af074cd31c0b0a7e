"""Self-distillation, as in Fair Visual Recognition in Limited Data Regime.

The teacher is the same trial without this add-on, so a sweep that has that row trains it once. The student starts
afresh, and L = L_host + ω·κ²·KL(softmax(teacher/κ) ‖ softmax(student/κ)), with the teacher fixed, in evaluation mode,
on the student's own views. The divergence is averaged over a method's heads, and over a multi-label task's sigmoids.

The paper's supplement gives κ = 4 and no more. ω = 1, the factor κ² and the two stages are our reading of it.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING

from orbis_ray.lazy import F, torch
from orbis_ray.settings import NonNegative, Positive, Settings
from orbis_ray.training.method import AddOn, Batch, Method, Terms

if TYPE_CHECKING:
    from orbis_ray.training.context import Context
    from orbis_ray.training.spec import TrialSpec


class DistillSettings(Settings):
    """The `distill.*` settings."""

    weight: NonNegative = 1.0
    """ω. At 0 the trial is the teacher."""
    kappa: Positive = 4.0
    """κ, the temperature."""


def softened_divergence(teacher: torch.Tensor, student: torch.Tensor, kappa: float, sigmoids: bool) -> torch.Tensor:
    """κ²·KL from [..., outputs] logits: of one softmax over the outputs, or of a sigmoid for each."""
    if sigmoids:  # a sigmoid is the softmax of (logit, 0)
        teacher, student = F.pad(teacher[..., None], (0, 1)), F.pad(student[..., None], (0, 1))
    wanted, given = (teacher / kappa).log_softmax(-1), (student / kappa).log_softmax(-1)
    return kappa**2 * F.kl_div(given, wanted, reduction="none", log_target=True).sum(-1).mean()


class Distill(AddOn):
    """An add-on that draws the host towards the softened predictions of a fixed teacher."""

    name = "distill"
    Settings = DistillSettings
    order = 60
    handles_multi_label = True
    only_adds_loss = True
    backbones = 0.25  # the teacher has no gradients or moments
    cost = 0.35
    not_state = ("teacher",)

    @classmethod
    def is_inert(cls, settings: DistillSettings) -> bool:
        return settings.weight == 0

    @classmethod
    def earlier(cls, settings: DistillSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        return {"teacher": replace(spec, addons=tuple(addon for addon in spec.addons if addon.kind is not cls))}

    def __init__(self, context: Context, settings: DistillSettings, host: Method) -> None:
        super().__init__(context, settings, host)
        self.teacher = context.earlier_network("teacher", copy.deepcopy(host.network).requires_grad_(False))

    def losses(self, batch: Batch) -> Terms:
        context, heads = self.context, self.host.heads
        teacher = context.once_per_step(str(context.earlier["teacher"].ref), lambda: self.teacher(batch.inputs))
        student = self.host.outputs(batch)[1]
        divergence = softened_divergence(heads(teacher), heads(student), self.settings.kappa, context.task.multi_label)
        return {"distillation": self.settings.weight * divergence}
