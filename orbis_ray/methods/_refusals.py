"""Reasons, shared by several methods, why one cannot work in a trial."""

from orbis_ray.training.spec import TrialSpec


def frozen_backbone(name: str, spec: TrialSpec) -> str | None:
    """The refusal of a method that changes the features, in a trial where they cannot change."""
    if spec.backbone.name == "linear":
        return f"{name} acts on the backbone, and model: linear has none. Choose a model such as mlp"
    if spec.train.freeze != "backbone":
        return None
    return f"{name} acts on the backbone, which train.freeze: backbone fixes. Accepted with {name}: none, early"
