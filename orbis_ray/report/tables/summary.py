"""The summary as tables, with methods as rows and data sets × ρ as columns, and as the rows of `summary.csv`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from orbis_ray.evaluation import rules
from orbis_ray.report import notes
from orbis_ray.report.blocks import Band, Routine, Row, Table, Value
from orbis_ray.report.tables.ablation import ablation_markdown
from orbis_ray.report.tables.cells import difference_value, mean_value, results_table, splits_beside_headline
from orbis_ray.report.tables.markdown import markdown
from orbis_ray.report.tables.tuning import Tunings, mark_notes, marks
from orbis_ray.report.tables.verdicts import VERDICT_COLUMNS, verdict_fields
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.comparison import series_names
from orbis_ray.results.objectives import second_objectives
from orbis_ray.results.rows import Results
from orbis_ray.results.summary import Contest, Summary, SummaryLine, summarise
from orbis_ray.results.tuning import line_tunings

_OVER_RHO = "over_rho_"
"""Starts the names of the columns of `summary.csv` that hold the mean of a difference over ρ."""


def leading_tables(summary: Summary) -> list[Table]:
    """The summary where the sweep has tuned axes, and otherwise the table of all cells."""
    if summary.is_tuned:
        return summary_tables(summary) + validation_tables(summary)
    return list(map(results_table, summary.comparisons))


def leading_markdown(results: Results) -> str:
    """What a reader sees first, as Markdown: an ablation's findings and tables, or else the leading tables."""
    summary = summarise(results)
    if summary.ablations:
        return ablation_markdown(results.plan.name, summary.ablations)
    return markdown(results.plan.name, leading_tables(summary))


def summary_tables(summary: Summary) -> list[Table]:
    """The scores; the differences and further test splits, unless they fit beside them; and the chosen settings."""
    if not summary.lines:
        return []
    grid, tunings = SummaryGrid(summary), line_tunings(summary)
    seeds = max(len(line.cell.rows) for line in summary.lines)

    def score(line: SummaryLine) -> Value:
        mean = mean_value(line.cell, line.cell.headline, seeds)
        return mean._replace(bold=line.is_best, marks=marks(tunings[line.cell]))

    def difference(line: SummaryLine) -> Value:
        return difference_value(line.comparison, line.difference, line.baseline is not None, seeds)

    def mean_over_rho(line: SummaryLine) -> Value:
        return difference_value(line.comparison, line.mean_over_rho, False, seeds)

    def on_split(split: str) -> Callable[[SummaryLine], Value]:
        def value(line: SummaryLine) -> Value:
            _, metric = words.split_and_metric(line.cell.data.headline, line.cell.data)
            return mean_value(line.cell, rules.column(split, metric), seeds)

        return value

    def of_metric(metric: str, line: SummaryLine) -> Value:
        return mean_value(line.cell, f"test_{metric}", seeds)

    further: dict[str, Table] = {}  # by the header that each has as a column
    if any(line.baseline for line in summary.lines):
        name = words.one_line(summary.results.plan.baseline or "")
        remarks = notes.interval_notes(line.difference for line in summary.lines)
        gaps = grid.table(f"Difference from {name}{grid.subject}, in points", difference, remarks, "differences")
        if any(line.mean_over_rho for line in summary.lines):
            gaps = grid.with_mean_columns(gaps, mean_over_rho)
        further[f"Δ from {name}" + " [95%]" * (seeds > 1)] = gaps
    for split in dict.fromkeys(split for line in summary.lines for split in splits_beside_headline(line.cell.data)):
        name = words.one_line(split)
        further[f"on {name}"] = grid.table(f"{grid.measure} on the split {name}{grid.subject}", on_split(split), [])
    for metric in second_objectives(summary.results.plan, summary.comparisons[0].data):
        name = words.metric_name(metric, summary.comparisons[0].data)
        further[name] = grid.table(f"Test {name} (%){grid.subject}", partial(of_metric, metric), [], metric)
    scores = grid.table(f"{grid.measure}{grid.subject}", score, _score_notes(summary, grid, tunings))
    cells, differences = [line.cell for line in summary.lines], [line.difference for line in summary.lines]
    scores = replace(scores, caption=notes.caption(cells, differences, "summary.md"))
    if len(grid.columns) == 1:
        for header in list(further):
            scores = scores.beside(further.pop(header), header)
    return [scores, *further.values(), *_chosen_settings(summary, grid)]


