"""Bounds on validation metrics, which `subject_to` adds to the rules that choose checkpoints and cells.

A rule with bounds is still one text, as in "val_overall if parity_gap <= 0.05", so it goes wherever a rule does.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

_BOUND = re.compile(r"(\w+) (<=|>=) (-?\d+(?:\.\d+)?(?:e[+-]\d+)?)")
_ROUNDING = 1e-12


class Bound(NamedTuple):
    """The most that a validation metric may be or, if higher is better, the least."""

    metric: str
    is_upper: bool
    limit: float

    def __str__(self) -> str:
        return f"{self.metric} {'<=' if self.is_upper else '>='} {self.limit:.10g}"

    @property
    def column(self) -> str:
        """The validation column that it applies to."""
        return f"val_{self.metric}"

    def excess(self, point: Mapping[str, float]) -> float:
        """How far an evaluation is beyond the bound; 0 if it meets it."""
        beyond = point[self.column] - self.limit if self.is_upper else self.limit - point[self.column]
        return beyond if beyond > _ROUNDING else 0.0


def with_bounds(rule: str, bounds: Sequence[Bound]) -> str:
    """The rule under these bounds. One that is no validation score, such as `last`, has nothing to choose among."""
    if not bounds or not rule.startswith("val_"):
        return rule
    return f"{score_of(rule)} if {' and '.join(map(str, bounds))}"


@lru_cache(maxsize=256)
def bounds_of(rule: str) -> tuple[Bound, ...]:
    """The bounds that are written in a rule."""
    matches = [_BOUND.fullmatch(text) for text in rule.partition(" if ")[2].split(" and ")]
    if not all(matches):
        return ()
    return tuple(Bound(match[1], match[2] == "<=", float(match[3])) for match in matches if match)


def score_of(rule: str) -> str:
    """The rule without its bounds."""
    return rule.partition(" if ")[0] if bounds_of(rule) else rule


def columns_of(rule: str) -> list[str]:
    """The columns that a rule reads: its score's, and then those of its bounds."""
    return [score_of(rule), *(bound.column for bound in bounds_of(rule))]
