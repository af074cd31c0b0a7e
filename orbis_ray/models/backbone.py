"""The interface of a backbone: the part of a network that turns each input into one feature vector."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar

from orbis_ray.graph.named_files import described_with_files
from orbis_ray.lazy import nn
from orbis_ray.models.cost import Cost
from orbis_ray.models.shape import InputShape, Kind
from orbis_ray.models.statistics import STATISTICS
from orbis_ray.registry import Registry
from orbis_ray.settings import Settings

if TYPE_CHECKING:
    from tokenizers import Tokenizer

RESNET18_AT_224 = Cost(3.63e9, 11_176_512, 22.2e6)
_MODELS_FOR = {"image": "resnet18, cnn, mlp, linear or a timm name", "text": "hf:NAME", "vector": "linear or mlp"}


class Backbone:
    """An architecture with its settings. It builds modules, and holds no weights itself."""

    name: str
    Settings: ClassVar[type[Settings]] = Settings
    """The settings under this backbone's name."""
    depends_on: ClassVar[Sequence[str | PathLike[str]]] = ()
    """Files and folders whose content belongs in the key, as paths from the plug-in's own folder."""
    takes: ClassVar[tuple[Kind, ...]] = ("image",)
    """The kinds of input that the backbone can be built for."""
    has_pretrained_weights = False

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def build(self, size: int) -> nn.Module:
        """A fresh module that maps [B, 3, size, size] images, or [B, size] vectors, to [B, features]."""
        raise NotImplementedError

    def build_for(self, shape: InputShape) -> nn.Module:
        """A fresh module for these inputs. A backbone that takes several kinds overrides this in place of `build`."""
        return self.build(shape.size)

    def pretrained(self, size: int) -> tuple[nn.Module, Any]:
        """The module with published weights, and the channel means and deviations that they expect, if any."""
        raise NotImplementedError

    def pretrained_identity(self) -> str:
        """The name of the published weights that `pretrained` gives, for a key."""
        return self.name

    def usual_statistics(self) -> Any:
        """The channel means and deviations that weights from a file are taken to expect, since files do not say."""
        return STATISTICS["imagenet"]

    def tokenizer(self) -> Tokenizer:
        """The tokenizer of a backbone that takes texts, with truncation on."""
        raise NotImplementedError

    def cost(self, shape: InputShape) -> Cost:
        """The backbone's work and memory, for scheduling and estimates; by default those of a ResNet-18."""
        return RESNET18_AT_224.scaled((shape.size / 224) ** 2 if shape.kind == "image" else 0)

    def seconds(self, shape: InputShape | int) -> float:
        """A rough time of one input's forward pass on one core."""
        return 3e-6 + self.cost(InputShape.of(shape)).seconds

    def is_large(self, shape: InputShape | int) -> bool:
        """Whether arithmetic, and not Python, is most of a step's time."""
        return self.seconds(shape) >= 1e-3

    def refusal(self, kind: Kind) -> str | None:
        """The reason why the backbone cannot take inputs of this kind, or None if it can."""
        if kind in self.takes:
            return None
        taken = " or ".join(f"{each}s" for each in self.takes)
        return f"{self.name} takes {taken}, and this data holds {kind}s. For those, use {_MODELS_FOR[kind]}"

    def describe(self) -> dict[str, Any]:
        """The name and settings that fix the architecture, as JSON values for a key."""
        return {"name": self.name, **described_with_files(type(self), self.settings)}


BACKBONES: Registry[Backbone] = Registry("model", "orbis_ray.models.backbones")
