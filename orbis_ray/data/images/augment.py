"""The augmentations of labelled batches, with separate random draws for each image."""

from __future__ import annotations

import numpy as np

from orbis_ray.data.images.views import ViewSettings, random_views
from orbis_ray.lazy import F, torch
from orbis_ray.models.hardware import to_device

_SHIFT = 4


def as_floats(inputs: torch.Tensor) -> torch.Tensor:
    """Gathered inputs as networks take them: uint8 pixels become floats in [0, 1], and tokens and vectors a copy."""
    if inputs.dtype == torch.uint8:
        return inputs.float().div_(255)
    copy = inputs.clone()
    if vars(inputs) and not inputs.is_inference() and not inputs._version:
        vars(copy).update(vars(inputs))  # what `text_encoder.as_batch` has noted holds while nobody edits the tokens
    return copy


def augment(
    pixels: torch.Tensor, kind: str, views: ViewSettings, rng: np.random.Generator, *, mirror: bool, min_area: float
) -> torch.Tensor:
    """uint8 [B, 3, S, S] to float32 in [0, 1]. Texts and vectors pass.

    `kind`, `mirror` and `min_area` are the values of `train.augment`, `train.mirror` and `train.min_area`.
    """
    if kind == "none" or pixels.dtype != torch.uint8:
        return as_floats(pixels)
    if kind in ("views", "resized_crop"):
        chosen = views if kind == "views" else ViewSettings(min_area=min_area, jitter=0, grey=0, blur=0)
        return random_views(pixels, chosen if mirror else chosen.model_copy(update={"flip": 0.0}), rng)
    count, _, side, _ = pixels.shape
    if kind == "shift_flip":
        windows = F.pad(pixels, (_SHIFT,) * 4).unfold(2, side, 1).unfold(3, side, 1)  # [B, 3, 9, 9, S, S]
        down, across = to_device(rng.integers(0, 2 * _SHIFT + 1, (2, count)), pixels.device)
        pixels = windows[torch.arange(count, device=pixels.device), :, down, across].contiguous()
    if not mirror:
        return as_floats(pixels)
    mirrored = to_device(rng.random((count, 1, 1, 1)) < 0.5, pixels.device)
    return as_floats(torch.where(mirrored, pixels.flip(-1), pixels))
