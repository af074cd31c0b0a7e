"""The edges of a tuned range: whether a winner lies on one, and which values lie beyond it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

from pydantic.fields import FieldInfo

from orbis_ray.settings import percentage_as_fraction
from orbis_ray.spec.search import Range
from orbis_ray.spec.sections import field_names, owners

LOW, HIGH = -1, 1
_LONGEST_LOG_STEP = math.log(10)
_NEAR_AN_END = 0.25
"""The part of one widening within which a sampled value counts as lying on the end of its range."""


class Limit(NamedTuple):
    """One end of the values that a setting accepts."""

    value: float
    is_accepted: bool


def as_number(value: Any) -> float | None:
    """A number or a percentage as a float; None for any other value."""
    if isinstance(value, str):
        try:
            value = percentage_as_fraction(value)
        except ValueError:
            return None
    return float(value) if type(value) in (int, float) else None


def in_order(values: Sequence[Any]) -> list[Any]:
    """The distinct numbers and percentages among the values, from the lowest up."""
    by_number = {number: value for value in values if (number := as_number(value)) is not None}
    return [by_number[number] for number in sorted(by_number)]


def edge(key: str, span: Range, chosen: Any, tried: Sequence[Any]) -> int:
    """LOW or HIGH if nothing tells against a better value on that side of `chosen`, and otherwise 0.

    That is so where no value was tried beyond it, or it is near the end of a continuous range, unless the setting
    accepts nothing further.
    """
    number, numbers = as_number(chosen), [as_number(value) for value in in_order(tried)]
    if number is None or len(numbers) < 2:
        return 0
    for side, outermost, end in ((HIGH, numbers[-1], span.values[-1]), (LOW, numbers[0], span.values[0])):
        is_continuous = span.listed is None
        is_near = is_continuous and side * (_moved(span, number, side * _NEAR_AN_END) - end) >= 0
        reached = end if is_near else number
        if (is_near or number == outermost) and reached != limit(key, side, span).value:
            return side
    return 0


def beyond(key: str, span: Range, side: int, tried: Sequence[Any]) -> list[Any]:
    """The values that one widening adds on this side, from the nearest outwards. All are within the setting's limits.

    The range's own end comes first if no point has been near it.
    """
    ordered = in_order(span.values)[::side]
    end, outermost = ordered[-1], in_order(tried)[::side][-1]
    last, reached = as_number(end), as_number(outermost)
    assert last is not None and reached is not None
    if span.kind == "choice":
        wanted = [_continued([as_number(value) or 0.0 for value in ordered])]
        is_end_tried = reached == last
    else:
        wanted = [_moved(span, last, side * share) for share in (0.5, 1)]
        is_end_tried = side * (_moved(span, reached, side * _NEAR_AN_END) - last) >= 0
    stop = limit(key, side, span)
    furthest = stop.value if stop.is_accepted else (last + stop.value) / 2
    values = [] if is_end_tried else [end]
    for number in wanted:
        is_allowed = side * (stop.value - number) > 0
        value = _written_like(ordered, span, number if is_allowed else furthest, side)
        if side * ((as_number(value) or 0.0) - last) > 0 and value not in values:
            values.append(value)
    return values


def including(span: Range, values: Sequence[Any]) -> Range:
    """The range, grown to hold these values."""
    if span.kind == "choice":
        return Range(span.kind, [*span.values, *(value for value in values if value not in span.values)])
    return Range(span.kind, [min([*span.values, *values]), max([*span.values, *values])])


def limit(key: str, side: int, span: Range) -> Limit:
    """Where the setting's type ends on this side. Without a bound, 100% ends a percentage, and 0 a positive range."""
    prefix, _, name = key.rpartition(".")
    fields = [
        owner.model_fields[field_names(owner)[name]] for owner in owners(prefix, ()) if name in field_names(owner)
    ]
    closed, open_ = ("le", "lt") if side == HIGH else ("ge", "gt")
    found = [
        Limit(getattr(constraint, kind), kind == closed)
        for field in fields
        for constraint in _constraints(field)
        for kind in (closed, open_)
        if getattr(constraint, kind, None) is not None
    ]
    if found:
        return min(found, key=lambda each: (side * each.value, each.is_accepted))
    ordered = in_order(span.values)
    if side == HIGH:
        return Limit(1, True) if isinstance(ordered[-1], str) else Limit(math.inf, False)
    return Limit(0, True) if (as_number(ordered[0]) or 0) >= 0 else Limit(-math.inf, False)


def _constraints(annotation: Any) -> Iterator[Any]:
    """All that annotates a field or its type, also inside a union such as `Positive | None`."""
    yield annotation
    is_field = isinstance(annotation, FieldInfo)
    for part in [*annotation.metadata, annotation.annotation] if is_field else get_args(annotation):
        yield from _constraints(part)


def _moved(span: Range, number: float, widenings: float) -> float:
    """A number, moved by so many widenings. One is half the range's width, on a log scale at most a factor of 10."""
    low, high = span.values
    if span.kind == "loguniform":
        return number * math.exp(widenings * min(math.log(high / low) / 2, _LONGEST_LOG_STEP))
    return number + widenings * (high - low) / 2


def _continued(numbers: list[float]) -> float:
    """The next number of a list: by its ratios, as in 1, 3, 10, 30, unless its differences are the more even."""
    positive = [number for number in numbers if number > 0]
    if len(positive) >= 2 and numbers[-1] > 0 and is_geometric(positive):
        if len(positive) == 2:
            return positive[-1] ** 2 / positive[-2]
        return positive[-1] * positive[-2] / positive[-3]
    return 2 * numbers[-1] - numbers[-2]


def is_geometric(numbers: Sequence[float]) -> bool:
    """Whether positive numbers, in order, are spread more evenly on a log scale. Two are if one is twice the other."""
    if len(numbers) == 2:
        return max(numbers) >= 2 * min(numbers)

    def unevenness(values: Sequence[float]) -> float:
        gaps = [abs(second - first) for first, second in itertools.pairwise(values)]
        return max(gaps) / min(gaps)

    return unevenness([math.log(number) for number in numbers]) < unevenness(numbers)


def _written_like(ordered: list[Any], span: Range, number: float, side: int) -> Any:
    """A new value in the form of the old ones: a percentage, a whole number, or a float of few digits."""
    if isinstance(ordered[-1], str):
        return f"{100 * number:.4g}%"
    rounded = float(f"{number:.4g}")
    if span.listed is not None and all(isinstance(value, int) for value in ordered) and abs(rounded) >= 1:
        return math.ceil(rounded) if side == HIGH else math.floor(rounded)
    return int(rounded) if span.kind == "int" else rounded
