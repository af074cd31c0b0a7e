"""The `encoder.*` settings, and those of `orbis.*` that choose the open images."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from orbis_ray.data.images.views import ViewSettings
from orbis_ray.errors import StageError
from orbis_ray.models.weights import WEIGHTS_SUFFIXES
from orbis_ray.settings import Count, NonNegative, Positive, Settings, Share, percentage_as_fraction


class PoolSettings(Settings):
    """The `orbis.*` settings that choose the open images."""

    pool: Literal["relevant", "random", "all", "none"] = "relevant"
    """The open images to use: those near a class, as many drawn at random for each seed, all of them, or none."""
    tau: Annotated[float, Field(ge=-1, le=1)] | None = None
    """τ: keep the images whose cosine with some class centroid is at least this. Replaces `orbis.top_k`."""
    top_k: int | str | None = "10%"
    """Keep this many of the best images, or this percentage of the usable open set. Replaces `orbis.tau`."""
    per_class: bool = False
    """Split `orbis.top_k` evenly over the classes."""

    @field_validator("pool", mode="before")
    @classmethod
    def _null_means_none(cls, value: Any) -> Any:
        return "none" if value is None else value

    @field_validator("top_k", mode="before")
    @classmethod
    def _count_or_percentage(cls, value: Any) -> Any:
        if isinstance(value, str) and "%" in value and 0 < float(share := percentage_as_fraction(value)) <= 1:
            return f"{share * 100:.10g}%"
        if value is None or (type(value) in (int, float) and value >= 1 and value % 1 == 0):
            return value and int(value)
        raise ValueError("accepted: a whole number of at least 1, or a percentage up to 100%, such as 10%")

    def count(self, usable: int) -> int:
        """How many images `top_k` asks for."""
        assert self.top_k is not None
        if isinstance(self.top_k, int) and self.top_k > usable:
            raise StageError(f"orbis.top_k is {self.top_k:,}, and only {usable:,} open images are usable. Lower it.")
        return self.top_k if isinstance(self.top_k, int) else max(1, round(percentage_as_fraction(self.top_k) * usable))


class EncoderSettings(Settings):
    """The `encoder.*` settings: the network that embeds the open set, or that `init: encoder` starts from."""

    name: str = "resnet18"
    """A timm name (pretrained), a weights file, or `simclr` (trained on the open set)."""
    model: str | None = None
    """The architecture, for `simclr` (by default `cnn`) and for a weights file (by default `resnet18`)."""
    prefix: str | None = None
    """For a weights file that holds the backbone more than once: the start of the keys of the one to take."""
    size: Count | None = None
    """The side that the encoder sees: by default 32 for `cnn` and `mlp`, and otherwise 224."""
    exclude: tuple[dict[str, Any], ...] = ()
    """Further data sets, each as its `dataset`, `rho` and `data.*` settings, whose validation and test images SimCLR
    must not see. It never sees those of the cell's own. List all of a paper's, and they share one encoder."""

    @classmethod
    def locate(cls, name: str, value: Any, absolute: Callable[[str], str]) -> Any:
        is_file = name == "name" and isinstance(value, str) and value.endswith(WEIGHTS_SUFFIXES)
        return absolute(value) if is_file else value

    @property
    def is_file(self) -> bool:
        """Whether `name` is a weights file."""
        return self.name.endswith(WEIGHTS_SUFFIXES)

    @property
    def architecture(self) -> str:
        """The name of its backbone."""
        if self.name == "simclr":
            return self.model or "cnn"
        return (self.model or "resnet18") if self.is_file else self.name

    @property
    def side(self) -> int:
        """The side of the encoder's images: `size`, or its default."""
        return self.size or (32 if self.architecture in ("cnn", "mlp") else 224)


class SimclrSettings(ViewSettings):
    """The `encoder.*` settings that only SimCLR uses."""

    seed: Annotated[int, Field(ge=0)] = 0
    steps: Count | None = 200
    """Updates. Replaces `encoder.epochs`."""
    epochs: Positive | None = None
    """Passes over the open set. Replaces `encoder.steps`."""
    batch_size: Annotated[int, Field(ge=2)] = 128
    """Images per update, over all workers; each is seen in two views."""
    workers: Count = 1
    """The devices that share each batch, through Ray Train. Each draws its own views, so this changes the result."""
    optimizer: Literal["adam", "lars"] = "adam"
    lr: Positive = 3e-3
    """The peak learning rate, reached after the warm-up; it then falls to 0 along a cosine."""
    warmup: Share = 0.1
    """The share of the run over which the learning rate rises."""
    weight_decay: NonNegative = 1e-6
    """The weight decay, on all but biases and BatchNorm."""
    kappa: Positive = 0.1
    """The contrastive temperature."""

    @field_validator("workers")
    @classmethod
    def _equal_shares(cls, workers: int, info: ValidationInfo) -> int:
        if (batch_size := info.data.get("batch_size", workers)) % workers:
            raise ValueError(f"accepted: a number that divides encoder.batch_size, which is {batch_size}")
        return workers
