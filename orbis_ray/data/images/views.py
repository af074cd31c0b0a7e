"""Contrastive views (Chen et al. 2020), with separate random draws for each image of a batch.

A crop, a mirror and a blur are all linear along each axis, and colour jitter and grey are affine in RGB. So a view is
three small matrix products, `rows @ (colour · image) @ columnsᵀ`, and one clamp.

Departures from SimCLR: a crop is cut from the packed square and not from the photograph; resampling is bilinear; the
jitter has a fixed order and is clamped once, at the end; and hue turns about the grey axis in YIQ rather than in HSV.
"""

from __future__ import annotations

import numpy as np

from orbis_ray.lazy import torch
from orbis_ray.models.hardware import to_device
from orbis_ray.settings import NonNegative, PositiveShare, Settings, Share

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.5959, -0.2746, -0.3213], [0.2115, -0.5227, 0.3112]])
_YIQ_MAP_AS_RGB = np.kron(np.linalg.inv(_TO_YIQ), _TO_YIQ.T).T
"""Turns a flattened 3 × 3 matrix X into TO⁻¹ · X · TO."""
_JITTER_PROBABILITY = 0.8


class ViewSettings(Settings):
    """The `views.*` settings: how strongly a contrastive view differs from its image."""

    min_area: PositiveShare = 0.08
    """The smallest share of the image that a crop keeps."""
    flip: Share = 0.5
    """The probability of a mirror image."""
    jitter: NonNegative = 1.0
    """The strength s: brightness, contrast and saturation change by up to 0.8 s, and hue by up to 0.2 s of a turn."""
    grey: Share = 0.2
    """The probability of losing all colour."""
    blur: Share = 0.5
    """The probability of a Gaussian blur, with σ from 0.1 to 2 pixels at 224 px and in proportion at other sizes."""


class ViewDraw:
    """The random part of the views of `count` images."""

    def __init__(
        self, count: int, side: int, settings: ViewSettings, rng: np.random.Generator, device: torch.device
    ) -> None:
        resample = _crop_matrices(count, side, settings, rng, device)  # [2, B, S, S]
        if settings.blur:
            sigma = np.where(rng.random(count) < settings.blur, rng.uniform(0.1, 2, count) * side / 224, 1e-3)
            resample = _blur_matrices(to_device(sigma.astype(np.float32), device), side) @ resample
        self._rows, self._columns = resample[0].unsqueeze(1), resample[1].transpose(1, 2)
        self._of_pixel, self._of_mean = to_device(colour_matrices(count, settings, rng), device)  # [B, 3, 3] each

    def apply(self, pixels: torch.Tensor) -> torch.Tensor:
        """uint8 [B, 3, S, S] to one view of each image, float32 in [0, 1]."""
        count, _, side, _ = pixels.shape
        images = torch.bmm(pixels.float().view(count, 3 * side, side), self._columns)
        images = (self._rows @ images.view(count, 3, side, side)).view(count, 3, -1)
        offset = torch.bmm(self._of_mean, images.mean(2, keepdim=True))
        return torch.baddbmm(offset, self._of_pixel, images).clamp_(0, 1).view(count, 3, side, side)


def random_views(pixels: torch.Tensor, settings: ViewSettings, rng: np.random.Generator) -> torch.Tensor:
    """uint8 [B, 3, S, S] to one freshly drawn view of each image, float32 in [0, 1]."""
    return ViewDraw(len(pixels), pixels.shape[-1], settings, rng, pixels.device).apply(pixels)


def _crop_matrices(
    count: int, side: int, settings: ViewSettings, rng: np.random.Generator, device: torch.device
) -> torch.Tensor:
    area = rng.uniform(settings.min_area, 1, count)
    aspect = np.exp(rng.uniform(-1, 1, count) * np.minimum(np.log(4 / 3), -np.log(area)))  # so that the crop fits
    extent = np.sqrt([area / aspect, area * aspect])  # [2, B] height and width, as shares of the side
    start = rng.random((2, count)) * (1 - extent) * side
    positions = start[..., None] + extent[..., None] * (np.arange(side) + 0.5) - 0.5  # [2, B, S] where to sample
    mirrored = rng.random(count) < settings.flip
    positions[1, mirrored] = positions[1, mirrored, ::-1]
    sampled = to_device(positions.clip(0, side - 1).astype(np.float32), device)
    return (sampled.unsqueeze(-1) - torch.arange(side, device=device)).abs_().neg_().add_(1).clamp_(min=0)


def _blur_matrices(sigma: torch.Tensor, side: int) -> torch.Tensor:
    positions = torch.arange(side, device=sigma.device)
    exponent = -((positions[:, None] - positions) ** 2) / (2 * sigma[:, None, None] ** 2)
    return exponent.clamp_(min=-30).softmax(-1)  # the clamp keeps later products clear of slow denormal values


def colour_matrices(count: int, settings: ViewSettings, rng: np.random.Generator) -> np.ndarray:
    """float32 [2, B, 3, 3], A and M, where a pixel x of 0 to 255 becomes A·x + M·mean(x), on the scale of 0 to 1."""
    strength = settings.jitter * (rng.random(count) < _JITTER_PROBABILITY)
    brightness, contrast, saturation = rng.uniform(np.maximum(0, 1 - 0.8 * strength), 1 + 0.8 * strength, (3, count))
    angle = 2 * np.pi * 0.2 * strength * rng.uniform(-1, 1, count)
    chroma = saturation * (rng.random(count) >= settings.grey)
    in_yiq = np.zeros((2, count, 3, 3))
    in_yiq[0, :, 0, 0] = contrast
    in_yiq[0, :, 1, 1] = in_yiq[0, :, 2, 2] = contrast * chroma * np.cos(angle)
    in_yiq[0, :, 2, 1] = contrast * chroma * np.sin(angle)
    in_yiq[0, :, 1, 2] = -in_yiq[0, :, 2, 1]
    in_yiq[1, :, 0, 0] = 1 - contrast
    return (in_yiq.reshape(-1, 9) @ _YIQ_MAP_AS_RGB).reshape(2, count, 3, 3).astype(np.float32) * (
        brightness[:, None, None] / 255
    ).astype(np.float32)
