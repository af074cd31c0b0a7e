"""Environment Inference for Invariant Learning (Creager et al. 2021).

Split the inputs in two so that IRM's penalty for a fixed plain model is largest. With g_i = Σ_c p_c·z_c − z_y, the
slope of an input's cross-entropy in a scale on its logits z, that penalty is the sum over both parts of (Σ g_i)². The
part with g_i > 0 is flagged: a more confident model would do worse on it. As with `errors`, few inputs of a small
training set are left to flag.

Departure: the authors' code climbs the penalty over a soft split with Adam. It is convex in the split, and largest
where the parts are the two signs of g, which is taken directly. Their two environments are `eiil.label: flag`.
"""

from __future__ import annotations

from dataclasses import replace

from orbis_ray.methods.irm import scale_slopes
from orbis_ray.methods.parts.finding import LabelSettings, briefly, findings
from orbis_ray.settings import Count
from orbis_ray.training.finder import Finder
from orbis_ray.training.findings import Findings
from orbis_ray.training.spec import TrialSpec


class EiilSettings(LabelSettings):
    """The `eiil.*` settings."""

    steps: Count | None = None
    """The plain model's updates: by default 200, or the recipe's if those are fewer."""


class Eiil(Finder):
    """A finder that flags the inputs on which a more confident model would do worse."""

    name = "eiil"
    Settings = EiilSettings

    @classmethod
    def trial(cls, settings: EiilSettings, spec: TrialSpec) -> TrialSpec:
        return briefly(spec, settings.steps, 200)

    def find(self, split: str) -> Findings:
        context, labels = self.context, self.context.task.labels[split].label
        logits = context.predict(self.network, context.inputs[split])
        slopes = scale_slopes(logits.double(), context.tensor(labels)).cpu().numpy()
        found = findings(logits.softmax(1).cpu().numpy(), labels, self.settings.label, slopes > 0)
        return replace(found, score=slopes)