class SummaryGrid:
    """Lays the lines of a summary out with a row for each variant, method and condition."""

    def __init__(self, summary: Summary) -> None:
        lines, compared = summary.lines, summary.comparisons
        self._names = series_names([line.cell for line in lines])
        self._conditions = list(dict.fromkeys(axis for comparison in compared for axis in comparison.conditions))
        self._lists_settings = any(line.is_listed for line in lines)
        self.name_headers = list(map(words.setting_name, self._names + self._conditions))
        self._shows_bias_labels = len({tuple(line.cell.planned.bias_labels) for line in lines}) > 1
        self.headers = (
            self.name_headers + ["settings"] * self._lists_settings + ["bias labels"] * self._shows_bias_labels
        )
        self.rows = {(*row, *self._bias_labels(same)): same for row, same in grouped(lines, self._row).items()}
        self.columns = [
            (comparison, rho)
            for comparison in compared
            for rho in sorted({cell.planned.rho for cell in comparison.cells}, key=lambda rho: rho or 0)
        ]
        self.metrics = list(dict.fromkeys(comparison.data.headline for comparison in compared))
        self.measure = compared[0].measure if len(self.metrics) == 1 else "Test score (%)"
        self.subject = f" on {compared[0].title}" if len(compared) == 1 else ""

    def names(self, line: SummaryLine) -> tuple[str, ...]:
        """What stands under `name_headers` for this line."""
        return line.comparison.labels(line.cell, self._names + self._conditions)

    def _row(self, line: SummaryLine) -> tuple[str, ...]:
        settings = ", ".join(words.setting(*item) for item in line.settings.items()) if line.is_listed else "chosen"
        return *self.names(line), *[settings if line.settings else words.NOTHING] * self._lists_settings

    def _bias_labels(self, row: list[SummaryLine]) -> list[str]:
        """The row's entry under `bias labels`. It may use validation's on one data set and none on another."""
        uses = dict.fromkeys(", ".join(line.cell.planned.bias_labels) or "none" for line in row)
        return [" / ".join(uses)] * self._shows_bias_labels

    def table(self, title: str, value: Callable[[SummaryLine], Value], remarks: list[str], label: str = "") -> Table:
        """A table with `value` of each line in its place. Rows that are left blank are dropped."""
        rows = []
        for labels, lines in self.rows.items():
            values = {(line.comparison, line.cell.planned.rho): value(line) for line in lines}
            if any(each.text for each in values.values()):
                rows.append(Row(labels, [values.get(column, Value("")) for column in self.columns]))
        headers, spanning = self.column_headers()
        return Table(title, self.headers, headers, [Band("", rows)], remarks, spanning, label)

    def with_mean_columns(self, table: Table, value: Callable[[SummaryLine], Value]) -> Table:
        """One of its tables with a further column at the end for each data set's mean over ρ."""
        for comparison, same in grouped(self.columns, lambda column: column[0]).items():
            if len(same) == 1:
                continue
            own = {
                labels: [line for line in lines if line.comparison is comparison] for labels, lines in self.rows.items()
            }
            rows = [Row(labels, [value(lines[0])]) for labels, lines in own.items() if lines]
            table = table.beside(Table("", [], [], [Band("", rows)]), words.MEAN_OVER_RHO)
            if table.spanning_headers:
                spanning = [*table.spanning_headers, (words.one_line(comparison.data.dataset), 1)]
                table = replace(table, spanning_headers=spanning)
        return table

    def column_headers(self) -> tuple[list[str], list[tuple[str, int]]]:
        """The header of each column, and the data sets that span them."""
        if len(self.columns) == 1:
            return [words.metric_name(self.metrics[0], self.columns[0][0].data)], []
        if all(rho is None for _, rho in self.columns):
            return [words.one_line(comparison.data.dataset) for comparison, _ in self.columns], []
        headers = ["" if rho is None else words.setting("rho", rho) for _, rho in self.columns]
        by_data = grouped(self.columns, lambda column: column[0])
        spanning = [(words.one_line(comparison.data.dataset), len(same)) for comparison, same in by_data.items()]
        return headers, spanning if len(spanning) > 1 else []


