"""Test accuracy by group, beside the number of inputs that each figure rests on."""

from collections import Counter
from typing import NamedTuple

from orbis_ray.report.blocks import Band, Block, Folded, Row, Table, Value
from orbis_ray.report.html.sections.shortlist import MOST_CHARTS, rows_per_band, spread
from orbis_ray.report.tables.cells import mean_of
from orbis_ray.report.tables.layout import Layout
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult, grouped
from orbis_ray.results.comparison import Comparison
from orbis_ray.results.summary import Summary, SummaryLine
from orbis_ray.results.words import further_test_splits
from orbis_ray.store.plans import DataSummary
from orbis_ray.store.records import GroupResult

_MOST_COLUMNS = 24
_MOST_IN_MATRIX, _MOST_IN_MATRICES = 400, 3200
_WORST = 3


class _Column(NamedTuple):
    """One group, or several merged."""

    side: str
    label: int
    places: list[int]
    """The positions of its groups among a seed's."""
    size: int


def group_accuracy(summary: Summary) -> list[Block]:
    """For each line of the summary: its worst groups, its accuracy on every group, and every other metric."""
    contests, left_out = spread(summary.contests, MOST_CHARTS, "data sets and values of ρ")
    most = rows_per_band(len(contests))
    lines = [line for contest in contests for line in contest.shortlist(most) if all(line.cell.groups)]
    count = sum(bool(line.cell.records) for contest in contests for line in contest.lines)
    if 0 < len(lines) < count:
        left_out.append(f"{len(lines)} of {count:,} rows are shown: the baseline, then the best on validation.")
    by_test_set = grouped(lines, lambda line: (line.comparison, *map(_group_name, _groups(line.cell))))
    blocks = [block for same in by_test_set.values() for block in _tables(same)]
    others = [block for comparison in summary.comparisons for block in _other_metrics(comparison)]
    return [_worst_groups(lines), *blocks, *left_out, *others] if lines else others


def _groups(cell: CellResult) -> list[GroupResult]:
    return cell.groups[0]


def _group_name(group: GroupResult) -> tuple[int | None, ...]:
    return group.label, group.bias, group.identity, group.aligned, group.count


def _side(data: DataSummary, group: GroupResult, merge: bool) -> str:
    if group.identity is not None:
        return words.one_line(data.identities[group.identity])
    if group.bias is not None and not merge:
        return words.one_line(data.bias_values[group.bias])
    return "" if group.aligned is None else "aligned" if group.aligned else "conflicting"


def _columns(cell: CellResult, merge: bool) -> list[_Column]:
    groups = _groups(cell)
    members = grouped(range(len(groups)), lambda place: (_side(cell.data, groups[place], merge), groups[place].label))
    return sorted(_Column(*key, places, sum(groups[p].count for p in places)) for key, places in members.items())


def _accuracy(cell: CellResult, column: _Column) -> float:
    correct = sum(groups[place].correct for groups in cell.groups for place in column.places)
    return correct / (column.size * len(cell.records))


def _shaded(accuracy: float, suffix: str = "") -> Value:
    return Value(f"{100 * accuracy:.0f}{suffix}", shade=accuracy)


def _bands(rows: dict[SummaryLine, list[Value]]) -> list[Band]:
    """The rows in a band for each data set and ρ, with a heading if there are several."""
    by_data = grouped(rows, lambda line: words.data_name(line.cell.data))
    return [
        Band(name * (len(by_data) > 1), [Row((line.name,), rows[line]) for line in same])
        for name, same in by_data.items()
    ]


