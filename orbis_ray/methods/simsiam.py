"""SimSiam (Chen and He 2021) beside the host's loss, as in Fair Visual Recognition in Limited Data Regime.

The host trains on two views of each image. Their features also pass through a projector, giving z, and a predictor,
giving p, and L = L_host + γ·L_ss with L_ss = −½·[cos(p₁, sg z₂) + cos(p₂, sg z₁)].

The paper's supplement gives the heads but not γ, which is 1 here, and names no augmentation but the recipe's.
Departures: both views share one forward pass, and so their BatchNorm statistics; and the heads narrow with a backbone
of fewer than 512 features.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from orbis_ray.lazy import F, nn, torch
from orbis_ray.methods.parts.refusals import frozen_backbone
from orbis_ray.models.shape import InputShape
from orbis_ray.settings import Count, NonNegative, Settings
from orbis_ray.training.method import AddOn, Batch, Method, Terms

if TYPE_CHECKING:
    from orbis_ray.training.context import Context
    from orbis_ray.training.spec import TrialSpec

_PUBLISHED_WIDTH = 2048


class SimSiamSettings(Settings):
    """The `simsiam.*` settings."""

    weight: NonNegative = 1.0
    """γ. At 0 the host still trains on two views, which makes a control."""
    width: Count | None = None
    """The width of the projector's three layers; by default four times the features, up to 2048. The predictor's
    bottleneck is a quarter of it."""
    last_relu: bool = True
    """Whether the projector ends in a ReLU, as in the paper. SimSiam's own ends in BatchNorm without scale or shift."""
    augment: Literal["train", "views"] = "train"
    """The augmentation of the two views: `train.augment`, or `views.*`, which also serves if the former is `none`."""


def negative_cosine(predictions: torch.Tensor, projections: torch.Tensor) -> torch.Tensor:
    """L_ss from [2B, D] tensors: the first view of every image, then the second."""
    return -F.cosine_similarity(predictions, projections.detach().roll(len(projections) // 2, 0)).mean()


def _hidden(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)]


def projector(features: int, width: int, last_relu: bool) -> nn.Module:
    """The head that gives z."""
    plain = [nn.Linear(width, width, bias=False), nn.BatchNorm1d(width, affine=False)]
    return nn.Sequential(
        *_hidden(features, width), *_hidden(width, width), *(_hidden(width, width) if last_relu else plain)
    )


def predictor(width: int) -> nn.Module:
    """The head that gives p from z."""
    bottleneck = max(1, width // 4)
    return nn.Sequential(*_hidden(width, bottleneck), nn.Linear(bottleneck, width))


class SimSiam(AddOn):
    """An add-on that shows the host two views of each image, and has each predict the other."""

    name = "simsiam"
    Settings = SimSiamSettings
    order = 50
    handles_multi_label = True
    input_kinds = ("image",)
    input_reason = "compares two augmented views"
    uses_views = True
    cost = 1.5

    @classmethod
    def refusal(cls, settings: SimSiamSettings, spec: TrialSpec) -> str | None:
        return frozen_backbone(cls.name, spec)

    @classmethod
    def batches_held(cls, settings: SimSiamSettings, spec: TrialSpec, shape: InputShape) -> float:
        return spec.method.kind.batches_held(spec.method.settings, spec, shape)

    def __init__(self, context: Context, settings: SimSiamSettings, host: Method) -> None:
        super().__init__(context, settings, host)
        features = host.network.backbone.width
        width = settings.width or min(_PUBLISHED_WIDTH, 4 * features)
        self.projector = context.module("simsiam/projector", lambda: projector(features, width, settings.last_relu))
        self.predictor = context.module("simsiam/predictor", lambda: predictor(width))
        host.optimizer.add(self.projector, self.predictor)
        self.last_projections: torch.Tensor | None = None

    def prepare(self, batch: Batch) -> Batch:
        views = self.context.once_per_step("simsiam/views", lambda: self._two_views(batch))
        return replace(self.context.doubled(batch), inputs=views)

    def losses(self, batch: Batch) -> Terms:
        if not self.settings.weight:
            return {}
        projections = self.projector(self.host.outputs(batch)[0])
        self.last_projections = projections.detach()
        return {"simsiam": self.settings.weight * negative_cosine(self.predictor(projections), projections)}

    def notes(self) -> dict[str, Any]:
        """The spread is the deviation of z/‖z‖ over the last batch: at most 1, and 0 if z has collapsed to a point."""
        if self.last_projections is None:
            return {}
        return {"simsiam_spread": F.normalize(self.last_projections).std(0, correction=0).norm().item()}

    def _two_views(self, batch: Batch) -> torch.Tensor:
        spec = self.context.spec
        kind = spec.train.augment if self.settings.augment == "train" and spec.train.augment != "none" else "views"

        def view(number: int) -> torch.Tensor:
            return self.context.augmented(batch.raw, f"simsiam/view {number}", batch.step, kind)

        # Where it can, the first view stays the one that the host alone would see, so that the two trials are paired.
        first = batch.inputs if kind == spec.train.augment else view(1)
        return torch.cat([first, view(2)])
