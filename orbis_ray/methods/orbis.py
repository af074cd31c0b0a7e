"""ORBIS: a contrastive loss on the training images together with the open images that lie near their classes.

L = L_host + λ·L_con (eq. 6). L_con (eq. 5) is NT-Xent on h(f(·)) for two views of a second batch, drawn from
D_rel ∪ D_train; f is the backbone of the host's evaluated network. `openset/selection.py` chooses D_rel (eqs. 1 to 4).

The paper gives no κ, head, batch size or augmentation: ours are 0.1, a two-layer MLP to 128, the host's batch size,
and SimCLR's views. Its eq. 5 sums over 2B pairs where only B exist; we take the mean over the 2B anchors.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from orbis_ray.methods.parts.refusals import frozen_backbone
from orbis_ray.models.shape import InputShape
from orbis_ray.settings import NonNegative, Positive, Settings
from orbis_ray.training.contrastive import nt_xent
from orbis_ray.training.method import AddOn, Batch, Method, Terms

if TYPE_CHECKING:
    from orbis_ray.training.context import Context
    from orbis_ray.training.spec import TrialSpec


class OrbisSettings(Settings):
    """The `orbis.*` settings."""

    weight: NonNegative = Field(0.01, alias="lambda")
    """λ, the weight of the contrastive loss. At 0 the trial is the host's own."""
    kappa: Positive = 0.1
    """κ, the contrastive temperature."""
    batch_size: Annotated[int, Field(ge=2)] | None = None
    """Images in the contrastive batch, each seen in two views; by default `train.batch_size`."""


class Orbis(AddOn):
    """An add-on that puts a contrastive loss on the host's backbone."""

    name = "orbis"
    Settings = OrbisSettings
    order = 20
    handles_multi_label = True
    input_kinds = ("image",)
    input_reason = "contrasts two augmented views"
    uses_pool = True
    uses_views = True
    only_adds_loss = True
    runs_apart = True
    cost = 2.5

    @classmethod
    def is_inert(cls, settings: OrbisSettings) -> bool:
        return settings.weight == 0

    @classmethod
    def refusal(cls, settings: OrbisSettings, spec: TrialSpec) -> str | None:
        if (settings.batch_size or spec.train.batch_size) < 2:
            return "a contrastive batch of one image has no negatives. Set orbis.batch_size to 2 or more"
        return frozen_backbone(cls.name, spec)

    @classmethod
    def batches_held(cls, settings: OrbisSettings, spec: TrialSpec, shape: InputShape) -> float:
        return 2 * (settings.batch_size or spec.train.batch_size) / spec.train.batch_size

    def __init__(self, context: Context, settings: OrbisSettings, host: Method) -> None:
        from orbis_ray.data.packed.tensors import JoinedTensors
        from orbis_ray.models.networks import projection_head

        super().__init__(context, settings, host)
        self.head = context.module("orbis", lambda: projection_head(host.network.backbone.width))
        host.optimizer.add(self.head)
        train = context.inputs["train"]
        self.images = train if context.pool is None else JoinedTensors([train, context.pool])
        size = settings.batch_size or context.spec.train.batch_size
        self.sampler = context.sampler("orbis/batches", np.arange(len(self.images)), size)

    def losses(self, batch: Batch) -> Terms:
        views = self.context.view_pairs(self.images, self.sampler, batch.step, "orbis/views")
        projections = self.head(self.host.network.backbone(views))
        return {"contrastive": self.settings.weight * nt_xent(projections, self.settings.kappa)}
