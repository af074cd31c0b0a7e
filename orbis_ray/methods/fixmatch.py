"""FixMatch (Sohn et al. 2020) on the open images: the semi-supervised control of ORBIS (table 3, appendix F).

For μB open images u, q = sg softmax(f(weak(u))), and the added loss is λ·mean(1[max q ≥ threshold]·CE(f(strong(u)),
argmax q)), where the mean counts every image. The evaluated weights are a moving average.

Departures: the weak view is `train.augment`, and the strong one is the contrastive view with a cut-out square rather
than RandAugment, so that this control and ORBIS differ in their loss and hardly in their augmentation. Labelled, weak
and strong images pass through the network separately. The optimiser is the host's, and the average forgets faster at
first, so that it does not lag a short run.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from orbis_ray.data.images.augment import augment
from orbis_ray.lazy import F, torch
from orbis_ray.methods.parts.pseudo_labels import PseudoLabelling
from orbis_ray.models.shape import InputShape
from orbis_ray.settings import Count, NonNegative, Settings, Share
from orbis_ray.training.method import Batch, Method, Terms

if TYPE_CHECKING:
    from orbis_ray.training.context import Context
    from orbis_ray.training.spec import TrialSpec


class FixmatchSettings(Settings):
    """The `fixmatch.*` settings."""

    weight: NonNegative = Field(1.0, alias="lambda")
    """λ_u, the weight of the loss on open images."""
    threshold: Share = 0.95
    """The confidence that a pseudo-label needs. With two classes, 0.5 or less accepts every image."""
    mu: Count = 7
    """μ, the open images in a step for each labelled one."""
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.999
    """The share of the evaluated weights that a step keeps, at most (1 + step)/(10 + step). 0 turns averaging off."""
    cutout: Share = 0.5
    """The side of the grey square in a strong view, as a share of the image's."""


def consistency(weak_logits: torch.Tensor, strong_logits: torch.Tensor, threshold: float) -> torch.Tensor:
    """The loss on open images before λ, from the logits of their two views."""
    confidences, labels = weak_logits.detach().softmax(1).max(1)
    return (F.cross_entropy(strong_logits, labels, reduction="none") * (confidences >= threshold)).mean()


def cut_out(images: torch.Tensor, centres: torch.Tensor, share: float) -> torch.Tensor:
    """A grey square on each of [B, 3, S, S] images, about [2, B] centres given as shares of the side."""
    side = images.shape[-1]
    positions = (torch.arange(side, device=images.device) + 0.5) / side
    rows, columns = (positions - centres[..., None]).abs() < share / 2
    return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0.5)


class Fixmatch(PseudoLabelling):
    """An add-on that trains strong views of open images on the confident labels of weak views."""

    name = "fixmatch"
    Settings = FixmatchSettings
    order = 30
    input_kinds = ("image",)
    input_reason = "compares two augmented views"
    uses_views = True
    only_adds_loss = True
    runs_apart = True
    cost = 10.0

    @classmethod
    def batches_held(cls, settings: FixmatchSettings, spec: TrialSpec, shape: InputShape) -> float:
        return settings.mu

    def __init__(self, context: Context, settings: FixmatchSettings, host: Method) -> None:
        super().__init__(context, settings, host)
        rows, size = np.arange(len(self.pool(context))), settings.mu * context.spec.train.batch_size
        self.sampler = context.sampler("fixmatch/batches", rows, size)
        self.averages = [weight.clone() for weight in self._weights()]

    def losses(self, batch: Batch) -> Terms:
        context, host, spec = self.context, self.host, self.context.spec
        pixels, rng = self.pool(context).gather(self.sampler(batch.step)), context.rng("fixmatch/views", batch.step)
        kind = "none" if spec.train.augment == "views" else spec.train.augment
        augmented = partial(augment, views=spec.views, rng=rng, mirror=spec.train.mirror, min_area=spec.train.min_area)
        weak = augmented(pixels, kind)
        centres = context.tensor(rng.random((2, len(pixels)), np.float32))
        strong = cut_out(augmented(pixels, "views"), centres, self.settings.cutout)
        with torch.no_grad():
            weak_logits = host.class_logits(host.forward(weak)[1])
        strong_logits = host.class_logits(host.forward(strong)[1])
        return {"consistency": self.settings.weight * consistency(weak_logits, strong_logits, self.settings.threshold)}

    def after_update(self, batch: Batch) -> None:
        kept = min(self.settings.ema, (1 + batch.step) / (10 + batch.step))
        torch.optim.swa_utils.get_ema_multi_avg_fn(kept)(self.averages, self._weights(), None)

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        trained = [weight.clone() for weight in self._weights()]
        self._load(self.averages)
        try:
            yield
        finally:
            self._load(trained)

    def pseudo_labels(self, rows: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return np.where(probabilities.max(1) >= self.settings.threshold, probabilities.argmax(1), -1)

    def _weights(self) -> list[torch.Tensor]:
        return [weight.detach() for weight in self.host.network.parameters() if weight.requires_grad]

    def _load(self, values: list[torch.Tensor]) -> None:
        for weight, value in zip(self._weights(), values, strict=True):
            weight.copy_(value)
