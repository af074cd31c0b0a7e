"""Where the values of a setting lie along the axis of a chart, and how they are labelled."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from orbis_ray.results import words

Ticks = list[tuple[float, str]]

_LOG_RATIO = 8
_CHARACTERS_ACROSS = 56
_LONGEST_LABEL = 8
"""In characters, unless few values leave more room."""
_SLANTED_WIDTH = 2.5
"""The room along the axis that a slanted label needs, in characters."""


def placed(values: Mapping[str, Any]) -> tuple[dict[str, float], bool]:
    """Where each value lies, by its text and from left to right, and whether the scale is logarithmic."""
    if values and all(type(value) in (int, float) for value in values.values()):
        values = dict(sorted(values.items(), key=lambda item: item[1]))
        positive = [value for value in values.values() if value > 0]
        if not positive or positive[-1] / positive[0] < _LOG_RATIO:
            return values, False
        if len(positive) == len(values):
            return {text: math.log(value) for text, value in values.items()}, True
    return {text: place for place, text in enumerate(values)}, False


def ticks_at(places: Mapping[str, float]) -> Ticks:
    """A tick for every value. One that lies too close to the last label for even a slanted one has none."""
    reach = max(places.values()) - min(places.values())
    longest = max(_LONGEST_LABEL, _CHARACTERS_ACROSS // len(places) - 1)
    ticks, labelled = [], -math.inf
    for text, place in places.items():
        has_room = (place - labelled) * _CHARACTERS_ACROSS >= reach * _SLANTED_WIDTH
        ticks.append((place, words.clipped(text, longest) if has_room else ""))
        if has_room:
            labelled = place
    return ticks


def are_crowded(ticks: Sequence[tuple[float, str]]) -> bool:
    """Whether some labels would touch unless they are slanted."""
    reach = ticks[-1][0] - ticks[0][0]
    labelled = [tick for tick in ticks if tick[1]]
    return any(
        (right - left) * _CHARACTERS_ACROSS < reach * (1 + (len(first) + len(second)) / 2)
        for (left, first), (right, second) in itertools.pairwise(labelled)
    )
