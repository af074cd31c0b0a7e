"""HEX's texture features. This imports torch, so a method imports it inside its functions."""

import torch
from torch import Tensor, nn


class Cooccurrence(nn.Module):
    """HEX's neural grey-level co-occurrence matrix: [B, 3, S, S] to [B, levels, levels].

    G = mean over pixels of s(δ; φ₁)·s(a; φ₂)ᵀ, where a is a pixel's grey level, δ is its left neighbour's level minus
    a, and s(v; φ) = clip(v − φ, 1e-5, 1). Both are small integers, so the mean runs over a histogram of (δ, a), and
    the learnt part costs the same at any image size.
    """

    def __init__(self, levels: int) -> None:
        super().__init__()
        self.levels = levels
        self.thresholds = nn.Parameter(levels * torch.rand(2, levels, 1))

    def forward(self, images: Tensor) -> Tensor:
        levels = self.levels
        grey = images.mean(1)
        level = (grey / grey.amax((1, 2), keepdim=True).clamp(min=1e-8) * (levels - 1)).long()
        here, difference = level[..., 1:].flatten(1), (level[..., :-1] - level[..., 1:]).flatten(1)
        cells = (difference + levels - 1) * levels + here
        counts = images.new_zeros(len(images), (2 * levels - 1) * levels)
        counts.scatter_add_(1, cells, images.new_ones(()).expand(cells.shape))
        shares = counts.view(-1, 2 * levels - 1, levels) / cells.shape[1]
        differences = torch.arange(1 - levels, levels, device=images.device)
        of_difference = (differences - self.thresholds[0]).clamp(1e-5, 1)
        of_level = (differences[levels - 1 :] - self.thresholds[1]).clamp(1e-5, 1)
        return of_difference @ shares @ of_level.T
