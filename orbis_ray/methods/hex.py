"""HEX (Wang et al. 2019), after the authors' code (HaohanWang/HEX): projecting out what texture can predict.

A texture branch turns a grey-level co-occurrence matrix into g. With the backbone's features h and one linear layer W,
F_A = W[h; g], F_G = W[0; g] and F_P = W[h; 0]. Training minimises the cross-entropy of
F_L = F_A − F_G (F_Gᵀ F_G)⁻¹ F_Gᵀ F_A, with nothing detached, and F_P predicts.

Departures: h and g have unit length for each image, where the code normalises along the batch and so makes a prediction
depend on its batch; the inverse has a ridge; the neighbour is the pixel to the left, where the code's default offset
is none; and the matrix is a mean over pixels, not a sum.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from orbis_ray.errors import StageError
from orbis_ray.lazy import nn, torch
from orbis_ray.settings import Count, Positive, Settings
from orbis_ray.training.method import Batch, Method, Terms

if TYPE_CHECKING:
    from orbis_ray.training.context import Context


class HexSettings(Settings):
    """The `hex.*` settings."""

    levels: Annotated[int, Field(ge=2, le=256)] = 16
    """The grey levels of the co-occurrence matrix."""
    width: Count = 32
    """The texture features g."""
    ridge: Positive = 1e-4
    """Added to the diagonal of F_Gᵀ F_G, which is singular when the images of a batch have like textures."""


def project_out(logits: torch.Tensor, texture_logits: torch.Tensor, ridge: float) -> torch.Tensor:
    """F_L from F_A and F_G, all [B, classes]: the residual of a ridge regression over the batch."""
    basis = texture_logits.double()  # the Gram matrix is often too ill-conditioned for float32
    gram = basis.T @ basis + ridge * torch.eye(basis.shape[1], dtype=basis.dtype, device=basis.device)
    coefficients, _ = torch.linalg.solve_ex(gram, basis.T @ logits.double())  # `solve` would wait for the GPU
    return logits - (basis @ coefficients).float()


class Hex(Method):
    """Training on the part of the logits that a texture branch cannot explain."""

    name = "hex"
    Settings = HexSettings
    input_kinds = ("image",)
    input_reason = "measures the texture of pixels"
    cost = 1.5

    def __init__(self, context: Context, settings: HexSettings) -> None:
        super().__init__(context, settings)
        images, classes = min(context.spec.train.batch_size, len(context.data)), context.task.classes
        if images <= classes:
            raise StageError(
                f"hex needs more images in a batch ({images}) than there are classes ({classes}), or its projection "
                "removes everything. Raise train.batch_size."
            )
        self.texture = context.module("hex", self._texture_branch)
        """The texture branch, which maps images to W[0; g] without W's bias."""
        self.optimizer.add(self.texture)

    def build_network(self) -> nn.Module:
        from orbis_ray.methods.parts.unit_length import on_unit_features

        return on_unit_features(self.context.classifier())

    def losses(self, batch: Batch) -> Terms:
        features, logits = self.outputs(batch)
        texture = self.texture(batch.inputs)
        offset = self.network.head(torch.zeros_like(features[:1]))
        projected = project_out(logits + texture, offset + texture, self.settings.ridge)
        return {"classification": self.example_losses(projected, batch).mean()}

    def _texture_branch(self) -> nn.Module:
        from orbis_ray.methods.parts.hex_texture import Cooccurrence
        from orbis_ray.methods.parts.unit_length import UnitLength

        levels, width = self.settings.levels, self.settings.width
        features = [Cooccurrence(levels), nn.Flatten(), nn.Linear(levels**2, width), nn.ReLU(), UnitLength()]
        return nn.Sequential(*features, nn.Linear(width, self.context.task.classes, bias=False))
