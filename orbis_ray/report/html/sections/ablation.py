"""The section that opens the report of an ablation: what each component does, as sentences, a chart and tables."""

from orbis_ray.report.blocks import MOST_ROWS, Block, Conclusions, Figure
from orbis_ray.report.charts import Interval, IntervalChart
from orbis_ray.report.conclusions import component_sentences
from orbis_ray.report.html.sections.shortlist import MOST_CHARTS, spread
from orbis_ray.report.tables.ablation import KINDS, ablation_tables, shown_effects, subject
from orbis_ray.results import words
from orbis_ray.results.ablation import AblationResults, Claim, Condition
from orbis_ray.results.cells import grouped
from orbis_ray.results.effects import Effect

_MOST_IN_A_CHART = 30


def ablation_section(ablation: AblationResults) -> list[Block]:
    """The section's blocks for one ablation."""
    sentences = component_sentences(ablation)
    if len(sentences) > MOST_ROWS:
        sentences = [*sentences[:MOST_ROWS], f"effects.csv has {len(sentences) - MOST_ROWS:,} more."]
    tables = [table.shortened("ablation.md") for table in ablation_tables([ablation])]
    return [Conclusions(sentences), *_figure(ablation), *tables]


def _figure(ablation: AblationResults) -> list[Block]:
    judged = [each for each in shown_effects(ablation) if each[1].difference]
    by_condition = grouped(judged, lambda each: each[1].condition)
    means_first = sorted(by_condition, key=lambda condition: not condition.is_mean)
    conditions, left_out = spread(means_first, MOST_CHARTS, "conditions")
    if not conditions:
        return []
    charts = [_chart(ablation, condition, by_condition[condition]) for condition in conditions]
    remarks = ["A dot is a mean, and its bar the 95% interval. The band around 0 is the margin.", *left_out]
    if any(len(by_condition[condition]) > _MOST_IN_A_CHART for condition in conditions):
        remarks.append(f"A chart has the {_MOST_IN_A_CHART} largest effects.")
    return [Figure("What each component adds", charts, remarks)]


def _chart(ablation: AblationResults, condition: Condition, effects: list[tuple[Effect, Claim]]) -> IntervalChart:
    has_kinds = len({effect.kind for effect, _ in effects}) > 1
    intervals, margin = [], 0.0
    for effect, claim in effects:
        difference = claim.difference
        assert difference
        label = words.one_line(effect.name)
        if has_kinds and effect.kind != "interaction":
            label = f"{label}, {KINDS[effect.kind]}"
        low, high = difference.interval or (difference.mean, difference.mean)
        verdict, margin = difference.verdict(condition.lower_is_better), difference.criteria.margin
        intervals.append(Interval(label, 100 * low, 100 * difference.mean, 100 * high, verdict))
    largest = sorted(intervals, key=lambda each: -abs(each.mean))[:_MOST_IN_A_CHART]
    intervals = [each for each in intervals if each in largest]
    title = ", ".join(filter(None, [ablation.planned.sweep, ablation.title(condition)]))
    return IntervalChart(
        f"effects {title}".strip(),
        title or f"Components{subject(ablation)}",
        f"Change in {condition.metric} (points)",
        "",
        intervals,
        100 * margin,
    )
