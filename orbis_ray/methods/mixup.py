"""Mixup (Zhang et al. 2018).

Each batch is blended with a shuffle of itself at one share λ ~ Beta(α, α), and the host's loss against the two labels
is blended alike. It is a general regulariser and knows nothing of a bias; `lisa` and `selecmix` choose their pairs.
"""

from __future__ import annotations

import numpy as np

from orbis_ray.settings import NonNegative, Settings
from orbis_ray.training.batch import Batch
from orbis_ray.training.method import AddOn
from orbis_ray.training.spec import TrialSpec


class MixupSettings(Settings):
    """The `mixup.*` settings."""

    alpha: NonNegative = 0.2
    """α. The larger, the more even the blends; 0 switches it off."""


class Mixup(AddOn):
    """An add-on that blends each of the host's batches with a shuffle of itself."""

    name = "mixup"
    Settings = MixupSettings
    order = 20
    input_kinds = ("image", "vector")
    input_reason = "blends inputs"
    handles_multi_label = True
    cost = 0.0

    @classmethod
    def is_inert(cls, settings: MixupSettings) -> bool:
        return settings.alpha == 0

    @classmethod
    def refusal(cls, settings: MixupSettings, spec: TrialSpec) -> str | None:
        host = spec.method.kind
        if host.allows_mixing or not host.trains:
            return None
        return f"mixup blends examples, and {host.name} needs each one's own label"

    def prepare(self, batch: Batch) -> Batch:
        rng, count = self.context.rng("mixup", batch.step), len(batch.rows)
        share = np.full(count, rng.beta(self.settings.alpha, self.settings.alpha), np.float32)
        return batch.mixed_with(batch.take(self.context.tensor(rng.permutation(count))), self.context.tensor(share))
