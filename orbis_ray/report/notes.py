"""The sentences under a table that say what its figures rest on."""

from collections.abc import Callable, Iterable, Sequence

from orbis_ray.evaluation.verdicts import Difference
from orbis_ray.report.blocks import Routine
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult, grouped
from orbis_ray.results.missing_groups import missing_group_notes
from orbis_ray.store.records import Record

_SPLIT_NAMES = {"train": "training", "val": "validation"}
_MOST_VALUES, _MOST_NAMES = 4, 20
_NOT_OF_THE_SETUP = ("host", "threads")
"""What a record says of its environment that is neither hardware nor a library."""


def caption(
    cells: Sequence[CellResult], differences: Iterable[Difference | None], complete: str, tuned: str = ""
) -> list[str]:
    """The two lines under a table in the terminal. `complete` is the file that has all its notes."""
    counts = sorted({len(cell.rows) for cell in cells})
    if counts == [1]:
        first = "One seed gives no interval."
    else:
        first = f"Mean ± sd of {' to '.join(map(str, dict.fromkeys([counts[0], counts[-1]])))} seeds."
    if judged := [difference for difference in differences if difference and difference.interval]:
        is_paired = all(cell.rule != words.GIVEN for cell in cells)
        seeds = "on the seeds that its rows share, " if len(counts) > 1 and is_paired else ""
        first += f" Δ: {seeds}with its 95% interval."
        if any(difference.is_same for difference in judged):
            first += f" same: within {words.margin(judged[0].criteria.margin)}."
    rules = words.listed(_distinct(cell.rule for cell in cells), _MOST_VALUES, "or")
    chosen = f"Tuned: {tuned}. " if tuned else ""
    checkpoint = f"Checkpoint: {rules}. " if has_checkpoints(cells) else ""
    return [first, f"{chosen}{checkpoint}All notes: {complete}."]


def spread_note(cells: Sequence[CellResult]) -> str:
    """What ± stands for."""
    seeds = max(len(cell.rows) for cell in cells)
    if seeds == 1:
        return Routine("One seed gives no interval.")
    if any(len(cell.rows) < seeds for cell in cells):
        over = f"n seeds, or {seeds} where no n is given"
    elif all(len(cell.records) == seeds for cell in cells):
        over = f"n = {seeds} seeds"
    else:
        over = f"the finished seeds of {seeds}"
    return Routine(f"Mean ± sample standard deviation over {over}.")


def has_checkpoints(cells: Sequence[CellResult]) -> bool:
    """Whether a rule chose any checkpoint. Scripts and estimators are fitted once, and have none."""
    trials = [trial for cell in cells for trial in cell.trials.values()]
    return not trials or not all("saved_files" in trial.entry.meta for trial in trials)


def checkpoint_notes(cells: Sequence[CellResult], describe: Callable[[str], str] = words.selection_rule) -> list[str]:
    """The rule that chose most checkpoints, and the rows that have another."""
    if not has_checkpoints(cells):
        return []
    by_rule = grouped(cells, lambda cell: cell.rule)
    usual, *others = sorted(by_rule, key=lambda rule: -len(by_rule[rule]))
    whose = {rule: _rows_with(rule, cells) for rule in others}
    if not all(whose.values()):  # the rule varies along a grid
        return [Routine(f"Checkpoint: {' or '.join(map(describe, by_rule))}.")]
    exceptions = "".join(f"; for {whose[rule]}, {describe(rule)}" for rule in others)
    return [Routine(f"Checkpoint: {describe(usual)}{exceptions}.")]


def _rows_with(rule: str, cells: Sequence[CellResult]) -> str:
    """The shortest words for just the cells with this rule, by name, finder, data set or ρ. Empty if none fit."""

    def names(cell: CellResult) -> list[str]:
        planned = cell.planned
        rows = [
            planned.variant or planned.method,
            planned.method,
            f"rows with{'' if planned.finder else 'out'} a finder",
        ]
        data = [planned.dataset, words.data_name(cell.data)]
        return [*rows, *data, *(f"{row} on {each}" for each in data for row in rows)]

    own = zip(*(names(cell) for cell in cells if cell.rule == rule), strict=True)
    others = zip(*(names(cell) for cell in cells if cell.rule != rule), strict=True)
    exact = (_distinct(these) for these, those in zip(own, others, strict=True) if set(these).isdisjoint(those))
    return words.listed(min(exact, key=len, default=[]), _MOST_NAMES)


def interval_notes(differences: Iterable[Difference | None]) -> list[str]:
    """What the brackets after these differences mean."""
    judged = [difference for difference in differences if difference and difference.interval]
    if not judged:
        return []
    scope = "the seeds"
    if any(difference.covers_test for difference in judged):
        scope += " and the sampling of the test set"
        scope += "" if all(difference.covers_test for difference in judged) else " where predictions were stored"
    found = [f"Differences are paired by seed. Their 95% intervals cover {scope}, and are corrected for their number."]
    criteria = judged[0].criteria
    if criteria.seed_cap:
        found.append(
            f"Seeds were added, up to {criteria.seed_cap}, while a difference was open; the intervals allow for that."
        )
    if any(difference.is_same for difference in judged):
        found.append(f"A difference is “same” if its interval lies within {words.margin(criteria.margin)} of 0.")
    if criteria.seed_cap and len({difference.n for difference in judged}) > 1:
        found.append("A difference uses the n seeds that all its rows share, and a mean all those of its row.")
    return list(map(Routine, found))


