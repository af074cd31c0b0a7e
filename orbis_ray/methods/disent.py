"""Disent (Lee et al. 2021), after the authors' code (kakaoenterprise/Learning-Debiased-Disentangled).

Two encoders give intrinsic features z_i and bias features z_b. The heads C_i and C_b both read [z_i; z_b], and each
trains only its own encoder. With w the relative difficulty of LfF, taken between the two heads:

    L_dis  = mean(w·CE(C_i[z_i; z_b], y))    + λ_dis·GCE(C_b[z_i; z_b], y)
    L_swap = mean(w·CE(C_i[z_i; z_b,π], y))  + λ_swap_b·GCE(C_b[z_i; z_b,π], y_π)

for a random permutation π of the batch. L = L_dis + λ_swap·L_swap, where the swap starts late. C_i predicts, so the
evaluated network holds both encoders; add-ons train the intrinsic one.

Departures: the swap's start and the learning rate's steps are shares of the run (10,000 of the published 50,000 steps).
On a user's own data, w has the floor of `parts/floor.py`.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

from orbis_ray.lazy import nn, torch
from orbis_ray.methods.parts.difficulty import BiasAmplifying, DifficultySettings, hardness
from orbis_ray.models.shape import InputShape
from orbis_ray.settings import NonNegative, Share, percentage_as_fraction
from orbis_ray.training.method import Batch, Terms

if TYPE_CHECKING:
    from orbis_ray.training.context import Context
    from orbis_ray.training.spec import TrialSpec

# λ_dis, λ_swap and the learning rate's decay, from the authors' scripts. `digits` borrows Colored MNIST's.
_PUBLISHED = {
    "cmnist": (10.0, 1.0, 0.5),
    "digits": (10.0, 1.0, 0.5),
    "cifar10c": (5.0, 1.0, 0.5),
    "bffhq": (2.0, 0.1, 0.1),
    "dogs_and_cats": (1.0, 1.0, 0.1),
    "bar": (1.0, 1.0, 0.1),
}
_CIFAR10C_BY_RHO = {0.005: {"disent.lambda_dis": 1.0, "train.lr": 5e-4}, 0.05: {"disent.lambda_dis": 1.0}}


class DisentSettings(DifficultySettings):
    """The `disent.*` settings."""

    lambda_dis: NonNegative = 1.0
    """λ_dis, the weight of the bias head's loss."""
    lambda_swap: NonNegative = 1.0
    """λ_swap, the weight of both losses on swapped features."""
    lambda_swap_b: NonNegative | None = None
    """λ_swap_b, the further weight of the bias head's loss on swapped features; by default `disent.lambda_dis`."""
    swap_after: Share = 0.2
    """The share of the run that passes before features are swapped."""


class Disent(BiasAmplifying):
    """LfF's reweighting on two encoders, whose bias features are swapped between examples."""

    name = "disent"
    Settings = DisentSettings
    backbones = 2
    cost = 2.2

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        if dataset not in _PUBLISHED:
            return super().defaults(dataset, given)
        published = dict(
            zip(("disent.lambda_dis", "disent.lambda_swap", "train.decay"), _PUBLISHED[dataset], strict=True)
        )
        if dataset == "cifar10c":
            with contextlib.suppress(ValueError, TypeError):  # a bad ρ is reported when the settings are checked
                published |= _CIFAR10C_BY_RHO.get(float(percentage_as_fraction(given.get("rho"))), {})
        return published | {"train.decay_every": 0.2, "train.decay_after": 0.2}

    @classmethod
    def batches_held(cls, settings: DisentSettings, spec: TrialSpec, shape: InputShape) -> float:
        return 2

    def __init__(self, context: Context, settings: DisentSettings) -> None:
        super().__init__(context, settings)
        self.biased_head = context.head("biased", 2 * self.network.backbone.width)
        self.optimizer.add(self.biased_head)
        self.table, self.biased_table = self.loss_table(), self.loss_table()

    def build_network(self) -> nn.Module:
        from orbis_ray.methods.parts.disent_network import TwoEncoders

        backbone = self.context.backbone()
        return TwoEncoders(backbone, self.context.backbone("biased"), self.context.head("main", 2 * backbone.width))

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        intrinsic = self.network.backbone(inputs)
        with torch.no_grad():
            bias = self.network.bias_backbone(inputs)
        return intrinsic, self.network.head(torch.cat([intrinsic, bias], 1))

    def losses(self, batch: Batch) -> Terms:
        settings = self.settings
        intrinsic, bias = self.network.backbone(batch.inputs), self.network.bias_backbone(batch.inputs)
        logits, biased_logits = self._heads(intrinsic, bias)
        self.keep_outputs(batch, intrinsic, logits)  # so that an add-on's `outputs` runs neither encoder again
        losses = self.example_losses(logits, batch)
        weights = self.difficulty_weights(
            self.biased_table.update(batch.rows, hardness(biased_logits, batch.labels)),
            self.table.update(batch.rows, hardness(logits, batch.labels)),
        )
        terms = {
            "classification": (weights * losses).mean(),
            "biased": settings.lambda_dis * self.biased_loss(biased_logits, batch.labels, batch.rows),
        }
        if batch.step <= round(settings.swap_after * self.context.steps):
            return terms
        order = self.context.tensor(self.context.rng("disent/swap", batch.step).permutation(len(bias)))
        logits, biased_logits = self._heads(intrinsic, bias[order])
        biased_loss = self.biased_loss(biased_logits, batch.labels[order], batch.rows[order])
        lambda_swap_b = settings.lambda_dis if settings.lambda_swap_b is None else settings.lambda_swap_b
        return terms | {
            "swapped": settings.lambda_swap * (weights * self.example_losses(logits, batch)).mean(),
            "swapped_biased": settings.lambda_swap * lambda_swap_b * biased_loss,
        }

    def _heads(self, intrinsic: torch.Tensor, bias: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return (
            self.network.head(torch.cat([intrinsic, bias.detach()], 1)),
            self.biased_head(torch.cat([intrinsic.detach(), bias], 1)),
        )
