"""The settings of a cell that have no prefix, and the `finder.*` settings."""

from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from orbis_ray.models.hf_backbone import located
from orbis_ray.settings import Count, NonNegative, Positive, Settings, percentage_as_fraction


class FinderRecipe(Settings):
    """Where a finder's recipe differs from `train.*`.

    The rest is the `train.*` of the sweep's `base`. How a method, variant, grid or search optimises does not reach the
    finder, so that all of them are trained and ranked on the same inferred labels.
    """

    batch_size: Count | None = None
    """The finder's `train.batch_size`."""
    lr: Positive | None = None
    """The finder's `train.lr`."""
    weight_decay: NonNegative | None = None
    """The finder's `train.weight_decay`."""


class RootSettings(Settings):
    """What a cell trains, on what, and how its checkpoint is chosen."""

    method: str = "vanilla"
    """A method with any finder and add-ons, joined by `+` in any order."""
    dataset: str = "digits"
    """The benchmark, or `folder` or `table` for your own images."""
    rho: Annotated[float, Field(ge=0, le=1)] | None = None
    """ρ, the share of training images that conflict with the bias: a fraction, or a percentage with `%`."""
    model: str = "resnet18"
    """The backbone: a built-in one, any timm name, or `hf:` and a Transformers model's name or folder."""
    init: Literal["scratch", "pretrained", "encoder"] = "pretrained"
    """Where the backbone's weights start. By default a model without published weights starts from scratch."""
    select: str = "auto"
    """How the checkpoint is chosen: `auto`, `last`, `val_<metric>`, or `val_inferred` in a cell with a finder."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` asks `$ORBIS_DEVICE`, then the cluster, then this machine."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` asks `$ORBIS_PRECISION`, and is otherwise bf16 where the hardware has it, except for a small model on
    a CPU, and fp32 elsewhere."""
    shortcuts: bool | None = None
    """Whether to test the data and the models for shortcuts; by default, for `folder` and `table`."""
    without_cues: tuple[str, ...] | None = None
    """The cues that training takes from inputs of random classes, so that they tell nothing: names as in
    `shortcuts.csv`, or `auto` for those that are found to be shortcuts."""

    @classmethod
    def locate(cls, name: str, value: Any, absolute: Callable[[str], str]) -> Any:
        return located(value, absolute) if name == "model" and isinstance(value, str) else value

    @field_validator("rho", mode="before")
    @classmethod
    def _unambiguous(cls, value: Any) -> Any:
        if value is None or isinstance(value, bool | list | dict) or "%" in str(value):
            return percentage_as_fraction(value)
        try:
            number = float(value)
        except (ValueError, OverflowError):
            raise ValueError("accepted: a fraction such as 0.005, or a percentage such as 0.5%") from None
        if number >= 0.5:
            raise ValueError(f"this is ambiguous, as papers write ρ = 0.5 for 0.5%. Write a percentage: {number:g}%")
        return number

    @field_validator("without_cues", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("select")
    @classmethod
    def _never_test(cls, value: str) -> str:
        if value not in ("auto", "last") and not value.startswith("val_"):
            raise ValueError("accepted: auto, last or val_<metric>. Test data decides nothing")
        return value


def as_written(settings: dict[str, Any]) -> dict[str, Any]:
    """Checked settings in a form that passes the checks again: ρ as a percentage, since a bare 0.5 is refused."""
    rho = settings.get("rho")
    return settings | {"rho": f"{Decimal(repr(rho)) * 100:f}%"} if isinstance(rho, float) else settings
