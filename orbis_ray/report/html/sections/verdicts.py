"""Whether rows can be told apart: each from its baseline, the best from the others, and every pair."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from orbis_ray.evaluation.verdicts import Difference, judge
from orbis_ray.report import notes
from orbis_ray.report.blocks import Band, Block, Conclusions, Row, Span, Table, Value
from orbis_ray.report.html.sections.shortlist import MOST_CHARTS, rows_left_out, rows_per_band, spread
from orbis_ray.report.tables.cells import difference_value, verdict
from orbis_ray.report.tables.layout import Layout
from orbis_ray.report.tables.verdicts import verdict_value
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.comparison import Comparison
from orbis_ray.results.summary import Contest, Summary, SummaryLine
from orbis_ray.store.plans import FULL, NONE

_MOST_IN_PAIRS = 8


class _Gap(NamedTuple):
    """One row of a table of differences."""

    band: str
    labels: tuple[str, ...]
    comparison: Comparison
    difference: Difference


def findings(summary: Summary) -> list[Block]:
    """The sweep's conclusions in a few sentences."""
    contests, _ = spread([contest for contest in summary.contests if len(contest.lines) > 1], MOST_CHARTS, "")
    sentences = [_against_baseline(summary), *(f"{leader_sentence(each)} {_best(each)}".strip() for each in contests)]
    sentences += [] if summary.is_tuned else [comparison.unpaired_note for comparison in summary.comparisons]
    return [Conclusions([sentence for sentence in sentences if sentence])] if any(sentences) else []


def leader_sentence(contest: Contest) -> str:
    """Which line leads on validation, or why none does."""
    where = contest.title
    if contest.leader is None:
        return f"On {where}, no leader is named: {contest.why_no_leader}."
    unranked = [f"“{line.name}”" for line in contest.lines if line.cell.records and line not in contest.ranking]
    aside = f", which cannot rank {words.listed(unranked, 3, 'or')}" if unranked else ""
    broken = " with the shortcut broken" if contest.is_ranked_without_shortcuts else ""
    return f"On {where}, “{contest.leader.name}” leads on validation{broken}{aside}."


def _best(contest: Contest) -> str:
    best = [f"“{line.name}”" for line in contest.lines if line.is_best]
    if len(best) < 2:
        rest = " of those that it could be compared with" * any(line.is_untested for line in contest.lines)
        return f"On test, {best[0]} is clearly ahead{rest}." if best else ""
    if len(best) == sum(bool(line.cell.records) and not line.is_listed for line in contest.lines):
        return "On test, no row can be told from the best."
    return f"On test, {words.listed(best, 4)} are the best or cannot be told from it."


def _against_baseline(summary: Summary) -> str:
    found = [(line.comparison, line.difference) for line in summary.lines if line.difference]
    name = words.one_line(summary.results.plan.baseline or "")
    if not found:
        return ""
    name = f"the row “{name}”" if name in (NONE, FULL) else name
    if all(difference.n == 1 for _, difference in found):
        return f"One seed cannot tell any row from {name}: an interval needs at least two."
    counts = Counter("identical" if each[1].is_identical else verdict(*each) for each in found)
    tones = ("better", "worse", "same", "unclear", "identical")
    parts = [
        f"{n:,} {'is' if n == 1 else 'are'} {'the same' if tone == 'same' else tone}"
        for tone in tones
        if (n := counts[tone])
    ]
    return f"Of {words.counted(len(found), 'comparison')} with {name}, {words.listed(parts)}."


def differences(summary: Summary) -> list[Block]:
    """Each difference from the baseline drawn with its interval: tuned against tuned, where there is tuning."""
    if summary.is_tuned:
        gaps = [
            _Gap(contest.title, (line.name,), line.comparison, line.difference)
            for contest in summary.contests
            for line in contest.lines
            if line.difference
        ]
        title = f"Difference from {summary.results.plan.baseline}, each at its chosen settings"
        return _drawn(title, ["row"], gaps, [], "summary.md") + _over_rho(summary)
    return [block for comparison in summary.comparisons for block in _of_cells(comparison)] + _over_rho(summary)


