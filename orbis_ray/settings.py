"""The base class and value types of every group of settings."""

from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator


class Settings(BaseModel):
    """The settings under one prefix of a sweep file. A field's docstring is its documentation."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    paths: ClassVar[tuple[str, ...]] = ()
    """The fields that name a file or folder."""
    keyed_if_set: ClassVar[tuple[str, ...]] = ()
    """The fields that do nothing at their default, and then stay out of keys. So adding one retrains nothing."""

    def describe(self) -> dict[str, Any]:
        """JSON values for a key, so without the settings that have no effect."""
        fields = type(self).model_fields
        idle = {name for name in self.keyed_if_set if getattr(self, name) == fields[name].default}
        return self.model_dump(mode="json", exclude=idle)

    @classmethod
    def locate(cls, name: str, value: Any, absolute: Callable[[str], str]) -> Any:
        """`value`, with any path in it made absolute from the place where it was written."""
        return absolute(str(value)) if name in cls.paths and isinstance(value, str | int) else value

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_boolean_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and "bool" not in str(cls.model_fields[str(info.field_name)].annotation):
            raise ValueError("true and false are not accepted here")
        return value


def percentage_as_fraction(value: Any) -> Any:
    """'0.7%' as exactly the float that 0.007 is, so both spellings give one key. Other values pass through."""
    if not (isinstance(value, str) and value.strip().endswith("%")):
        return value
    try:
        return float(Decimal(value.strip()[:-1].strip()) / 100)
    except (InvalidOperation, ArithmeticError):
        raise ValueError("a percentage is a number with a decimal point, then %, such as 0.5%") from None


Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, BeforeValidator(percentage_as_fraction), Field(ge=0, le=1)]
PositiveShare = Annotated[float, BeforeValidator(percentage_as_fraction), Field(gt=0, le=1)]
