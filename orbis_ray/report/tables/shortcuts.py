"""The test for shortcuts as tables: the cues, each line's reliance, and the scores with the shortcuts broken."""

from typing import Any

from orbis_ray.report import notes
from orbis_ray.report.blocks import MOST_ROWS, Band, Routine, Row, Table, Tone, Value
from orbis_ray.report.cue_sentences import cue_name, tested, why_no_shortcut, with_interval
from orbis_ray.report.tables.cells import mean_value
from orbis_ray.results import words
from orbis_ray.results.statistics import estimate
from orbis_ray.results.summary import Contest, Summary, SummaryLine
from orbis_ray.shortcuts import conclusions, linear_rule
from orbis_ray.store.cues import CueFinding, CueTest, Measured
from orbis_ray.store.plans import DataSummary

_TONES: dict[str, Tone] = {"shortcut": "worse", "present": "", "absent": "quiet", "cannot tell": "unclear"}
_COLUMNS = ["cue", "strength", "reliance", "conclusion", "reliance_low", "reliance_high", "strength_low"]
_COLUMNS += ["strength_high", "class", "class_strength", "accuracy_without", "reference", "dataset", "rho", "note"]


def shortcut_rows(summary: Summary) -> tuple[list[str], list[list[Any]]]:
    """The columns and rows of `shortcuts.csv`. Figures are fractions, and what is not known is None."""
    rows = []
    for _, data, test in tested(summary):
        for each in test.findings:
            reliance = each.reliance.mean if each.reliance else None
            rows.append(
                [
                    *(each.name, each.strength.mean, reliance, each.conclusion),
                    *(_bounds(each.reliance, -1) if each.reliance else (None, None)),
                    *_bounds(each.strength, 0),
                    *(data.classes[each.marked_class], each.class_strength.mean, each.without and each.without.mean),
                    *(test.reference or None, data.dataset, data.rho),
                    why_no_shortcut(each, test) if each.obstacle else None,
                ]
            )
    return _COLUMNS, rows


def _bounds(measured: Measured, least: float) -> tuple[float, float]:
    return max(least, measured.low()), min(1.0, measured.high())


def cues_table(title: str, data: DataSummary, test: CueTest) -> Table:
    """Each cue's strength, the reference's reliance on it, and the conclusion."""
    has_many_classes = len(data.classes) > 2

    def row(finding: CueFinding) -> Row:
        low, high = _bounds(finding.strength, 0)
        values = [Value(f"{finding.strength.mean:.2f} [{low:.2f}, {high:.2f}]", shade=finding.strength.mean)]
        if has_many_classes:
            marked = words.clipped(words.one_line(data.classes[finding.marked_class]), 24)
            values.append(Value(f"{marked}: {finding.class_strength.mean:.2f}"))
        values += [_measured(finding.reliance), _measured(finding.without)]
        echo = f", through {cue_name(finding.echo_of)}" if finding.echo_of and finding.obstacle else ""
        values.append(Value(finding.conclusion + echo, _TONES[finding.conclusion]))
        return Row((words.one_line(finding.name),), values)

    headers = ["strength", "reliance (points)", "without it (%)", "conclusion"]
    remarks = [
        f"Strength: how well a linear rule on the cue alone tells the class of {test.rows:,} training inputs, "
        "cross-validated, from 0 for chance to 1.",
        f"Reliance: the validation accuracy that “{words.one_line(test.reference)}” loses when the cue comes from an "
        "input of another class, and not from another of the same class.",
        "Without it: the validation accuracy of that row when it is trained, and scored, with the cue broken.",
        f"A shortcut needs a strength of {linear_rule.STRONG}, reliance, and a model without it that learns the task.",
        "Brackets hold 95% intervals.",
    ]
    if not test.reference:
        del remarks[1:3]
    if has_many_classes:
        headers.insert(1, "for its best class")
        remarks.append(f"A strength of {linear_rule.STRONG_FOR_A_CLASS} for one class counts too.")
    if test.left_out:
        remarks.append(f"A first look found {test.left_out:,} more to be weaker than these.")
    table = Table(title, ["cue"], headers, [Band("", list(map(row, test.findings)))], remarks)
    return table.shortened("shortcuts.csv", 15)


def _measured(measured: Measured | None) -> Value:
    return Value(with_interval(measured)) if measured else Value(words.NOTHING, "quiet")


def reliance_table(summary: Summary, contest: Contest, data: DataSummary, test: CueTest) -> list[Table]:
    """How much each line relies on each cue that was tried, if any was."""
    places, rows = conclusions.probed(test.findings), []
    for line in (line for line in contest.shortlist(MOST_ROWS) if line.cell.data is data):
        found = [summary.swapped.reliance(line.cell, place) for place in places]
        if any(found):
            rows.append(Row((line.name,), list(map(_measured, found))))
    headers = [words.one_line(test.findings[place].name) for place in places]
    note = "On validation, averaged over seeds. The 95% intervals cover the sampling of the inputs."
    title = "Accuracy lost when the cue comes from another class, in points"
    return [Table(title, ["row"], headers, [Band("", rows)], [note])] if rows else []


def broken_tables(summary: Summary) -> list[Table]:
    """For each data set with a shortcut: every line's score as it is, and with the shortcuts broken."""
    tables: list[Table] = []
    for contest, data, test in tested(summary):
        lines = [line for line in contest.lines if line.cell.data is data and line.cell.records]
        if not any(line.broken for line in lines):
            continue
        seeds = max(len(line.cell.rows) for line in lines)
        headers = ["test, as it is", "test, broken", "validation, broken"]
        has_baseline = any(line.broken_difference for line in lines)
        if has_baseline:
            name = words.one_line(summary.results.plan.baseline or "")
            headers.insert(2, f"Δ from {name}" + (" [95%]" if seeds > 1 else ""))
        rows = [Row((line.name,), _broken_values(summary, line, seeds, has_baseline)) for line in lines]
        cues = words.listed(list(map(cue_name, test.shortcuts)))
        remarks = [
            Routine(f"Broken: class-balanced accuracy when each input has {cues} of an input of a random class."),
            *notes.interval_notes(line.broken_difference for line in lines),
        ]
        title = f"Score (%) on {contest.title} with the shortcut broken"
        tables.append(Table(title, ["row"], headers, [Band("", rows)], remarks, label=f"broken-{len(tables) + 1}"))
    return tables


def _broken_values(summary: Summary, line: SummaryLine, seeds: int, has_baseline: bool) -> list[Value]:
    values = [mean_value(line.cell, line.cell.headline, seeds)]
    for split in ("test", "val"):
        found = estimate(summary.swapped.broken(line.cell.rows, split).values.values())
        values.append(Value(words.mean_and_sd(found)) if found else Value(words.NOTHING, "quiet"))
    if has_baseline:
        gap = line.broken_difference
        verdict = gap.verdict() if gap and gap.interval else ""
        values.insert(2, Value(words.mean_and_interval(gap) if gap else "", verdict, verdict=verdict))
    return values
