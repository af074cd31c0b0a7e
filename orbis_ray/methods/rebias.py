"""ReBias (Bahng et al. 2020), after the authors' code (clovaai/rebias): be independent of a network that sees little.

g has a tiny receptive field, so it can learn colour and texture but no shape. Each batch makes two updates, with the
unbiased HSIC estimate between the two networks' pooled features under RBF kernels:

1. g, on CE − λ_g·HSIC;
2. the evaluated network f, on CE + λ·HSIC against the updated g.

Departures: a `median` bandwidth is measured on the batch at hand, not on a quarter of the batches once an epoch; each
network keeps its own bandwidth in both updates, where the code swaps them in g's; and f runs once for both.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from orbis_ray.errors import StageError
from orbis_ray.lazy import nn, torch
from orbis_ray.methods.parts.refusals import frozen_backbone
from orbis_ray.models.shape import InputShape
from orbis_ray.settings import Count, NonNegative, Positive, Settings
from orbis_ray.training.method import Batch, Method, Terms

if TYPE_CHECKING:
    from orbis_ray.training.context import Context
    from orbis_ray.training.spec import TrialSpec

_SMALLEST_BATCH = 4
_BAGNET_BYTES_PER_PIXEL = 1950


class RebiasSettings(Settings):
    """The `rebias.*` settings."""

    weight: NonNegative = Field(1.0, alias="lambda")
    """λ, the weight of HSIC in the evaluated network's loss."""
    lambda_g: NonNegative = 1.0
    """λ_g, the weight of HSIC in the biased network's loss."""
    sigma: Positive | Literal["median"] = "median"
    """The kernels' bandwidth; `median` is the median distance between the features of a batch."""
    network: Literal["bagnet18", "pointwise"] = "bagnet18"
    """The biased network: it sees patches of 5 × 5 pixels, or single pixels."""
    widths: Annotated[tuple[Count, ...], Field(min_length=1)] = (16, 32, 64, 128)
    """The channels of the `pointwise` network."""


def rbf_kernel(features: torch.Tensor, sigma: float | Literal["median"]) -> torch.Tensor:
    """[B, B] of exp(−‖u_i − u_j‖² / 2σ²), with the diagonal set to 0."""
    products = features @ features.T
    lengths = products.diagonal()
    squared = (lengths[:, None] + lengths - 2 * products).clamp(min=0)
    variance = squared.detach().median().clamp(min=1e-8) if sigma == "median" else sigma**2
    return torch.exp(squared / (-2 * variance)) * (1 - torch.eye(len(features), device=features.device))


def hsic(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """The unbiased estimate (Song et al. 2012) from two symmetric [m, m] kernels with zero diagonals. It may be < 0."""
    m, rows, other_rows = len(first), first.sum(1), second.sum(1)
    centring = rows.sum() * other_rows.sum() / ((m - 1) * (m - 2)) - 2 * (rows @ other_rows) / (m - 2)
    return ((first * second).sum() + centring) / (m * (m - 3))


class Rebias(Method):
    """Training for features that are independent of those of a network that sees only small patches."""

    name = "rebias"
    Settings = RebiasSettings
    input_kinds = ("image",)
    input_reason = "relies on a network that sees small patches"
    cost = 4.0

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        colour_bias = {"rebias.network": "pointwise", "rebias.sigma": 1.0}
        return {"cmnist": colour_bias, "digits": colour_bias | {"rebias.widths": (16, 32)}}.get(dataset, {})

    @classmethod
    def refusal(cls, settings: RebiasSettings, spec: TrialSpec) -> str | None:
        if spec.train.batch_size < _SMALLEST_BATCH:
            return f"rebias cannot estimate HSIC on so few images. Set train.batch_size to {_SMALLEST_BATCH} or more"
        return frozen_backbone(cls.name, spec)

    @classmethod
    def batches_held(cls, settings: RebiasSettings, spec: TrialSpec, shape: InputShape) -> float:
        per_pixel = _BAGNET_BYTES_PER_PIXEL if settings.network == "bagnet18" else 8 * sum(settings.widths)
        return 1 + per_pixel * shape.size**2 / max(1, spec.backbone.cost(shape).activation_bytes)

    def __init__(self, context: Context, settings: RebiasSettings) -> None:
        super().__init__(context, settings)
        if len(context.data) < _SMALLEST_BATCH:
            raise StageError(f"rebias needs {_SMALLEST_BATCH} training images or more, and has {len(context.data)}")
        self.biased = context.module("biased/backbone", lambda: context.extractor(self._biased_body()))
        self.biased_head = context.head("biased", self.biased.width)
        self.biased_optimizer = context.optimizer(self.biased, self.biased_head)

    def losses(self, batch: Batch) -> Terms:
        kernel = rbf_kernel(self.outputs(batch)[0], self.settings.sigma)
        biased_loss = self._update_biased(batch, kernel.detach())
        with torch.no_grad():
            biased_kernel = rbf_kernel(self.biased(batch.inputs), self.settings.sigma)
        dependence = self.settings.weight * hsic(kernel, biased_kernel)
        return super().losses(batch) | {"hsic": dependence, "biased": biased_loss}

    def _update_biased(self, batch: Batch, kernel: torch.Tensor) -> torch.Tensor:
        features = self.biased(batch.inputs)
        loss = self.context.task.loss(self.biased_head(features), batch.labels).mean()
        loss = loss - self.settings.lambda_g * hsic(kernel, rbf_kernel(features, self.settings.sigma))
        self.biased_optimizer.descend(loss, batch.step)
        return loss.detach()

    def _biased_body(self) -> nn.Module:
        from orbis_ray.methods.parts.rebias_networks import bagnet18, pointwise_network

        return bagnet18() if self.settings.network == "bagnet18" else pointwise_network(self.settings.widths)
