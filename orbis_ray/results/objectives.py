"""The metrics that tables show beside a headline which cannot be read by itself."""

from orbis_ray.results import words
from orbis_ray.store.plans import DataSummary, Plan


def second_objectives(plan: Plan, data: DataSummary) -> list[str]:
    """The metrics that the headline is traded against or bounded by, or else an accuracy beside a gap."""
    objectives = [*plan.tradeoff, *(metric for metric, _, _ in plan.subject_to)]
    metrics = [words.on_shown_split(metric, data) for metric in objectives]
    if not metrics and data.headline in data.lower_is_better:
        metrics = [metric for metric in data.also_shown if metric not in data.lower_is_better][:1]
    return [metric for metric in dict.fromkeys(metrics) if metric != data.headline]