def _worst_groups(lines: list[SummaryLine]) -> Table:
    def worst(cell: CellResult) -> list[Value]:
        accuracies = [(_accuracy(cell, column), column) for column in _columns(cell, merge=False)]
        ties, texts = Counter(accuracy for accuracy, _ in accuracies), []
        for accuracy, column in sorted(accuracies, key=lambda each: (each[0], -each[1].size))[:_WORST]:
            name = ", ".join(filter(None, [words.one_line(cell.data.classes[column.label]), column.side]))
            tie = f" ({ties[accuracy]:,} groups tie)" if ties[accuracy] > 1 else ""
            texts.append(f"{name}: {100 * accuracy:.0f}% of {column.size:,}{tie}")
        return [Value(text) for text in texts + [""] * (_WORST - len(texts))]

    note = (
        "Each group's accuracy as a mean over seeds, and its number of test inputs. In a tie, the largest comes first."
    )
    bands = _bands({line: worst(line.cell) for line in lines})
    return Table("Worst groups", ["row"], ["worst", "second", "third"], bands, [note])


def _tables(lines: list[SummaryLine]) -> list[Block]:
    """The accuracy on every group, for lines that share one test set."""
    first, groups = lines[0].cell, _groups(lines[0].cell)
    merge = len(groups) > _MOST_COLUMNS and groups[0].bias is not None
    columns, notes = _columns(first, merge), ["Mean over seeds, at the selected checkpoint."]
    notes += [f"The {len(groups):,} groups of class and bias value are merged by class."] if merge else []
    if len(columns) > _MOST_COLUMNS:
        notes.append(f"The {_MOST_COLUMNS} of {len(columns):,} groups that are hardest for the first row are shown.")
        columns = sorted(sorted(columns, key=lambda column: _accuracy(first, column))[:_MOST_COLUMNS])
    sizes = Band("", [Row(("test inputs",), [Value(f"{column.size:,}", "quiet") for column in columns])])
    bands = _bands({line: [_shaded(_accuracy(line.cell, column)) for column in columns] for line in lines})
    sides = [(side, len(same)) for side, same in grouped(columns, lambda column: column.side).items() if side]
    headers = [words.one_line(first.data.classes[column.label]) for column in columns]
    title = f"Test accuracy (%) by group on {lines[0].comparison.title}"
    blocks: list[Block] = [Table(title, ["row"], headers, [sizes, *bands], notes, sides)]
    if len(columns) < len(groups) <= _MOST_IN_MATRIX:
        baselines_first = sorted(lines, key=lambda line: line.baseline is not None)
        shown = [line for line in lines if line in baselines_first[: _MOST_IN_MATRICES // len(groups)]]
        left_out = [f"{len(shown)} of {len(lines)} rows are shown."] * (len(shown) < len(lines))
        blocks.append(Folded(f"All {len(groups):,} groups", [*left_out, *map(_matrix, shown)]))
    return blocks


def _matrix(line: SummaryLine) -> Table:
    cell, columns = line.cell, _columns(line.cell, merge=False)
    sides = list(dict.fromkeys(column.side for column in columns))
    rows = []
    for label, members in sorted(grouped(columns, lambda column: column.label).items()):
        values = {column.side: _shaded(_accuracy(cell, column), f" ({column.size:,})") for column in members}
        rows.append(Row((words.one_line(cell.data.classes[label]),), [values.get(side, Value("")) for side in sides]))
    title = f"{line.name} on {words.data_name(cell.data)}: accuracy (test inputs)"
    return Table(title, ["class"], sides, [Band("", rows)])


def _other_metrics(comparison: Comparison) -> list[Block]:
    """A table for each test split."""
    found = dict.fromkeys(
        name for cell in comparison.cells for record in cell.records.values() for name in record.metrics
    )
    further = [f"test_{split}_" for split in further_test_splits(comparison.data)]
    metrics = [
        name[5:]
        for name in found
        if name.startswith("test_") and "." not in name and not name.startswith(tuple(further))
    ]
    layout, blocks = Layout(comparison), list[Block]()
    for split, prefix in zip(["test", *further_test_splits(comparison.data)], ["test_", *further], strict=True):
        if quantities := [mean_of(layout, metric, prefix[:-1]) for metric in metrics if prefix + metric in found]:
            table = layout.table("", quantities, ["Multiplied by 100, mean ± sd."])
            title = f"Every metric on the {words.one_line(split)} split of {comparison.title}"
            blocks.append(Folded(title, [table.shortened("results.csv")]))
    return blocks
