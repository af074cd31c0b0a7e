"""Self-training (Yarowsky 1995; Xie et al. 2020) on the selected open images.

The teacher is the same trial without `selftrain`. It labels the images that `orbis.pool` names, and of those that it
gives to each class, the most confident share join the training set. The host then trains again from the start. A biased
teacher passes its bias on, so this suits a host that debiases.

Departures: one round, hard labels, and no noise beyond `train.augment`. The added images have no bias label.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from orbis_ray.data.manifest import UNKNOWN, Labels
from orbis_ray.methods.parts.pseudo_labels import PseudoLabelling
from orbis_ray.methods.parts.rounds import most_confident
from orbis_ray.settings import PositiveShare, Settings
from orbis_ray.training.context import Context, TrainingSet
from orbis_ray.training.method import Component
from orbis_ray.training.spec import TrialSpec

_TEACHER = "selftrain.teacher"


class SelfTrainSettings(Settings):
    """The `selftrain.*` settings."""

    share: PositiveShare = 0.7
    """The share of each class's open images that is kept."""


@dataclass(frozen=True)
class _Taught(TrainingSet):
    pool_labels: np.ndarray
    """The class of each open image, or −1 for one that is not kept."""


def confident_labels(probabilities: np.ndarray, share: float) -> np.ndarray:
    """[N] predicted classes, with −1 outside the most confident share of each."""
    predicted = probabilities.argmax(1)
    return np.where(most_confident(probabilities.max(1), predicted, share), predicted, -1)


class SelfTrain(PseudoLabelling):
    """An add-on that appends to the training set the open images that a teacher is surest of."""

    name = "selftrain"
    Settings = SelfTrainSettings
    order = 6
    cost = 0.0

    @classmethod
    def refusal(cls, settings: SelfTrainSettings, spec: TrialSpec) -> str | None:
        for kind in (part.kind for part in spec.parts):
            if "train" in kind.needs_bias_labels and not kind.handles_unknown_bias and kind.trains:
                return f"{kind.name} needs a bias label for each training image, and selftrain's images have none"
        return None

    @classmethod
    def earlier(cls, settings: SelfTrainSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        return {_TEACHER: replace(spec, addons=tuple(addon for addon in spec.addons if addon.kind is not cls))}

    @classmethod
    def training_set(cls, context: Context, settings: SelfTrainSettings) -> TrainingSet:
        from orbis_ray.data.packed.tensors import JoinedTensors, SomeTensors

        # Only the host's network is wanted. The rest of it is built later, on the training set that this returns.
        kind, own = context.spec.method.kind, context.data.labels
        Component.__init__(host := kind.__new__(kind), context, context.spec.method.settings)
        logits = context.predict(context.earlier_network(_TEACHER, host.build_network()), cls.pool(context))
        taught = confident_labels(host.class_logits(logits).softmax(1).cpu().numpy(), settings.share)
        kept = np.flatnonzero(taught >= 0)
        bias = None if own.bias is None else np.append(own.bias, np.full(len(kept), UNKNOWN))
        inputs = JoinedTensors([context.data.inputs, SomeTensors(cls.pool(context), kept)])
        return _Taught(inputs, Labels(np.append(own.label, taught[kept]), bias), taught)

    def pseudo_labels(self, rows: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        assert isinstance(self.context.data, _Taught)
        return self.context.data.pool_labels[rows]
