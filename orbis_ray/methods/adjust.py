"""Logit adjustment by the bias, or BiasBal (Hong and Yang 2021).

Train on CE(z + η·ln P(· | b), y), where P(y | b) is counted on the training set, and predict from z alone. What the
bias says of the class is then explained already, and the network gains nothing by learning it.

Departures: the counts are smoothed. A class that never occurs with a bias value would otherwise be ruled out there,
and nothing would train the network to tell it from the others; with no conflicting input, it would learn nothing at
all. An input whose bias is not known is adjusted by the class frequencies among such inputs.
"""

from __future__ import annotations

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.lazy import torch
from orbis_ray.methods.parts.groups import domains_of
from orbis_ray.methods.parts.refusals import smoothed_labels
from orbis_ray.settings import NonNegative, Settings
from orbis_ray.training.batch import Batch
from orbis_ray.training.context import Context
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec

_TINY = 1e-9


class AdjustSettings(Settings):
    """The `adjust.*` settings."""

    eta: NonNegative = 1.0
    """η, the strength of the adjustment. Above 1 it overcorrects, which offsets a finder's missed conflicts."""
    smoothing: NonNegative = 1.0
    """Imaginary inputs of each bias value, which are spread evenly over the classes."""


def log_priors(labels: Labels, classes: int, smoothing: float) -> np.ndarray:
    """float32 [bias values + 1, classes] of ln P(y | b). The last row, which −1 picks, is for an unknown bias."""
    assert labels.bias is not None
    counts = np.full((int(labels.bias.max()) + 2, classes), smoothing / classes, np.float64)
    np.add.at(counts, (labels.bias, labels.label), 1)
    return np.log(counts / counts.sum(1, keepdims=True).clip(_TINY) + _TINY).astype(np.float32)


class Adjust(Method):
    """Plain training on logits that are shifted by what the bias label says of the class."""

    name = "adjust"
    Settings = AdjustSettings
    needs_bias_labels = ("train",)
    handles_unknown_bias = True
    allows_mixing = True
    not_state = ("shifts",)

    @classmethod
    def refusal(cls, settings: AdjustSettings, spec: TrialSpec) -> str | None:
        return smoothed_labels(cls.name, spec)

    def __init__(self, context: Context, settings: AdjustSettings) -> None:
        super().__init__(context, settings)
        priors = log_priors(context.data.labels, context.task.classes, settings.smoothing)
        self.shifts = settings.eta * context.tensor(priors)

    def label_losses(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        return super().label_losses(logits + self.shifts[domains_of(batch)], batch)