def _score_notes(summary: Summary, grid: SummaryGrid, tunings: Tunings) -> list[str]:
    lines, cells = summary.lines, [line.cell for line in summary.lines]
    found = []
    if len(grid.metrics) > 1:
        scores = (f"{words.metric_name(each.data.headline)} on {each.data.dataset}" for each in summary.comparisons)
        found.append(f"The score is {words.listed(list(scores))}.")
    found += [notes.spread_note(cells), *notes.direction_notes(cells)]
    found += notes.checkpoint_notes(cells, words.checkpoint)
    if chosen := [line for line in lines if line.criterion and line.chosen]:
        if notes.has_checkpoints(cells):  # their note has named the rule
            chosen = [line for line in chosen if line.criterion != line.cell.rule]
        others = dict.fromkeys(line.criterion or "" for line in chosen)
        score = words.listed(list(map(words.checkpoint, others)), last="or") or "the same score"
        found.append(Routine(f"Settings are chosen by {score}, averaged over seeds."))
    for reason, listed in grouped((line for line in lines if line.is_listed), lambda line: line.why_unranked).items():
        methods = list(dict.fromkeys(line.comparison.describe(line.cell, line.comparison.axes) for line in listed))
        found.append(f"Every setting of {words.listed(methods)} is listed and none is chosen, since {reason}.")
    if any(line.is_best for line in lines):
        among = " Listed settings take no part." * any(line.is_listed for line in lines)
        unbeaten = ", directly or through the baseline" * any(line.difference for line in lines)
        bold = f"Bold: the best, and those that cannot be told from it at the 5% level{unbeaten}.{among}"
        found.append(Routine(bold))
        if untested := list(dict.fromkeys(line.name for line in lines if line.is_untested)):
            found.append(f"Not compared with the best, for lack of two seeds in common: {words.listed(untested)}.")
    has_columns = len(grid.columns) > 1
    named = [
        (f"{line.name} on {words.data_name(line.cell.data)}" if has_columns else line.name, line.cell) for line in lines
    ]
    found += mark_notes([(name, tunings[cell]) for name, cell in named], tunings)
    found += notes.doubt_notes(named)
    baseline = summary.results.plan.baseline
    if baseline and (alone := [line.name for line in lines if not line.baseline and baseline not in line.cell.series]):
        names = words.listed(list(dict.fromkeys(alone)), 4)
        found.append(f"No single row of {baseline} has the data and conditions of {names}, so no difference is given.")
    found += dict.fromkeys(
        f"No leader is named{f' on {contest.lines[0].cell.data.dataset}' * (len(summary.comparisons) > 1)}: "
        f"{contest.why_no_leader}."
        for contest in summary.contests
        if not contest.leader and any(line.is_listed for line in contest.lines)
    )
    needs = grouped((cell for cell in cells if cell.planned.rules.get("")), lambda cell: cell.planned.rules[""])
    found += [
        f"Predicting with {words.listed(list(dict.fromkeys(cell.planned.method for cell in same)))} needs {need}."
        for need, same in needs.items()
    ]
    return found + notes.provenance_notes(cells)


