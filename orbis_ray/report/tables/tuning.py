"""What tuning tried and chose for each line of the summary, and what it cost: `tuning.*` and `compute.*`."""

from collections.abc import Mapping, Sequence
from typing import Any

from orbis_ray.report.blocks import Band, Routine, Row, Table, Value
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult, grouped
from orbis_ray.results.costs import Cost, LineCost
from orbis_ray.results.summary import Summary, SummaryLine
from orbis_ray.results.tuning import LineTuning, TunedSetting
from orbis_ray.spec import edges

Tunings = Mapping[CellResult, LineTuning]
Costs = Mapping[CellResult, LineCost]
CsvRows = tuple[list[str], list[list[Any]]]

ON_EDGE, OUTSPENT = "†", "‡"
_MOST_NAMED = 4
_COST_PARTS = ("trial", "earlier", "tuning")


def marks(tuning: LineTuning) -> str:
    """What follows a line's score in the summary, where its tuning leaves a doubt."""
    found = [ON_EDGE] if tuning.on_edges else []
    if tuning.outspent_by:
        found.append(OUTSPENT)
    return "".join(found)


def mark_notes(named: Sequence[tuple[str, LineTuning]], tunings: Tunings) -> list[str]:
    """The meaning of each mark that these lines have, with the lines' own facts."""
    notes = edge_notes([(name, tuning.on_edges) for name, tuning in named])
    outspent = [
        f"{name} had {words.counted(tuning.budget, 'point')} against {tunings[rival.cell].budget:,} for {rival.name}"
        for name, tuning in named
        if (rival := tuning.outspent_by)
    ]
    if outspent:
        notes.append(f"{OUTSPENT} Tuned less than a line that beats it: {_some(outspent)}.")
    return notes


def edge_notes(named: Sequence[tuple[str, Sequence[TunedSetting]]]) -> list[str]:
    """The note on the lines that won on an edge, given each line's name and its settings that did."""
    facts = [f"{name} at {' and '.join(map(_edge_text, settings))}" for name, settings in named if settings]
    return [f"{ON_EDGE} Won on an edge, so may do better beyond it: {_some(facts)}."] if facts else []


def tuning_rows(summary: Summary, tunings: Tunings) -> CsvRows:
    """The columns and rows of `tuning.csv`. A line without a tuned setting has one row, whose setting is empty."""
    names, rows = _name_columns(summary), []
    for line in summary.lines:
        tuning = tunings[line.cell]
        start = _names(line, names)
        for each in tuning.settings:
            listed = each.span.values if each.span and each.span.kind == "choice" else None
            found = [each.name, *each.ends, tuning.points, each.chosen, bool(each.edge), listed]
            rows.append([*start, *found, tuning.score])
        if not tuning.settings:
            rows.append([*start, None, None, None, tuning.points, None, False, None, None])
    return [*names, "setting", "low", "high", "points", "chosen", "at_edge", "values", "validation"], rows


def tuning_table(summary: Summary, tunings: Tunings) -> Table:
    """For each line and setting: the range, the chosen value, and the line's number of points."""

    def rows(line: SummaryLine) -> list[Row]:
        tuning = tunings[line.cell]
        score = words.NOTHING if tuning.score is None else words.percent(tuning.score)
        described = [(words.setting_name(each.name), range_text(each), chosen_text(each)) for each in tuning.settings]
        first, *others = described or [(words.NOTHING,) * 3]
        found = [Row((line.name, *first[:2]), [Value(first[2]), Value(f"{tuning.points:,}"), Value(score)])]
        return found + [Row(("", name, span), [Value(chosen), Value(""), Value("")]) for name, span, chosen in others]

    notes = [Routine("A point is one set of values. The last column is the score on which the chosen point won.")]
    if any(tunings[line.cell].on_edges for line in summary.lines):
        notes.append(Routine(f"{ON_EDGE} On an edge of what was tried."))
    bands = [Band(heading, [row for line in lines for row in rows(line)]) for heading, lines in _by_data(summary)]
    headers = ["chosen", "points", "validation (%)"]
    return Table("What was tried, and what validation chose", ["row", "setting", "range"], headers, bands, notes)


