"""A verdict as tables write it: in words for people, and as the last columns of a CSV file."""

from typing import Any

from orbis_ray.evaluation.verdicts import Difference
from orbis_ray.report.blocks import Value

VERDICT_COLUMNS = ("diff", "diff_low", "diff_high", "verdict", "stopped")


def verdict_value(difference: Difference, lower_is_better: bool) -> Value:
    """The verdict in its tone. An unclear one says what stands in the way."""
    verdict = difference.verdict(lower_is_better)
    if difference.interval is None:
        return Value("one seed cannot tell", verdict)
    if difference.is_identical:
        return Value("same: identical trials", verdict)
    if verdict != "unclear":
        return Value(verdict, verdict)
    if difference.is_confounded and difference.sign:
        return Value("unclear: test rewards a shortcut", verdict)
    if difference.test_too_small:
        return Value("unclear: test set too small", verdict)
    if difference.is_at_cap:
        return Value(f"unclear at the cap of {difference.criteria.seed_cap} seeds", verdict)
    return Value("unclear" if difference.criteria.seed_cap else "unclear: try seeds: auto", verdict)


def verdict_fields(difference: Difference | None, lower_is_better: bool) -> list[Any]:
    """The values under `VERDICT_COLUMNS`."""
    if difference is None:
        return [None] * len(VERDICT_COLUMNS)
    low, high = difference.interval or (None, None)
    return [difference.mean, low, high, difference.verdict(lower_is_better), _why_stopped(difference)]


def _why_stopped(difference: Difference) -> str | None:
    """Why `seeds: auto` adds no more seeds for this contrast. None with fixed seeds, and while it is open."""
    if difference.criteria.seed_cap is None:
        return None
    if difference.sign:
        return "verdict"
    if difference.is_same:
        return "same"
    if difference.test_too_small:
        return "test set too small"
    return "cap" if difference.is_at_cap else None
