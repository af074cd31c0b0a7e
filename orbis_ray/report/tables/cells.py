"""The results table, which Markdown, LaTeX, HTML and the terminal each draw."""

from dataclasses import replace

from orbis_ray.evaluation.verdicts import Difference
from orbis_ray.report import notes
from orbis_ray.report.blocks import Table, Tone, Value
from orbis_ray.report.tables.layout import Layout, Quantity, Reading
from orbis_ray.results import words
from orbis_ray.results.cells import CellResult
from orbis_ray.results.comparison import Comparison
from orbis_ray.store.plans import DataSummary

_MOST_WINNERS = 6


def results_table(comparison: Comparison, is_lean: bool = False, has_oracle: bool = True) -> Table:
    """Every cell of one data set: its headline, its difference from the baseline, further metrics, and the oracle.

    A lean table leaves out a further metric that is 0 in most cells.
    """
    layout, data, seeds = Layout(comparison), comparison.data, comparison.seeds
    spread = f"Mean ± sd, n = {seeds}" if seeds > 1 else "One seed, n = 1"
    quantities = [mean_of(layout, data.headline)._replace(heading=spread)]
    if not layout.has_rho_columns:
        quantities.append(Quantity("n", "", lambda reading: count_value(reading.cell)))
    if comparison.baseline:
        header = f"Δ from {comparison.baseline}" + " [95%]" * (seeds > 1)
        heading = f"Paired difference from {comparison.baseline}" + " [95% interval]" * (seeds > 1)
        quantities.append(Quantity(header, heading, lambda reading: from_baseline(comparison, reading)))
    further_metrics = [metric for metric in data.also_shown if not (is_lean and _is_mostly_zero(comparison, metric))]
    quantities += [mean_of(layout, metric) for metric in further_metrics]
    for split, metric in splits_beside_headline(data).items():
        further = mean_of(layout, metric, "test" if split == "test" else f"test_{split}")
        name = words.one_line(split)
        quantities.append(further._replace(header=f"on {name}", heading=f"{further.heading} on {name}"))
    if has_oracle:
        oracle = mean_of(layout, data.headline, "oracle_test")
        quantities.append(oracle._replace(header="oracle", heading="Oracle: the checkpoint that is best on test"))
    table = layout.table(f"{comparison.measure} on {comparison.title}", quantities, _notes(comparison, has_oracle))
    differences = (difference for cell in comparison.cells for difference in cell.differences.values())
    return replace(table, caption=notes.caption(comparison.cells, differences, "table.md"))


def _is_mostly_zero(comparison: Comparison, metric: str) -> bool:
    means = [found.mean for cell in comparison.cells if (found := cell.estimate(f"test_{metric}"))]
    return metric not in comparison.data.lower_is_better and 2 * sum(abs(mean) < 0.005 for mean in means) >= len(means)


def mean_of(layout: Layout, metric: str, split: str = "test") -> Quantity:
    """A metric's mean ± sd. Where the table has no column for n, a value says if it rests on fewer seeds."""

    def value(reading: Reading) -> Value:
        seeds = layout.comparison.seeds if layout.has_rho_columns else None
        found = mean_value(reading.cell, reading.column(f"{split}_{metric}"), seeds)
        return found._replace(tone=found.tone or "quiet") if split == "oracle_test" else found

    data = layout.comparison.data
    name = words.metric_name(metric, data)
    return Quantity(name.removesuffix(" accuracy").removeprefix("accuracy "), words.capitalised(name), value)


def splits_beside_headline(data: DataSummary) -> dict[str, str]:
    """The further test splits that the headline is not about, each with the metric to show for it.

    Beside new data, the sweep's own test split is one of them.
    """
    own, metric = words.split_and_metric(data.headline, data)
    splits = words.further_test_splits(data)
    if data.shown_split != "test":
        splits.insert(0, "test")
    return {split: metric for split in splits if split != own}


def absent(cell: CellResult) -> Value:
    """What stands in place of a figure that the cell lacks."""
    if cell.records:
        return Value(words.NOTHING, "quiet")
    if cell.failed:
        return Value("diverged" if cell.diverged == cell.failed else "failed", "failed")
    return Value("pending", "quiet")


def mean_value(cell: CellResult, column: str, seeds: int | None) -> Value:
    """Mean ± sd. It says so if it rests on another number of seeds than `seeds`."""
    estimate = cell.estimate(column)
    if estimate is None:
        return absent(cell)
    if seeds in (None, estimate.n):
        return Value(words.mean_and_sd(estimate))
    count = ", ".join([f"n = {estimate.n}", *_unfinished(cell)])
    return Value(f"{words.mean_and_sd(estimate)} ({count})", "failed" if cell.failed else "")


def difference_value(comparison: Comparison, difference: Difference | None, has_baseline: bool, seeds: int) -> Value:
    """A difference with its interval, toned by its verdict."""
    if difference is None:
        return Value(words.NOTHING if has_baseline else "", "quiet")
    text = words.mean_and_interval(difference) + (f" (n = {difference.n})" if difference.n != seeds else "")
    tone = verdict(comparison, difference)
    return Value(text, tone, verdict=tone if difference.interval else "")


def from_baseline(comparison: Comparison, reading: Reading) -> Value:
    """A cell's difference from the baseline at the same settings."""
    difference = reading.cell.differences.get(reading.rule)
    return difference_value(comparison, difference, reading.cell.baseline is not None, comparison.seeds)


def verdict(comparison: Comparison, difference: Difference) -> Tone:
    """The verdict on a difference in the comparison's headline metric."""
    return difference.verdict(lower_is_better=comparison.gain(1) < 0)


def _unfinished(cell: CellResult) -> list[str]:
    counts = {"failed": cell.failed - cell.diverged, "diverged": cell.diverged, "pending": cell.pending}
    return [f"{count} {status}" for status, count in counts.items() if count]


def count_value(cell: CellResult) -> Value:
    """The number of finished seeds, with those that failed or are pending."""
    missing = ", ".join(_unfinished(cell))
    return Value(f"{len(cell.records)}" + (f" ({missing})" if missing else ""), "failed" if cell.failed else "")


def _notes(comparison: Comparison, has_oracle: bool) -> list[str]:
    cells, seeds = comparison.cells, comparison.seeds
    found = [notes.spread_note(cells)]
    if comparison.baseline and seeds > 1:
        found += notes.interval_notes(gap for cell in cells for gap in cell.differences.values())
    found += filter(None, [comparison.unpaired_note])
    found += notes.doubt_notes((comparison.describe(cell), cell) for cell in cells)
    methods = {cell.planned.method for cell in cells}
    if len(methods) == 1 and {cell.planned.variant for cell in cells} - {"", *methods}:
        found.append(f"Every row runs {methods.pop()}.")  # as after `--set method=...`, whatever a variant is called
    found += [*notes.direction_notes(cells), *notes.checkpoint_notes(cells)]
    if has_oracle:
        found.append("The oracle chooses its checkpoint on the test set, so it is optimistic.")
    winners = [(cell, cell.rows[0].searched) for cell in cells if cell.rows[0].searched]
    if 0 < len(winners) <= _MOST_WINNERS:
        chosen = (
            f"{', '.join(words.setting(*item) for item in values.items())} for “{comparison.describe(cell, values)}”"
            for cell, values in winners
        )
        found.append(f"Searched on validation: {'; '.join(chosen)}.")
    elif searched := list(dict.fromkeys(name for _, values in winners for name in values)):
        found.append(f"Searched on validation: {words.listed([words.setting_name(name) for name in searched])}.")
    return found + notes.provenance_notes(cells)