def _over_rho(summary: Summary) -> list[Block]:
    has_bands = len(summary.comparisons) > 1
    gaps = {
        (line.comparison, line.name): _Gap(
            line.comparison.title if has_bands else "", (line.name,), line.comparison, line.mean_over_rho
        )
        for line in summary.lines
        if line.mean_over_rho
    }
    title = f"Difference from {summary.results.plan.baseline}, {words.MEAN_OVER_RHO}"
    return _drawn(title, ["row"], list(gaps.values()), [], "summary.md")


def _of_cells(comparison: Comparison) -> list[Block]:
    layout = Layout(comparison)
    gaps = [
        _Gap(layout.band_heading(reading.cell), layout.labels(reading), comparison, difference)
        for reading in layout.readings
        if (difference := reading.cell.differences.get(reading.rule))
    ]
    title = f"Difference from {comparison.baseline} on {comparison.title}"
    return _drawn(title, layout.headers, gaps, layout.footnotes, "table.md")


def _drawn(title: str, headers: list[str], gaps: list[_Gap], footnotes: list[str], complete: str) -> list[Block]:
    if not gaps:
        return []
    bounds = [bound for gap in gaps for bound in gap.difference.interval or (gap.difference.mean,)]
    least, most, seeds = min(0, *bounds), max(0, *bounds), max(gap.difference.n for gap in gaps)

    def row(gap: _Gap) -> Row:
        value, mean = difference_value(gap.comparison, gap.difference, True, seeds), gap.difference.mean
        low, high = gap.difference.interval or (mean, mean)
        span = Span(*((x - least) / (most - least or 1) for x in (low, mean, high, 0)))
        said = verdict_value(gap.difference, gap.comparison.gain(1) < 0)
        return Row(gap.labels, [Value("", value.tone, span=span), value, said])

    bands = [Band(heading, list(map(row, same))) for heading, same in grouped(gaps, lambda gap: gap.band).items()]
    remarks = ["The dot is the mean, the bar its interval and the upright line 0."]
    remarks += notes.interval_notes(gap.difference for gap in gaps)
    if any(gap.difference.is_open and not gap.difference.criteria.seed_cap for gap in gaps):
        remarks.append("Adding seeds by hand until a pair is clear gives false verdicts, which seeds: auto allows for.")
    table = Table(f"{title}, in points", headers, ["", "Δ [95% interval]", "verdict"], bands, remarks + footnotes)
    return [table.shortened(complete, rows_per_band(len(bands)))]


def all_pairs(summary: Summary) -> list[Block]:
    """For each data set and ρ, a small table of every line against every other."""
    contests, left_out = spread([each for each in summary.contests if len(each.lines) > 2], MOST_CHARTS, "tables")
    shown = [contest.shortlist(_MOST_IN_PAIRS) for contest in contests]
    pairs = [(later, earlier) for lines in shown for earlier, later in combinations(lines, 2)]
    samples = {line: line.sample(summary.results) for lines in shown for line in lines}
    gaps = dict(zip(pairs, judge([(samples[a], samples[b]) for a, b in pairs], summary.results.criteria), strict=True))
    tables = [_pairs(contest, lines, gaps) for contest, lines in zip(contests, shown, strict=True) if len(lines) > 2]
    note = (
        "Each figure is the row less the column. It is coloured where its 95% interval, corrected for all these pairs, "
        "leaves out 0. These are more comparisons than the tables above make, so a pair may be clear only there."
    )
    return [*tables, " ".join([note, *left_out])] if tables else []


def _pairs(
    contest: Contest, lines: Sequence[SummaryLine], gaps: dict[tuple[SummaryLine, SummaryLine], Difference | None]
) -> Table:
    def value(line: SummaryLine, other: SummaryLine) -> Value:
        if (gap := gaps.get((line, other))) is None:
            return Value("")
        return Value(words.percent(gap.mean, "+"), "" if contest.rewards_shortcut else verdict(line.comparison, gap))

    rows = [Row((line.name,), [value(line, other) for other in lines[:-1]]) for line in lines[1:]]
    title = f"Every pair on {contest.title}, in points"
    remarks = rows_left_out(contest, _MOST_IN_PAIRS)
    return Table(title, [""], [line.name for line in lines[:-1]], [Band("", rows)], remarks)