def direction_notes(cells: Sequence[CellResult]) -> list[str]:
    """Which of the shown metrics are better when they are lower, if any are."""
    lower = _distinct(
        words.metric_name(metric, cell.data)
        for cell in cells
        for metric in (cell.data.headline, *cell.data.also_shown)
        if metric in cell.data.lower_is_better
    )
    return [f"{words.capitalised(words.listed(lower))}: multiplied by 100; lower is better."] * bool(lower)


def doubt_notes(rows: Iterable[tuple[str, CellResult]], is_ablation: bool = False) -> list[str]:
    """Which of these named rows miss the bounds, are at chance, are not paired, or switch off an add-on."""
    rows = list(rows)
    notes = []
    if beyond := _distinct(f"“{name}”" for name, cell in rows if cell.excess(cell.bounds)):
        bounds = rows[0][1].bounds
        notes.append(f"Not met on validation by {words.listed(beyond, _MOST_NAMES)}: {words.bounds(bounds)}.")
    if at_chance := _distinct(f"“{name}”" for name, cell in rows if cell.is_at_chance):
        notes.append(f"At chance in class-balanced validation accuracy: {words.listed(at_chance, _MOST_NAMES)}.")
    if any(cell.data.rewards_shortcut("test") for _, cell in rows):
        result = "it alone cannot show that a component hurts" if is_ablation else "it alone calls no row worse"
        notes.append(f"The test split is as biased as training and rewards a shortcut, so {result}.")
    most_seeds = max((len(cell.rows) for _, cell in rows if cell.rule != words.GIVEN), default=0)
    outside = (name for name, cell in rows if cell.rule == words.GIVEN and len(cell.rows) != most_seeds)
    if unpaired := _distinct(f"“{name}”" for name in outside):
        notes.append(f"Not paired by seed, but set against the mean of all seeds: {words.listed(unpaired)}.")
    switched_off = [(addon, f"“{name}”") for name, cell in rows for addon in cell.planned.switched_off]
    for addon, same in grouped(_distinct(switched_off), lambda each: each[0]).items():
        notes.append(f"The settings of {words.listed([name for _, name in same], _MOST_VALUES)} switch {addon} off.")
    return notes


def provenance_notes(cells: Sequence[CellResult]) -> list[str]:
    """The notes that end every table of results."""
    routine = map(Routine, [*_bias_label_notes(cells), *_left_out_notes(cells)])
    return [*_group_notes(cells), *routine, *_mixture_notes(cells)]


def _group_notes(cells: Sequence[CellResult]) -> list[str]:
    """The groups that a test split lacks. They are found from the stored labels, so that any plan has them."""
    finished = {cell.planned.data: cell for cell in cells if cell.trials}
    is_one_data_set = len({cell.planned.dataset for cell in cells}) == 1
    notes = []
    for cell in finished.values():
        if task := next(iter(cell.trials.values())).task:
            start = "" if is_one_data_set else f"{cell.planned.dataset}: "
            notes += [start + note for note in missing_group_notes(task, cell.data)]
    return _distinct(notes)


def _bias_label_notes(cells: Sequence[CellResult]) -> list[str]:
    """Which bias labels the rows use, and how many conflicting inputs validation shows them."""
    uses = _distinct(tuple(cell.planned.bias_labels) for cell in cells)
    if len(uses) > 1:
        notes = ["Bias labels: the splits whose true bias labels a row uses."]
    elif splits := [_SPLIT_NAMES.get(split, split) for split in uses[0]]:
        notes = [f"Every row uses bias labels in {words.listed(splits)}."]
    else:
        notes = ["No row uses true bias labels in training or validation."]
    by_dataset, parts = grouped(cells, lambda cell: cell.planned.dataset), []
    for name, same in by_dataset.items():
        by_rho = sorted((cell.data for cell in same if "val" in cell.data.conflicting), key=lambda data: data.rho or 0)
        if counts := _distinct(f"{data.conflicting['val']:,} of {data.counts['val']:,}" for data in by_rho):
            parts.append(words.listed(counts) + f" in {name}" * (len(by_dataset) > 1))
    return notes + [f"Conflicting validation inputs: {'; '.join(parts)}."] * bool(parts)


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


def environments(records: Iterable[Record]) -> dict[str, list[str]]:
    """For each part of the machines that these trials ran on, such as `cpu` or `torch`, its distinct values."""
    facts = _distinct(fact for record in records for fact in record.environment.items())
    return {name: [value for _, value in same] for name, same in grouped(facts, lambda fact: fact[0]).items()}


def _mixture_notes(cells: Sequence[CellResult]) -> list[str]:
    """A warning if the trials ran on different hardware or versions of a library, which can move a figure."""
    found = environments(record for cell in cells for record in cell.records.values())
    mixed = [
        f"{name} {words.listed(values, _MOST_VALUES)}"
        for name, values in found.items()
        if len(values) > 1 and name not in _NOT_OF_THE_SETUP
    ]
    return [f"The rows did not all run alike: {'; '.join(mixed)}."] * bool(mixed)


def _distinct(items: Iterable) -> list:
    return list(dict.fromkeys(items))
