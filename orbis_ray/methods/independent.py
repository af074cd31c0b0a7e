"""Domain independent training (Wang et al. 2020), as in princetonvisualai/DomainBiasMitigation.

One backbone feeds a head s(y, d) for each domain, and an image trains only the head of its own. One trained network
gives two predictions:

main rule     argmax_y Σ_d s(y, d)   the sum of the raw logits
known_domain  argmax_y s(y, d*)      with the image's true domain d*

The head of a domain without training images is left out of the sum, and `known_domain` uses the sum in its place.
It does so for a row of unknown bias too, and such a row is not trained on.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from orbis_ray.lazy import torch
from orbis_ray.methods.parts.groups import OutputsPerDomain, domains_of
from orbis_ray.settings import Settings
from orbis_ray.training.method import Batch

if TYPE_CHECKING:
    from orbis_ray.training.context import Context


def own_head(logits: torch.Tensor, domains: torch.Tensor) -> torch.Tensor:
    """The [B, C] logits of each input's own domain, from the [B, D, C] logits of all heads."""
    return logits.take_along_dim(domains[:, None, None], 1).squeeze(1)


class Independent(OutputsPerDomain):
    """A method with one head for each domain."""

    name = "independent"
    rules: ClassVar[dict[str, str]] = {"known_domain": "the test images' bias labels"}

    def __init__(self, context: Context, settings: Settings) -> None:
        super().__init__(context, settings)
        assert context.data.labels.bias is not None
        self.trained_domains = context.tensor(np.unique(context.data.labels.bias))

    def label_losses(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        return self.context.task.loss(own_head(self.by_domain(logits), domains_of(batch)), batch.labels)

    def heads(self, logits: torch.Tensor) -> torch.Tensor:
        return self.by_domain(logits).index_select(1, self.trained_domains)

    def class_logits(self, logits: torch.Tensor) -> torch.Tensor:
        return self.heads(logits).sum(1)

    def infer(self, logits: torch.Tensor, bias: np.ndarray | None) -> dict[str, np.ndarray]:
        scores = super().infer(logits, bias)
        if bias is not None:
            domains = self.context.tensor(bias)
            trained = torch.isin(domains, self.trained_domains)[:, None]
            known = own_head(self.by_domain(logits), domains.clamp(min=0)).where(trained, self.class_logits(logits))
            scores["known_domain"] = known.cpu().numpy()
        return scores
