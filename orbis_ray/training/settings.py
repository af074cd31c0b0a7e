"""The `train.*` settings: the recipe."""

import math
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from orbis_ray.settings import Count, NonNegative, Positive, PositiveShare, Settings, Share

_DEFAULT_EVALUATIONS = 10


class TrainSettings(Settings):
    """How long, in what batches and with which optimiser a trial trains."""

    keyed_if_set: ClassVar[tuple[str, ...]] = (
        "backbone_lr",
        "clip",
        "label_smoothing",
        "min_area",
        "mirror",
        "schedule",
        "warmup",
    )

    steps: Annotated[int, Field(ge=0)] | None = 1000
    """Updates. Replaces `train.epochs`."""
    epochs: Positive | None = None
    """Passes over the training rows. Replaces `train.steps`."""
    batch_size: Count = 64
    """Examples per update; a smaller training set is used whole."""
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    lr: Positive = 1e-3
    backbone_lr: Positive | None = None
    """The backbone's learning rate, if it is not `train.lr`. It follows the same schedule."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """SGD's momentum, or Adam's β₁."""
    weight_decay: NonNegative = 0.0
    """Coupled L2 on every parameter; under `adamw`, decoupled, and not on biases or normalisation layers."""
    clip: Positive | None = None
    """The largest length of a network's gradient; a longer one is scaled down."""
    label_smoothing: Annotated[Share, Field(lt=1)] = 0.0
    """The share of each label that is spread evenly over the classes."""
    schedule: Literal["step", "cosine", "linear"] = "step"
    """`step` follows `train.decay`, so is constant by default. The others fall to 0 at the end of the run."""
    warmup: Share = 0.0
    """The share of the run over which the learning rate first rises in a straight line."""
    decay: Positive = 1.0
    """The factor applied to the learning rate at the end of each `train.decay_every`."""
    decay_every: PositiveShare = 0.2
    """The period of the decay, as a share of the run."""
    decay_after: Share = 0.0
    """The share of the run that passes before the first period starts."""
    eval_every: Count | None = None
    """Steps between evaluations; by default a tenth of the run. The last step is always evaluated."""
    augment: Literal["none", "flip", "shift_flip", "resized_crop", "views"] = "none"
    """`shift_flip` pads by 4 pixels, crops and mirrors; `resized_crop` keeps a random part and mirrors;
    `views` is the contrastive views' augmentation."""
    min_area: PositiveShare = 0.7
    """The smallest share of the image that `resized_crop` keeps. torchvision's RandomResizedCrop has 8%."""
    mirror: bool = True
    """Whether `train.augment` may mirror an image. Set it to false where left and right matter, as in text or scans."""
    normalize: Literal["none", "cifar", "imagenet", "train", "weights"] = "none"
    """The channel statistics that inputs in [0, 1] are standardised by; `train` measures the training set's.
    Unless `init` is `scratch`, the default is `weights`: those that the initial weights were trained with."""
    freeze: Literal["none", "early", "backbone"] = "none"
    """Fix the first half of the backbone's layers, or all of them."""
    head: Literal["linear", "two_layer"] = "linear"
    """`two_layer` is Linear, ReLU, dropout 0.5, Linear."""

    @field_validator("freeze", mode="wrap")
    @classmethod
    def _true_means_backbone(cls, value: Any, handler: Any) -> Any:
        return handler({True: "backbone", False: "none"}[value] if isinstance(value, bool) else value)

    def describe(self) -> dict[str, Any]:
        values = super().describe()
        if self.schedule != "step":
            values["decay"] = 1.0
        if values["decay"] == 1:
            del values["decay_every"], values["decay_after"]
        if self.augment == "none":
            values.pop("mirror", None)
        if self.augment != "resized_crop":
            values.pop("min_area", None)
        if self.backbone_lr == self.lr or self.freeze == "backbone":
            values.pop("backbone_lr", None)
        return values

    def steps_per_epoch(self, rows: int) -> int:
        """The whole batches in that many rows."""
        return max(1, rows // self.batch_size)

    def total_steps(self, rows: int) -> int:
        """The length of a run on that many rows."""
        if self.epochs is not None:
            return math.ceil(self.epochs * self.steps_per_epoch(rows))
        assert self.steps is not None
        return self.steps

    def evaluation_period(self, steps: int) -> int:
        """The steps between evaluations in a run of that length."""
        return self.eval_every or max(1, math.ceil(steps / _DEFAULT_EVALUATIONS))

    def lr_factor(self, step: int, steps: int) -> float:
        """What the learning rates are multiplied by at this step of a run of that length."""
        warmup = round(self.warmup * steps)
        if step < warmup:
            return (step + 1) / warmup
        if self.schedule != "step":
            done = min(1.0, (step - warmup) / max(1, steps - warmup))
            return 1 - done if self.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
        period = max(1, round(self.decay_every * steps))
        return self.decay ** (max(0, step - round(self.decay_after * steps)) // period)