def range_text(setting: TunedSetting) -> str:
    """What a setting was chosen from, as in "0.001 to 1 (log)" or "adam, sgd"."""
    if (span := setting.span) is None:
        return "as in the full method"
    ordered = edges.in_order(span.values)
    if span.kind == "choice" and (len(span.values) <= _MOST_NAMED or len(ordered) < len(span.values)):
        values = [*ordered, *(value for value in span.values if edges.as_number(value) is None)]
        return ", ".join(words.rounded(setting.name, value) for value in values)
    low, high = (words.rounded(setting.name, end) for end in setting.ends)
    detail = {"choice": f" ({len(ordered)} values)", "loguniform": " (log)"}.get(span.kind, "")
    return f"{low} to {high}{detail}"


def chosen_text(setting: TunedSetting) -> str:
    """A setting's chosen value, marked if it lies on an edge."""
    return words.rounded(setting.name, setting.chosen) + (ON_EDGE if setting.edge else "")


def compute_rows(summary: Summary, costs: Costs) -> CsvRows:
    """The columns and rows of `compute.csv`."""
    names, rows = _name_columns(summary), []
    figures = [f"{part}_{name}" for part in _COST_PARTS for name in Cost._fields]
    for line in summary.lines:
        if cost := costs.get(line.cell):
            found = [figure for part in _COST_PARTS for figure in _rounded(getattr(cost, part))]
            rows.append([*_names(line, names), cost.parameters, *found, cost.tuning_trials, len(line.cell.records)])
    return [*names, "parameters", *figures, "tuning_trials", "n"], rows


def compute_table(summary: Summary, costs: Costs) -> Table:
    """For each line: the size of its network, and the steps and seconds of a trial, of earlier stages and of tuning."""

    def row(line: SummaryLine, cost: LineCost) -> Row:
        figures = [cost.parameters, *cost.trial, *cost.earlier, cost.tuning_trials, *cost.tuning]
        return Row((line.name,), list(map(_figure, figures)))

    bands = [
        Band(heading, [row(line, costs[line.cell]) for line in lines if line.cell in costs])
        for heading, lines in _by_data(summary)
    ]
    note = (
        "Parameters are those of the network that predicts. Seconds are device-seconds of training and evaluation, "
        "without encoders and embedding; work that trials share in lockstep is counted for one of them."
    )
    headers = ["parameters", "steps", "seconds", "steps", "seconds", "trials", "steps", "seconds"]
    spanning = [("network", 1), ("one trial", 2), ("its earlier stages", 2), ("tuning", 3)]
    return Table("Compute", ["row"], headers, bands, [Routine(note)], spanning)


def _edge_text(setting: TunedSetting) -> str:
    side = "high" if setting.edge == edges.HIGH else "low"
    return f"{words.setting_name(setting.name)} = {words.rounded(setting.name, setting.chosen)} ({side} end)"


def _some(facts: list[str]) -> str:
    more = [f"and {len(facts) - _MOST_NAMED:,} more, in tuning.csv"] if len(facts) > _MOST_NAMED else []
    return "; ".join([*facts[:_MOST_NAMED], *more])


def _by_data(summary: Summary) -> list[tuple[str, list[SummaryLine]]]:
    """The lines of each data set and ρ, under its name if there are several."""
    groups = grouped(summary.lines, lambda line: words.data_name(line.cell.data))
    return [(name if len(groups) > 1 else "", lines) for name, lines in groups.items()]


def _name_columns(summary: Summary) -> list[str]:
    """The columns that tell lines apart: the conditions, and the tuned axes of lines that are listed one by one."""
    axes = [axis for comparison in summary.comparisons for axis in comparison.conditions]
    axes += [axis for line in summary.lines if line.is_listed for axis in line.settings]
    return list(dict.fromkeys(["variant", "method", "dataset", "rho", *axes]))


def _names(line: SummaryLine, columns: list[str]) -> list[Any]:
    cell = line.cell
    own = [cell.planned.variant or None, cell.planned.method, cell.planned.dataset, cell.planned.rho]
    return own + [cell.setting(axis) if line.comparison.uses(cell, axis) else None for axis in columns[len(own) :]]


def _rounded(cost: Cost) -> tuple[int | None, float | None]:
    return None if cost.steps is None else round(cost.steps), None if cost.seconds is None else round(cost.seconds, 3)


def _figure(number: float | None) -> Value:
    if number is None:
        return Value(words.NOTHING, "quiet")
    return Value(f"{number:,.0f}" if number >= 100 or number == int(number) else f"{number:.1f}")
