"""Reasons, shared by several methods, why one cannot work in a trial."""

from orbis_ray.training.spec import TrialSpec


def frozen_backbone(name: str, spec: TrialSpec) -> str | None:
    """The refusal of a method that changes the features, in a trial where they cannot change."""
    if spec.backbone.name == "linear":
        return f"{name} acts on the backbone, and model: linear has none. Choose a model such as mlp"
    if spec.train.freeze != "backbone":
        return None
    return f"{name} acts on the backbone, which train.freeze: backbone fixes. Accepted with {name}: none, early"


def smoothed_labels(name: str, spec: TrialSpec) -> str | None:
    """The refusal of a method that divides by the frequency of each class under a bias value, if labels are smoothed.

    The share that smoothing gives a rare class would be magnified past that of the true one.
    """
    if not spec.train.label_smoothing:
        return None
    return f"{name} magnifies rare labels, and would magnify smoothed ones too. Set train.label_smoothing to 0 for it"
