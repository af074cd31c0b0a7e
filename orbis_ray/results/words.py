"""How settings, metrics and numbers are written for people. All of it is plain text, which each view escapes."""

import json
import re
from collections.abc import Sequence
from typing import Any

from orbis_ray.evaluation.bounds import Bound, bounds_of, score_of
from orbis_ray.evaluation.verdicts import Difference
from orbis_ray.results.statistics import Estimate
from orbis_ray.store.plans import DataSummary

NOTHING = "–"
MEAN_OVER_RHO = "mean over ρ"
GIVEN = "given"
"""The word for the checkpoint rule of a row that is a file of predictions."""

_SYMBOLS = {"rho": "ρ", "orbis.tau": "τ", "orbis.lambda": "λ", "orbis.kappa": "κ"}
_METRICS = {
    "overall": "overall accuracy",
    "balanced": "class-balanced accuracy",
    "unbiased": "unbiased accuracy",
    "aligned": "aligned accuracy",
    "conflicting": "conflicting accuracy",
    "worst_group": "worst-group accuracy",
    "conflict_balanced": "conflict-balanced accuracy",
    "train_weighted": "train-weighted accuracy",
    "worst_class": "worst-class accuracy",
    "inferred": "accuracy over inferred groups",
    "auroc": "AUROC",
    "macro_f1": "macro F1",
    "equalised_odds_gap": "equalised-odds gap",
    "parity_gap": "demographic-parity gap",
    "opportunity_gap": "equal-opportunity gap",
    "gap_all": "gap for all biases",
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


def one_line(text: str) -> str:
    """The text with a space for each run of control characters."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def capitalised(text: str) -> str:
    """The text as the start of a sentence."""
    return text if text.startswith("mAP") else text[:1].upper() + text[1:]


def clipped(text: str, most: int) -> str:
    """The text cut to so many characters. It keeps the end, which is where paths and model names differ."""
    return text if len(text) <= most else f"…{text[1 - most :]}"


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cause(error: str) -> str:
    """A text that is equal for errors that differ only in the trial's own log and temporary folder."""
    return re.sub(r"logs/[0-9a-f]+\.log|orbis-command-\w+", "", error)


def listed(parts: list[str], most: int = 8, last: str = "and") -> str:
    """The parts in a sentence, as in "a, b and c". Beyond `most`, the rest are only counted."""
    parts = parts if len(parts) <= most else [*parts[: most - 1], f"{len(parts) - most + 1:,} more"]
    return f" {last} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def setting_name(name: str) -> str:
    """The papers' symbol for a setting, or else its dotted name."""
    return _SYMBOLS.get(name, name)


def setting_value(name: str, value: Any) -> str:
    """A setting's value as a sweep file would give it."""
    if value is None:
        return NOTHING
    if name == "rho":
        return f"{100 * value:.10g}%"
    if isinstance(value, float):
        return f"{value:.10g}"
    return one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def setting(name: str, value: Any) -> str:
    """A setting with its value, as in "ρ = 1%"."""
    return f"{setting_name(name)} = {setting_value(name, value)}"


def rounded(name: str, value: Any) -> str:
    """A setting's value, with the digits of a sampled number cut to three."""
    if not isinstance(value, float):
        return setting_value(name, value)
    if 0.99 < value < 1:  # such as a decay, whose distance from 1 is what counts
        return setting_value(name, 1 - float(f"{1 - value:.3g}"))
    return setting_value(name, float(f"{value:.3g}"))


def data_name(data: DataSummary) -> str:
    """A data set with its ρ, as in "cmnist at ρ = 1%"."""
    return data.dataset + ("" if data.rho is None else f" at {setting('rho', data.rho)}")


def further_test_splits(data: DataSummary) -> list[str]:
    """The splits beside `test` that are scored and decide nothing."""
    return [split for split in data.counts if split not in ("train", "val", "test")]


def split_and_metric(metric: str, data: DataSummary) -> tuple[str, str]:
    """The two parts of a name such as `night_overall`. The first is empty for a metric of the main test split."""
    named = [split for split in further_test_splits(data) if metric.startswith(f"{split}_")]
    split = max(named, key=len, default="")
    return split, metric.removeprefix(f"{split}_")


def on_shown_split(metric: str, data: DataSummary) -> str:
    """The name of a metric on the split that the report is about, as in `night_parity_gap` for `parity_gap`."""
    if data.shown_split == "test":
        return metric
    return f"{data.shown_split}_{split_and_metric(metric, data)[1]}"


def metric_name(metric: str, data: DataSummary | None = None) -> str:
    """A metric, given without `val_` or `test_`, in words. `data` has the names behind those that end in a number."""
    split, plain = split_and_metric(metric, data) if data else ("", metric)
    if split:
        return f"{metric_name(plain, data)} on {one_line(split)}"
    if data and metric == "opportunity_gap":
        return f"{_METRICS[metric]} for {one_line(data.classes[data.positive])}"
    kind, _, place = metric.partition("_")
    if data and kind in ("domain", "gap") and place.isdecimal():
        start, names = ("accuracy on", data.bias_values) if kind == "domain" else ("gap for", list(data.biases))
        if int(place) < len(names):
            return f"{start} {one_line(names[int(place)])}"
    return _METRICS.get(metric) or re.sub(r"\bmap\b", "mAP", metric.replace("_", " "))


def checkpoint(select: str) -> str:
    """The checkpoint that a rule takes."""
    named = {GIVEN: "whichever made the file of predictions", "last": "the last step"}
    if select in named:
        return named[select]
    best = f"the best validation {metric_name(score_of(select).removeprefix('val_'))}"
    return f"{best} with {bounds(bounds_of(select))}" if bounds_of(select) else best


def bounds(limits: Sequence[Bound]) -> str:
    """Bounds in words, as in "demographic-parity gap at most 5%"."""
    return listed(
        [
            f"{metric_name(each.metric)} at {'most' if each.is_upper else 'least'} {100 * each.limit:.10g}%"
            for each in limits
        ]
    )


def selection_rule(select: str) -> str:
    """The checkpoint that a rule takes, with the setting that asks for it."""
    return checkpoint(select) if select == GIVEN else f"{checkpoint(select)} (select: {score_of(select)})"


def percent(fraction: float, sign: str = "", digits: int = 1) -> str:
    """A fraction in percent, without the % sign."""
    return f"{100 * fraction:{sign}z.{digits}f}".replace("-", "−")


def mean_and_sd(estimate: Estimate) -> str:
    """An estimate in percent, as in "52.0 ± 1.1"."""
    return percent(estimate.mean) + ("" if estimate.sd is None else f" ± {percent(estimate.sd)}")


def bound(fraction: float) -> str:
    """One end of an interval in points. Near 0 it gets another digit, to show its side of 0."""
    return percent(fraction, digits=2 if 1e-9 < abs(fraction) < 5e-4 else 1)


def margin(fraction: float) -> str:
    """The margin of `same`, as in "1 point"."""
    points = f"{100 * fraction:.10g}"
    return f"{points} point" if points == "1" else f"{points} points"


def mean_and_interval(difference: Difference) -> str:
    """A difference in points, as in "+2.0 [0.04, 4.0]"."""
    bounds = ", ".join(map(bound, difference.interval or ()))
    return percent(difference.mean, "+") + (f" [{bounds}]" if bounds else "")


def duration(seconds: float) -> str:
    """A time in seconds, minutes or hours, whichever reads best."""
    if seconds < 100:
        return f"{seconds:.1f} s" if 0 < seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
