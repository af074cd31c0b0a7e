"""Learning from Failure (Nam et al. 2020), as in the authors' code (alinlab/LfF).

A biased network f_b trains on the generalised cross-entropy. The evaluated network f_d trains on mean(w·CE), where
w = Ê_b / (Ê_b + Ê_d), and Ê is an image's running cross-entropy over the largest in its class.

Departures: inputs are in [0, 1]; the authors' MLP divides them by 255 a second time. On a user's own data, w has the
floor of `parts/floor.py`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.difficulty import BiasAmplifying, DifficultySettings, LossTable, hardness
from orbis_ray.training.method import Batch, Terms
from orbis_ray.training.state.stateful import Stateful

if TYPE_CHECKING:
    from orbis_ray.training.context import Context


class _Biased(Stateful):
    def __init__(self, context: Context, table: LossTable) -> None:
        self.network = context.classifier("biased")
        self.optimizer = context.optimizer(self.network)
        self.table = table


class Lff(BiasAmplifying):
    """Training that weights each example by how much harder a biased network finds it."""

    name = "lff"
    Settings = DifficultySettings
    backbones = 2
    cost = 2.0

    def __init__(self, context: Context, settings: DifficultySettings) -> None:
        super().__init__(context, settings)
        self.table = self.loss_table()
        # f_b never sees f_d, so one serves a whole τ × λ grid.
        self.biased = context.share("biased", lambda: _Biased(context, self.loss_table()))

    def losses(self, batch: Batch) -> Terms:
        biased_difficulty, biased_loss = self.context.once_per_step("biased", lambda: self._update_biased(batch))
        logits = self.outputs(batch)[1]
        difficulty = self.table.update(batch.rows, hardness(logits, batch.labels))
        weights = self.difficulty_weights(biased_difficulty, difficulty)
        return {"classification": (weights * self.example_losses(logits, batch)).mean(), "biased": biased_loss}

    def _update_biased(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        with self.context.seeded("dropout/biased", batch.step):
            logits = self.biased.network(batch.inputs)
        loss = self.biased_loss(logits, batch.labels, batch.rows)
        self.biased.optimizer.descend(loss, batch.step)
        difficulty = self.biased.table.update(batch.rows, hardness(logits, batch.labels))
        return difficulty, loss.detach()
