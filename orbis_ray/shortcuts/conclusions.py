"""From a cue's strength, a model's reliance on it and a model without it to a conclusion. Only validation has a say."""

from collections.abc import Sequence

import numpy as np

from orbis_ray.data.manifest import Manifest
from orbis_ray.evaluation.metric import Answers
from orbis_ray.shortcuts.linear_rule import FEWEST_OF_A_CLASS
from orbis_ray.shortcuts.means import balanced_mean, skill
from orbis_ray.shortcuts.swaps import swapped_name
from orbis_ray.store.cues import CueFinding, Measured, Obstacle

PROBED = 3
"""The number of cues that are tried on models."""
_LEAST_RELIANCE = 0.05
"""As a share of the cue's strength, which is about what a model would lose if it used nothing else."""
_LEAST_SKILL = 0.2
"""How far from chance towards perfect a model must get without the cue, for the task to count as learned."""
_SURE = 2.33
"""The standard errors of a one-sided test at 1%."""


def probed(findings: Sequence[CueFinding]) -> list[int]:
    """The places of the findings whose cues are tried on models."""
    return [place for place, finding in enumerate(findings) if finding.can_swap][:PROBED]


def judged_classes(manifest: Manifest) -> np.ndarray:
    """The classes that conclusions rest on: those in validation with enough training inputs for a strength.

    Classes count alike, so a stray one with a single validation input would drown the evidence of all the others.
    """
    if "val" not in manifest.splits:
        return np.empty(0, np.int64)
    classes, sizes = np.unique(manifest.splits["train"].labels.label, return_counts=True)
    return np.intersect1d(classes[sizes >= FEWEST_OF_A_CLASS], manifest.splits["val"].labels.label)


def accuracy(answers: Sequence[Answers], classes: np.ndarray) -> Measured:
    """The class-balanced accuracy of some models on these classes of one split, averaged over the models."""
    labels = answers[0].labels
    rows = np.flatnonzero(np.isin(labels.label, classes))
    return balanced_mean(np.mean([each.correct[rows] for each in answers], 0), labels.take(rows))


def reliance(models: Sequence[dict[str, Answers]], place: int) -> Measured | None:
    """The accuracy that some models lose when a cue comes from another class, and not from the input's own.

    Each model has its answers by split. None if they were not scored with the cue at this place swapped.
    """
    same, other = swapped_name(place, "same"), swapped_name(place, "other")
    if not (models := [each for each in models if same in each and other in each]):
        return None
    losses = [each[same].correct.astype(float) - each[other].correct for each in models]
    return balanced_mean(np.mean(losses, 0), models[0][same].labels)


def obstacle_before_training(finding: CueFinding) -> Obstacle:
    """What keeps a cue from being a shortcut, whatever a model without it would do."""
    if not finding.can_swap:
        return "no swap"
    if finding.echo_of:
        return "echo"
    if finding.may_be_subject:
        return "subject"
    if finding.level != "strong":
        return "moderate"
    if finding.reliance is None:
        return "untested"
    least = _LEAST_RELIANCE * finding.strength.mean
    if finding.reliance.mean >= least and finding.reliance.low() > 0:
        return ""
    return "not relied on" if finding.reliance.high() < 2 * least else "unclear"


def obstacle_after_training(finding: CueFinding, classes: int) -> Obstacle:
    """What keeps a strong cue that is relied on from being a shortcut, given the model without it.

    `classes` counts those that the model was scored on, which set the accuracy of a guess.
    """
    if finding.without is None:
        return "untried"
    learned = skill(finding.without, classes)
    if learned.mean < _LEAST_SKILL:
        return "needed"
    return "" if learned.low(_SURE) > 0 else "unproven"


def conclude(finding: CueFinding, obstacle: Obstacle) -> None:
    """Give the finding its conclusion."""
    if finding.level == "weak":
        finding.conclusion = "absent"
    elif finding.level == "unknown":
        finding.conclusion = "cannot tell"
    else:
        finding.conclusion, finding.obstacle = "present" if obstacle else "shortcut", obstacle
