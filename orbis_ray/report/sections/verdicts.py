"""Whether the seeds can tell rows apart: each from its baseline, and the leading row from the others."""

from collections import Counter

from orbis_ray.report import words
from orbis_ray.report.blocks import Band, Block, Findings, Row, Span, Table, Value
from orbis_ray.report.cells import CellResult, grouped
from orbis_ray.report.comparison import Comparison
from orbis_ray.report.layout import Layout
from orbis_ray.report.sections.shortlist import MOST_CHARTS, MOST_ROWS, spread
from orbis_ray.report.statistics import paired_difference
from orbis_ray.report.tables import from_baseline, verdict

_VERDICTS = {"better": "better", "worse": "worse", "unclear": "the seeds cannot tell"}


def findings(comparison: Comparison) -> list[Block]:
    groups, _ = spread([rivals for cells in comparison.by_rho for rivals in _by_task(cells)], MOST_CHARTS, "groups")
    sentences = [_against_baseline(comparison), *(_leader(comparison, cells) for cells in groups)]
    sentences.append(comparison.unpaired_note)
    return [Findings([sentence for sentence in sentences if sentence])] if any(sentences) else []


def differences(comparison: Comparison) -> list[Block]:
    layout = Layout(comparison)
    found = {r: difference for r in layout.readings if (difference := r.cell.difference(r.column(r.cell.headline)))}
    if not found:
        return []
    bounds = {reading: each.interval or (each.mean, each.mean) for reading, each in found.items()}
    least, most = min(0, *(low for low, _ in bounds.values())), max(0, *(high for _, high in bounds.values()))
    bands = []
    for heading, readings in grouped(found, lambda reading: layout.band_heading(reading.cell)).items():
        rows = []
        for reading in readings:
            (low, high), difference, value = bounds[reading], found[reading], from_baseline(comparison, reading)
            span = Span(*((x - least) / (most - least or 1) for x in (low, difference.mean, high, 0)))
            said = "one seed cannot tell" if difference.n == 1 else "identical" if low == high == 0 else None
            values = [Value("", value.tone, span=span), value, Value(said or _VERDICTS[value.tone], value.tone)]
            rows.append(Row(layout.labels(reading), values))
        bands.append(Band(heading, rows))
    note = (
        "The dot is the mean, the bar its 95% t interval and the upright line 0. Intervals are not corrected "
        "for the number of comparisons: where nothing differs, about 1 in 20 still leaves out 0."
    )
    title = f"Difference from {comparison.baseline} on {comparison.title}, in points, paired by seed"
    table = Table(title, layout.headers, ["", "Δ [95% interval]", "verdict"], bands, [note, *layout.footnotes])
    return [table.shortened(MOST_ROWS // len(bands), "table.md")]


def _by_task(cells: list[CellResult]) -> list[list[CellResult]]:
    """Rows compete with those on the same data, and with a baseline that they are paired with."""
    return list(grouped(cells, lambda cell: (cell.baseline or cell).planned.data).values())


def _against_baseline(comparison: Comparison) -> str:
    found = [difference for cell in comparison.cells if (difference := cell.difference(cell.headline))]
    if len(found) < 2:
        return ""  # the sentence about the leader says it
    if all(difference.n == 1 for difference in found):
        return f"One seed cannot tell any row from {comparison.baseline}: an interval needs at least two."
    counts = Counter(verdict(comparison, difference) for difference in found)
    if counts["unclear"] == len(found):
        return f"The seeds cannot tell any {'paired ' * bool(comparison.unpaired_note)}row from {comparison.baseline}."
    parts = [
        f"{counts[tone]:,} {'is' if counts[tone] == 1 else 'are'} {tone}"
        for tone in ("better", "worse")
        if counts[tone]
    ]
    parts += [f"in {counts['unclear']:,} the seeds cannot tell the two apart"] if counts["unclear"] else []
    return f"Of {len(found):,} comparisons with {comparison.baseline}, {words.listed(parts)}."


def _leader(comparison: Comparison, cells: list[CellResult]) -> str:
    means = {cell: estimate.mean for cell in cells if (estimate := cell.estimate(cell.headline))}
    if len(means) < 2:
        return ""
    best, *others = sorted(means, key=lambda cell: -comparison.gain(means[cell]))

    def name(cell: CellResult) -> str:
        return f"“{comparison.describe(cell, ['rho'])}”"

    start = f"On {words.data_name(best.data)}, {name(best)} leads ({words.percent(means[best])})"
    if len(best.records) == 1:
        return f"{start}, from one seed."
    gaps = {cell: paired_difference(best.values(best.headline), cell.values(cell.headline)) for cell in others}
    tied = [cell for cell, gap in gaps.items() if gap is None or comparison.gain(gap.sign) <= 0]
    if not tied:
        return f"{start}, clearly ahead of {name(others[0]) if len(others) == 1 else 'every other row'}."
    rivals = "any other row" if len(tied) == len(others) > 1 else words.listed(list(map(name, tied)), 4, "or")
    return f"{start}, but the seeds cannot tell it from {rivals}."