def _chosen_settings(summary: Summary, grid: SummaryGrid) -> list[Table]:
    """A table of what validation chose, with a row for each line and setting, in the columns of the scores."""
    chosen = [line for line in summary.lines if line.chosen]
    if not chosen:
        return []
    rows = []
    for labels, lines in grouped(chosen, grid.names).items():
        by_column = {(line.comparison, line.cell.planned.rho): line.chosen for line in lines}
        for place, name in enumerate(dict.fromkeys(name for line in lines for name in line.chosen)):
            values = [Value(words.rounded(name, by_column.get(column, {}).get(name))) for column in grid.columns]
            rows.append(Row((*([""] * len(labels) if place else labels), words.setting_name(name)), values))
    headers, spanning = grid.column_headers() if len(grid.columns) > 1 else (["value"], [])
    label_headers = [*grid.name_headers, "setting"]
    title = "Settings chosen on validation" + grid.subject.replace(" on ", " for ", 1)
    return [Table(title, label_headers, headers, [Band("", rows)], [], spanning, "settings")]


def validation_tables(summary: Summary) -> list[Table]:
    """The validation score by which the lines of each column were ranked, and the leader that it chose."""
    contests = {line: contest for contest in summary.contests for line in contest.ranking}
    if not contests:
        return []

    def score(line: SummaryLine) -> Value:
        if (contest := contests.get(line)) is None or (found := contest.scores[line]) is None:
            return Value(words.NOTHING, "quiet")
        return Value(words.mean_and_sd(found), bold=line is contest.leader)

    def criterion(contest: Contest) -> str:
        if contest.is_ranked_without_shortcuts:
            return "class-balanced validation accuracy with the shortcut broken"
        return words.checkpoint(contest.criterion)

    criteria = words.listed(list(dict.fromkeys(map(criterion, contests.values()))))
    seeds = "its seeds" if summary.results.plan.seed_cap is None else "the seeds that it had before the first look"
    note = Routine(f"Lines are ranked by {criteria}, each as a mean over {seeds}. Bold: the leader.")
    table = SummaryGrid(summary).table("Validation score (%)", score, [note], "validation")
    return [replace(table, value_headers=["score"]) if len(table.value_headers) == 1 else table]


def summary_rows(summary: Summary) -> tuple[list[str], list[list[Any]]]:
    """The columns and rows of `summary.csv`. Figures are fractions, and what is not known is None."""
    searched = (name for line in summary.lines for name in line.settings)
    settings = list(dict.fromkeys([*summary.results.plan.axes, *searched]))
    has_looks = summary.results.plan.seed_cap is not None
    has_means = any(line.mean_over_rho for line in summary.lines)
    rows = []
    for line in summary.lines:
        cell, score = line.cell, line.cell.estimate(line.cell.headline)
        values = {axis: cell.setting(axis) for axis in settings if line.comparison.uses(cell, axis)} | line.settings
        row = {name: cell.setting(name) for name in ("variant", "method", "dataset", "rho")}
        row["variant"] = row["variant"] or None
        row |= {name: values.get(name) for name in settings}
        row |= {"n": score.n, "mean": score.mean, "sd": score.sd} if score else {"n": 0}
        for prefix, difference in (("", line.difference), (_OVER_RHO, line.mean_over_rho)):
            fields = verdict_fields(difference, line.comparison.gain(1) < 0)
            row |= {prefix + name: field for name, field in zip(VERDICT_COLUMNS, fields, strict=True)}
            row[f"{prefix}diff_n"] = difference.n if difference else None
        rows.append(row)
    figures = [*VERDICT_COLUMNS, "diff_n"] if has_looks else [name for name in VERDICT_COLUMNS if name != "stopped"]
    columns = ["variant", "method", "dataset", "rho", *settings, "n", "mean", "sd", *figures]
    if has_means:
        columns += [_OVER_RHO + name for name in figures]
    return columns, [[row.get(column) for column in columns] for row in rows]
