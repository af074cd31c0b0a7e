"""The errors of an early model, as the first stage of Just Train Twice (Liu et al. 2021) finds them.

A plain model learns the shortcut first, so the inputs that it gets wrong after a short run mostly conflict with it. Its
prediction is the inferred bias label, and 1 − p_y the score. A small training set is memorised within the default
number of steps, and few errors are then left.
"""

from __future__ import annotations

from orbis_ray.methods.parts.finding import LabelSettings, briefly, findings, probabilities_of
from orbis_ray.settings import Count
from orbis_ray.training.finder import Finder
from orbis_ray.training.findings import Findings
from orbis_ray.training.spec import TrialSpec


class ErrorsSettings(LabelSettings):
    """The `errors.*` settings."""

    steps: Count | None = None
    """The model's updates: by default 200, or the recipe's if those are fewer. Too many leave no errors."""


class Errors(Finder):
    """A finder that flags what a briefly trained model gets wrong."""

    name = "errors"
    Settings = ErrorsSettings

    @classmethod
    def trial(cls, settings: ErrorsSettings, spec: TrialSpec) -> TrialSpec:
        return briefly(spec, settings.steps, 200)

    def find(self, split: str) -> Findings:
        probabilities = probabilities_of(self.context, self.network, split)
        return findings(probabilities, self.context.task.labels[split].label, self.settings.label)
