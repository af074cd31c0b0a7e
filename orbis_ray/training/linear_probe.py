"""The gradient of a linear layer's cross-entropy in closed form.

On stored features autograd's bookkeeping costs more than the arithmetic, and such trials come in grids of hundreds.
"""

from __future__ import annotations

from orbis_ray.lazy import F, nn, torch


def cross_entropy_gradients(
    layer: nn.Linear, features: torch.Tensor, labels: torch.Tensor
) -> tuple[torch.Tensor, list[torch.Tensor | None]]:
    """The mean loss on [B, width] features, and its gradients for the weight and the bias."""
    with torch.no_grad():
        log_probabilities = F.linear(features, layer.weight, layer.bias).log_softmax(1)
        loss = F.nll_loss(log_probabilities, labels)
        slopes = log_probabilities.exp_().scatter_(1, labels[:, None], -1.0, reduce="add").div_(len(labels))
        return loss, [slopes.T @ features, slopes.sum(0)]
