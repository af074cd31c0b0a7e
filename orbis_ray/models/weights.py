"""Stages that put a backbone's weights in the store, so that every worker starts from the same bytes."""

from __future__ import annotations

import io
from typing import Any

from orbis_ray.errors import InputError
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.lazy import nn, torch
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.statistics import STATISTICS
from orbis_ray.store import files
from orbis_ray.store.entries import Entry, Output, Store

WEIGHTS_FILE = "weights.safetensors"
WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".pth.tar", ".ckpt", ".bin")


def weights_bytes(state: dict[str, torch.Tensor]) -> bytes:
    from safetensors.torch import save

    return save(
        {name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in state.items()}
    )


def load_weights(entry: Entry) -> dict[str, torch.Tensor]:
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
    def __init__(self, backbone: Backbone, size: int, location: str, digest: str) -> None:
        super().__init__(backbone, size)
        self.location = location
        self.digest = digest

    def inputs(self) -> dict[str, Any]:
        return {**super().inputs(), "file": self.digest}

    def run(self, store: Store, progress: Progress) -> Output:
        body, state = self.backbone.build(self.size), self._read()
        wanted = {name: value for name, value in body.state_dict().items() if "num_batches_tracked" not in name}
        # Training scripts save a backbone under a prefix of their own, such as `module.encoder.`, beside its heads.
        first = next(iter(wanted))
        for prefix in (name.removesuffix(first) for name in state if name.endswith(first)):
            if all(getattr(state.get(prefix + name), "shape", None) == value.shape for name, value in wanted.items()):
                body.load_state_dict({name: state[prefix + name] for name in wanted}, strict=False)
                return backbone_output(body, STATISTICS["imagenet"])
        raise InputError(
            f"encoder.name: {self.location} does not hold the weights of a {self.backbone.name}. "
            "Name its architecture with encoder.model."
        )

    def _read(self) -> dict[str, Any]:
        from safetensors.torch import load

        content = files.read(self.location)
        try:
            if self.location.endswith(".safetensors"):
                return load(content)
            state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
            return next((dict(state[name]) for name in ("state_dict", "model") if name in state), dict(state))
        except Exception as error:  # each way that a file can be wrong has its own error type
            raise InputError(
                f"encoder.name: {self.location} is not a safetensors file or a plain torch state dict "
                f"({type(error).__name__})"
            ) from None
