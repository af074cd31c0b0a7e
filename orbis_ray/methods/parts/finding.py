"""What the built-in finders share: a short recipe, and the step from a biased model's answers to findings."""

from typing import Any, Literal

import numpy as np

from orbis_ray.settings import Settings
from orbis_ray.training.context import Context
from orbis_ray.training.findings import Findings
from orbis_ray.training.spec import TrialSpec


class LabelSettings(Settings):
    """The setting of a finder whose flags can become bias labels in two ways."""

    label: Literal["class", "flag"] = "class"
    """The inferred bias label: the class that the shortcut points to, or only whether the input is flagged."""


def at_constant_rate(spec: TrialSpec, steps: int) -> TrialSpec:
    """The trial for `steps` updates, without a schedule or label smoothing, and evaluated only at its end."""
    constant = {"decay": 1.0, "schedule": "step", "warmup": 0.0, "label_smoothing": 0.0}
    return spec.with_train(steps=steps, epochs=None, eval_every=steps, **constant)


def briefly(spec: TrialSpec, steps: int | None, usual: int, rounds: int = 1) -> TrialSpec:
    """`rounds` runs at a constant rate, each of `steps` updates: by default `usual`, or the recipe's if fewer."""
    return at_constant_rate(spec, rounds * (steps or min(usual, spec.train.steps or usual)))


def probabilities_of(context: Context, network: Any, split: str) -> np.ndarray:
    """The [N, classes] probabilities that `network` gives the inputs of a split."""
    return context.predict(network, context.inputs[split]).softmax(1).cpu().numpy()


def findings(
    probabilities: np.ndarray, labels: np.ndarray, label: str = "class", flagged: np.ndarray | None = None
) -> Findings:
    """The findings that a biased model's [N, classes] probabilities give. By default its errors are flagged.

    The shortcut of a flagged input points to the likeliest class other than its own, and that of any other to its own.
    """
    is_own = labels[:, None] == np.arange(probabilities.shape[1])
    flagged = probabilities.argmax(1) != labels if flagged is None else flagged
    pointed_to = np.where(flagged, np.where(is_own, -1, probabilities).argmax(1), labels)
    return Findings(pointed_to if label == "class" else flagged.astype(int), flagged, 1 - probabilities[is_own])
