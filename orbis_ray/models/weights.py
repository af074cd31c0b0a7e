"""Stages that put a backbone's weights in the store, so that every worker starts from the same bytes."""

from __future__ import annotations

from typing import Any

from orbis_ray.errors import InputError, StageError
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.lazy import nn, torch
from orbis_ray.models.backbone import Backbone
from orbis_ray.store import files
from orbis_ray.store.entries import Entry, Output, Store
from orbis_ray.store.hashing import content_digest

NAME_IN_KEYS = "models.weights"

WEIGHTS_FILE = "weights.safetensors"
WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".pth.tar", ".ckpt", ".bin")


def weights_bytes(state: dict[str, torch.Tensor]) -> bytes:
    """A state dict as a safetensors file."""
    from safetensors.torch import save

    return save(
        {name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in state.items()}
    )


def load_weights(entry: Entry) -> dict[str, torch.Tensor]:
    """The state dict that an entry holds."""
    from safetensors.torch import load

    return load(entry.read(WEIGHTS_FILE))


def backbone_output(body: nn.Module, statistics: Any, **meta: Any) -> Output:
    """The form that every source of a backbone's weights gives."""
    return Output({"statistics": statistics, **meta}, {WEIGHTS_FILE: weights_bytes(body.state_dict())})


class WeightsStage(Stage):
    """A stage whose output is a `backbone_output`."""

    kind = "weights"
    device: str | None = "cpu"
    seconds = 3.0

    def __init__(self, backbone: Backbone, size: int) -> None:
        self.backbone = backbone
        self.size = size if "image" in backbone.takes else 0  # text encoders serve every length
        self.label = backbone.name

    def inputs(self) -> dict[str, Any]:
        return {"model": self.backbone.describe(), "size": self.size}

    def code_roots(self) -> tuple[str, ...]:
        return (*super().code_roots(), type(self.backbone).__module__)


class PretrainedWeights(WeightsStage):
    """The stage that downloads a backbone's published weights."""

    def inputs(self) -> dict[str, Any]:
        return {**super().inputs(), "weights": self.backbone.pretrained_identity()}

    def run(self, store: Store, progress: Progress) -> Output:
        return backbone_output(*self.backbone.pretrained(self.size))


class WeightsFromFile(WeightsStage):
    """The stage that takes a backbone out of a user's checkpoint. Its output's `taken` says from where in the file."""

    def __init__(self, backbone: Backbone, size: int, location: str, digest: str, prefix: str | None = None) -> None:
        super().__init__(backbone, size)
        self.location = location
        self.digest = digest
        self.prefix = prefix

    def inputs(self) -> dict[str, Any]:
        return {**super().inputs(), "file": self.digest, "prefix": self.prefix}

    def run(self, store: Store, progress: Progress) -> Output:
        from orbis_ray.models.weight_files import load_backbone, read_tensors

        content = files.read(self.location)
        if content_digest(content).hex() != self.digest:
            raise StageError(f"{self.location} changed during the sweep. Run the command again.")
        body = self.backbone.build(self.size)
        try:
            prefix = load_backbone(body, read_tensors(content), self.prefix)
        except InputError as error:
            raise InputError(f"encoder.name: {self.location}, read as a {self.backbone.name}, {error}.") from None
        taken = f"the {self.backbone.name} " + (f"under '{prefix[:-1]}'" if prefix else "at the top level")
        return backbone_output(body, self.backbone.usual_statistics(), taken=taken)
