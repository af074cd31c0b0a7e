"""EnD (Tartaglione et al. 2021), after the authors' code (EIDOSLAB/entangling-disentangling-bias).

L = CE + α·R⊥ + β·R∥ on features z of unit length, which the head reads too. With G_ij = z_i·z_j:

    R⊥ = Σ_k |Σ G_ij over the pairs that share bias k| / (the number of pairs that share a bias)
    R∥ = 1 − the mean of (1 + G_ij)/2 over the pairs of one class whose biases differ

A term without pairs is 0. Departures: the code drops about half of R∥'s pairs, depending on the order of the batch,
and all count here. Its network ends in tanh; after a backbone's ReLU, G ≥ 0 and R⊥ is harder to bring to 0.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from orbis_ray.data.manifest import UNKNOWN
from orbis_ray.lazy import F, nn, torch
from orbis_ray.methods.parts.refusals import frozen_backbone
from orbis_ray.settings import NonNegative, Settings
from orbis_ray.training.method import Batch, Method, Terms

if TYPE_CHECKING:
    from orbis_ray.training.spec import TrialSpec


class EndSettings(Settings):
    """The `end.*` settings."""

    alpha: NonNegative = 0.1
    """α, the weight of R⊥, which pushes apart the images that share a bias."""
    beta: NonNegative = 0.1
    """β, the weight of R∥, which pulls together the images of one class whose biases differ."""


def regularisers(
    features: torch.Tensor, labels: torch.Tensor, bias: torch.Tensor, bias_values: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """R⊥ and R∥ of [B, D] features. A row of unknown bias is in no pair."""
    unit = F.normalize(features, dim=1)
    gram = (unit @ unit.T).clamp(-1, 1)
    same_bias, known = bias[:, None] == bias, (bias[:, None] != UNKNOWN) & (bias != UNKNOWN)
    shared, crossing = (same_bias & known).tril(-1), (labels[:, None] == labels) & ~same_bias & known
    by_bias = (gram * shared).sum(1) @ F.one_hot(bias.clamp(min=0), bias_values).float()
    orthogonal = by_bias.abs().sum() / shared.sum().clamp(min=1)
    parallel = ((1 - gram) / 2 * crossing).sum() / crossing.sum().clamp(min=1)
    return orthogonal, parallel


class End(Method):
    """Plain training with two regularisers on the angles between features."""

    name = "end"
    Settings = EndSettings
    needs_bias_labels = ("train",)
    handles_unknown_bias = True
    cost = 1.2

    @classmethod
    def refusal(cls, settings: EndSettings, spec: TrialSpec) -> str | None:
        return frozen_backbone(cls.name, spec)

    def build_network(self) -> nn.Module:
        from orbis_ray.methods.parts.unit_length import on_unit_features

        return on_unit_features(self.context.classifier())

    def losses(self, batch: Batch) -> Terms:
        assert batch.bias is not None
        features = self.outputs(batch)[0]
        orthogonal, parallel = regularisers(features, batch.labels, batch.bias, self.context.task.bias_values)
        return super().losses(batch) | {
            "disentangling": self.settings.alpha * orthogonal,
            "entangling": self.settings.beta * parallel,
        }
