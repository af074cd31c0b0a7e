"""The looks of `seeds: auto`: the numbers of seeds at which contrasts are judged, and what each may spend of the 5%.

Neither depends on the cap or on any result. The shares add up to 1, so the error rate holds whichever look a contrast
ends at, for whatever reason, and also when a sweep is continued under a higher cap.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import TypeVar

Row = TypeVar("Row", bound=Hashable)

_SHARES = {3: 0.2, 5: 0.25, 8: 0.2, 12: 0.15, 20: 0.12, 30: 0.04, 50: 0.02, 100: 0.01, 200: 0.01}
FIRST_LOOK, LAST_LOOK = min(_SHARES), max(_SHARES)
DEFAULT_CAP = 20
_BETWEEN_LOOKS = 0.5
"""A cap or a failed seed can leave a contrast between two looks. It then gets this much of the next look's share,
which the overlap of neighbouring looks pays for: `benchmarks/verdicts.py` measures a look after every seed."""


def share_of_error_rate(seeds: int) -> float:
    """The part of the error rate that a contrast with so many seeds is judged at."""
    if seeds in _SHARES:
        return _SHARES[seeds]
    return _BETWEEN_LOOKS * _SHARES[_next_look(seeds, LAST_LOOK)]


def next_wave(open_contrasts: Iterable[Collection[Row]], seeds: Mapping[Row, int], cap: int) -> dict[Row, int]:
    """The rows that need more than the `seeds` they have, with the number that takes each open contrast a look on."""
    wanted: dict[Row, int] = {}
    for rows in open_contrasts:
        look = _next_look(min(seeds[row] for row in rows), cap)
        wanted |= {row: look for row in rows if look > wanted.get(row, seeds[row])}
    return wanted


def _next_look(seeds: int, cap: int) -> int:
    """The number of seeds at the look after this many, and at most `cap`."""
    return min([cap, *(look for look in _SHARES if look > seeds)])
