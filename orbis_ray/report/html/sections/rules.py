"""What each rule for choosing a checkpoint would have given."""

from orbis_ray.evaluation.rules import INFERRED, LAST, best_point
from orbis_ray.report.blocks import MOST_ROWS, Band, Block, Row, Table, Value
from orbis_ray.report.html.sections.shortlist import rows_per_band
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult, grouped
from orbis_ray.results.rows import Results
from orbis_ray.results.statistics import estimate
from orbis_ray.results.summary import Summary
from orbis_ray.store.plans import PlannedRow

_RULES = (
    LAST,
    *(f"val_{metric}" for metric in ("overall", "balanced", "worst_class")),
    INFERRED,
    *(f"val_{metric}" for metric in ("conflict_balanced", "unbiased", "worst_group")),
)


def checkpoint_rules(summary: Summary) -> list[Block]:
    """One table with a column for each rule that the data can give, and one for the oracle."""
    most = rows_per_band(len(summary.contests))
    shown = [(contest, contest.shortlist(most)) for contest in summary.contests[:MOST_ROWS]]
    cells = [line.cell for _, lines in shown for line in lines]
    rules = dict.fromkeys([*_RULES, *(cell.rule for cell in cells if cell.rule != words.GIVEN)])
    means = {(cell, rule): _mean(summary.results, cell, rule) for cell in cells for rule in rules}
    possible = [rule for rule in rules if any(means[cell, rule] is not None for cell in cells)]
    if len(possible) < 2:
        return []

    def values(cell: CellResult) -> list[Value]:
        oracle = cell.estimate(f"oracle_{cell.headline}")
        found = [_value(means[cell, rule])._replace(bold=rule == cell.rule) for rule in possible]
        return [*found, _value(oracle.mean if oracle else None)._replace(tone="quiet")]

    bands = [
        Band(contest.title, [Row((line.name,), values(line.cell)) for line in lines])
        for contest, lines in shown
        if lines
    ]
    notes = [
        "The headline on test, as a mean over seeds at each row's chosen settings. Bold is the rule in use.",
        "Picking a rule by this table would be choosing on test.",
        "orbis-ray report --select RULE redoes every table, the choice of settings included.",
    ]
    notes += [f"{len(cells)} of {len(summary.lines):,} rows are shown."] * (len(cells) < len(summary.lines))
    headers = [*(rule.removeprefix("val_").replace("_", "_\n", 1) for rule in possible), "oracle"]
    spanning = [(text, len(same)) for text, same in grouped(possible, lambda rule: "val_…" * (rule != LAST)).items()]
    return [Table("Checkpoint rules compared", ["row"], headers, bands, notes, [*spanning, ("", 1)])]


def _value(mean: float | None) -> Value:
    return Value(words.NOTHING, "quiet") if mean is None else Value(words.percent(mean))


def _mean(results: Results, cell: CellResult, rule: str) -> float | None:
    """The cell's mean headline under that rule. None unless every finished seed can give it."""
    scores = [_score(results, cell, row, rule) for row in cell.finished_rows]
    found = estimate(score for score in scores if score is not None)
    return found.mean if found and found.n == len(scores) else None


def _score(results: Results, cell: CellResult, row: PlannedRow, rule: str) -> float | None:
    record, trial = cell.records[row.seed], results.trial(row)
    if rule == cell.rule:
        return record.metrics.get(cell.headline)
    if trial is None or trial.is_rule_fixed:
        return None
    if rule == INFERRED:
        viewed = results.record(row, rule) if row.finder else None
        return viewed.metrics.get(cell.headline) if viewed else None
    if rule != LAST and rule not in record.curve[-1]:
        return None
    return record.curve[best_point(record.curve, rule, cell.data.lower_is_better)].get(cell.headline)
