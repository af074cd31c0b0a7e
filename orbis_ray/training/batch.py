"""What a method is given at each step, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from orbis_ray.lazy import torch

Terms = dict[str, "torch.Tensor"]
"""Named scalar losses, already weighted: their sum is minimised, and each is drawn as a learning curve."""


def total(terms: Terms) -> torch.Tensor:
    """The sum of the terms."""
    first, *rest = terms.values()
    return sum(rest, first)


@dataclass(eq=False)
class Batch:
    """The B labelled examples of one step.

    A plug-in gets a copy of its own, and may edit it. Built-in components in lockstep share the tensors, and may not.
    """

    step: int
    inputs: torch.Tensor
    """What networks take: augmented float32 [B, 3, size, size] in [0, 1], token ids, or float32 [B, width] vectors."""
    labels: torch.Tensor
    bias: torch.Tensor | None
    rows: torch.Tensor
    """[B] positions in the training set: each example's stable id."""
    raw: torch.Tensor
    """The inputs as they are stored: for images, uint8 before augmentation."""
    partner: Batch | None = None
    """In a mixed batch, the examples that were blended in."""
    share: torch.Tensor | None = None
    """In a mixed batch, the [B] share of each input, and so of its label, that is its own and not its partner's."""

    @property
    def images(self) -> torch.Tensor:
        """`inputs`, under the name that code for images knows them by."""
        return self.inputs

    @images.setter
    def images(self, images: torch.Tensor) -> None:
        self.inputs = images

    def map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> Batch:
        """A batch with `change` applied to each tensor, such as `torch.clone`."""
        tensors: dict[str, Any] = {n: change(v) for n, v in vars(self).items() if isinstance(v, torch.Tensor)}
        return replace(self, **tensors, partner=self.partner and self.partner.map(change))

    def take(self, places: torch.Tensor) -> Batch:
        """The examples at these places of the batch, in this order."""
        return self.map(lambda tensor: tensor[places])

    def mixed_with(self, partner: Batch, share: torch.Tensor) -> Batch:
        """Each input blended with its partner's, keeping [B] `share` of its own. Losses are then blended alike."""
        own = share.view(-1, *[1] * (self.inputs.ndim - 1))
        return replace(self, inputs=torch.lerp(partner.inputs, self.inputs, own), partner=partner, share=share)
