"""The sentences under a table that say what its figures rest on."""

from collections.abc import Callable, Iterable, Sequence

from orbis_ray.evaluation.verdicts import Difference
from orbis_ray.report import words
from orbis_ray.report.cells import CellResult, grouped

_SPLIT_NAMES = {"train": "training", "val": "validation"}
_MOST_VALUES = 4
_NOT_OF_THE_SETUP = ("host", "threads")
"""What a record says of its environment that is neither hardware nor a library."""


def spread_note(cells: Sequence[CellResult]) -> str:
    """What ± stands for."""
    seeds = max(len(cell.rows) for cell in cells)
    if seeds == 1:
        return "One seed gives no interval."
    is_whole = all(len(cell.records) == seeds for cell in cells)
    over = f"n = {seeds} seeds" if is_whole else f"the finished seeds of {seeds}"
    return f"Mean ± sample standard deviation over {over}."


def checkpoint_note(cells: Sequence[CellResult], describe: Callable[[str], str] = words.selection_rule) -> str:
    """The rule that chose most checkpoints, and the rows that have another."""
    by_rule = grouped(cells, lambda cell: cell.rule)
    usual, *others = sorted(by_rule, key=lambda rule: -len(by_rule[rule]))
    if any("select" in cell.planned.swept for cell in cells):
        return f"Checkpoint: {' or '.join(map(describe, by_rule))}."
    names = {rule: _distinct(cell.planned.variant or cell.planned.method for cell in by_rule[rule]) for rule in others}
    exceptions = "".join(f"; for {words.listed(names[rule], _MOST_VALUES)}, {describe(rule)}" for rule in others)
    return f"Checkpoint: {describe(usual)}{exceptions}."


def interval_notes(differences: Iterable[Difference | None]) -> list[str]:
    """What the brackets after these differences mean."""
    covers = {gap.covers_test for gap in differences if gap and gap.interval}
    scope = "the seeds and the sampling of the test set"
    scope = scope if covers == {True} else f"{scope} where predictions were stored" if True in covers else "the seeds"
    note = f"Differences are paired by seed. Their 95% intervals cover {scope}, and are corrected for their number."
    return [note] * bool(covers)


def direction_notes(cells: Sequence[CellResult]) -> list[str]:
    """Empty unless a shown metric is better when it is lower."""
    lower = _distinct(
        words.metric_name(metric, cell.data)
        for cell in cells
        for metric in (cell.data.headline, *cell.data.also_shown)
        if metric in cell.data.lower_is_better
    )
    return [f"{words.capitalised(words.listed(lower))}: multiplied by 100; lower is better."] * bool(lower)


def provenance_notes(cells: Sequence[CellResult]) -> list[str]:
    """The notes that end every table of results."""
    return [*_bias_label_notes(cells), *_left_out_notes(cells), *_mixture_notes(cells)]


def _bias_label_notes(cells: Sequence[CellResult]) -> list[str]:
    """Which bias labels the rows use, and how many conflicting inputs validation shows them."""
    uses = _distinct(tuple(cell.planned.bias_labels) for cell in cells)
    if len(uses) > 1:
        notes = ["Bias labels: the splits whose true bias labels a row uses."]
    elif splits := [_SPLIT_NAMES.get(split, split) for split in uses[0]]:
        notes = [f"Every row uses bias labels in {words.listed(splits)}."]
    else:
        notes = ["No row uses true bias labels in training or validation."]
    counts = _distinct(
        f"{cell.data.conflicting['val']:,} of {cell.data.counts['val']:,}"
        for cell in sorted(cells, key=lambda cell: (cell.planned.dataset, cell.planned.rho or 0))
        if "val" in cell.data.conflicting
    )
    return notes + [f"Conflicting validation inputs: {words.listed(counts)}."] * bool(counts)


def _left_out_notes(cells: Sequence[CellResult]) -> list[str]:
    """The inputs that the data sets hold and the figures do not rest on."""
    data = list({cell.planned.data: cell.data for cell in cells}.values())
    kinds = {
        "copies": "Left out as copies of held-out inputs",
        "unreadable": "Left out as unreadable",
        "unknown_bias": "In no group, since their bias value is not known",
    }
    found = []
    for field, start in kinds.items():
        counts = {
            words.data_name(each): [f"{n:,} {_SPLIT_NAMES.get(split, split)}" for split, n in by_split.items() if n]
            for each in data
            if any((by_split := getattr(each, field)).values())
        }
        parts = [words.listed(own) + f" in {name}" * (len(data) > 1) for name, own in counts.items()]
        found += [f"{start}: {words.listed(parts, _MOST_VALUES)}."] * bool(parts)
    return found


def _mixture_notes(cells: Sequence[CellResult]) -> list[str]:
    """Empty unless the trials ran on different hardware or versions of a library, which can move a figure."""
    machines = [record.environment for cell in cells for record in cell.records.values()]
    found = {
        name: _distinct(machine[name] for machine in machines if name in machine)
        for name in _distinct(name for machine in machines for name in machine if name not in _NOT_OF_THE_SETUP)
    }
    mixed = [f"{name} {words.listed(values, _MOST_VALUES)}" for name, values in found.items() if len(values) > 1]
    return [f"The rows did not all run alike: {'; '.join(mixed)}."] * bool(mixed)


def _distinct(items: Iterable) -> list:
    return list(dict.fromkeys(items))
