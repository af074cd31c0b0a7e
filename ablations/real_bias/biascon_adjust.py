"""BiasCon as Hong and Yang (2021) run it on UTKFace: with `adjust`'s loss, and with colour jitter in its views."""

from dataclasses import replace

from orbis_ray.methods.adjust import log_priors
from orbis_ray.methods.biascon import BiasCon
from orbis_ray.plugin import Batch, torch


class BiasConAdjust(BiasCon):
    name = "biascon_adjust"
    uses_views = True
    not_state = (*BiasCon.not_state, "shifts")

    def __init__(self, context, settings):
        super().__init__(context, settings)
        self.shifts = context.tensor(log_priors(context.data.labels, context.task.classes, smoothing=0))

    def label_losses(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        return super().label_losses(logits + self.shifts[batch.bias], batch)

    def views(self, step: int) -> Batch:
        plain = super().views(step)
        return replace(plain, inputs=self.context.augmented(plain.raw, "biascon/augment", step, "views"))
