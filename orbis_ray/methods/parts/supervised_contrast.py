"""The softmax over a batch's other inputs that supervised contrastive losses (Khosla et al. 2020) are made of."""

from __future__ import annotations

from orbis_ray.lazy import F, torch


def log_neighbour_probabilities(features: torch.Tensor, kappa: float) -> torch.Tensor:
    """[B, B] of ln[exp(cos_ij/κ) / Σ_{k≠i} exp(cos_ik/κ)]. The diagonal is 0."""
    unit = F.normalize(features, dim=1)
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    return (unit @ unit.T / kappa).masked_fill(itself, -torch.inf).log_softmax(1).masked_fill(itself, 0)
