"""Saved views for MLflow's list of runs, which by default shows no metric at all."""

import json
from collections.abc import Mapping, Sequence

from orbis_ray.store.plans import Plan
from orbis_ray.tracking.runs import ABLATION_TAG, component_tag

VIEW_PREFIX = "mlflow.sharedViewState."
SUMMARY_VIEW, ABLATION_VIEW = "orbis-summary", "orbis-ablation"

_LIST_TAG = "orbis.views"
_CURRENT = "tags.orbis.state = 'current'"
_MOST_SETTINGS = 8
_FIXED_COLUMNS = {"attributes.`Run Name`": 250, "runDateAndNestInfo": 40}
"""Widths in pixels. The second is the starting time, which cannot be hidden, cut down to its status mark."""
_HEADER_MARGIN, _PIXELS_PER_CHARACTER, _NARROWEST = 30, 7, 64


def view_page(experiment_id: str, view: str) -> str:
    """What follows the server's address in a link to a saved view."""
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={view}"


def intact_views(tags: Mapping[str, str]) -> list[str]:
    """The keys of our views among an experiment's tags, the leading one first. Empty if any is missing."""
    keys = tags.get(_LIST_TAG, "").split()
    return keys if all(tags.get(VIEW_PREFIX + key) for key in keys) else []


def view_tags(plan: Plan, now_ms: int, has_summary: bool = False) -> dict[str, str]:
    """Experiment tags: views of the ablation, of the summary, of all cells with their rows under them, and of rows."""
    headlines = [plan.metric] if plan.metric else [data.headline for data in plan.data]
    beside = [name for data in plan.data for name in (data.headline, *data.also_shown)]
    shown = [f"test_{name}" for name in dict.fromkeys(headlines + beside)]
    rho = ["rho"] if any(cell.rho is not None for cell in plan.cells) else []
    searched = (name for row in plan.rows for name in row.searched)
    settings = list(dict.fromkeys([*plan.axes, *searched]))[:_MOST_SETTINGS]

    def view(condition: str, metrics: list[str], params: list[str], checks: Sequence[str] = ()) -> dict[str, object]:
        verdict = ["ablation/verdict"] if checks else []
        named = [("params", rho), ("tags", checks), ("metrics", metrics), ("tags", verdict), ("params", params)]
        widths = {
            f"{kind}.`{name}`": max(_NARROWEST, _HEADER_MARGIN + _PIXELS_PER_CHARACTER * len(name))
            for kind, names in named
            for name in names
        }
        every = _FIXED_COLUMNS | widths
        columns = {"selectedColumns": list(widths), "columnOrder": list(every), "columnWidths": every}
        return {"searchFilter": _CURRENT + condition, **columns}

    # The difference comes straight after the score, since little more fits on a laptop's screen.
    parts = ["", "/diff", "/sd", "/diff_ci95_low", "/diff_ci95_high"] if plan.baseline else ["", "/sd"]
    missing = set.intersection(*(set(data.missing_metrics) for data in plan.data))
    groups = [name for name in ("test_aligned", "test_conflicting", "test_worst_group") if name not in missing]
    # Any order but the starting time lists children without their parents.
    by_name = {"orderByKey": "tags.`mlflow.runName`", "orderByAsc": True}
    views = {
        "Table": view("", [*(name + part for name in shown for part in parts), "n"], [*settings, "seed"]),
        "Rows": view(" and tags.orbis.kind = 'row'", [*shown, *groups, "step"], [*settings, "seed"]) | by_name,
    }
    # The next two leave in the report's run, whose tags are neither yes nor no, so that the printed link leads to it.
    if has_summary:
        scores = [f"test_{name}" for name in dict.fromkeys(headlines)]
        differences = [f"summary/diff{part}" for part in ("", "_low", "_high") if plan.baseline]
        metrics = [*scores, *differences, *(f"{name}/sd" for name in scores), "n"]
        views = {"Summary": view(" and tags.orbis.summary != 'no'", metrics, settings)} | views
    if plan.ablation:
        checks = [component_tag(name) for name in plan.ablation.components[:_MOST_SETTINGS]]
        scores = [f"test_{name}" for name in dict.fromkeys(headlines)]
        metrics = [*scores, *(f"ablation/diff{part}" for part in ("", "_low", "_high")), "n"]
        views = {"Ablation": view(f" and tags.{ABLATION_TAG} != 'no'", metrics, settings, checks)} | views
    keys = {name: f"orbis-{name.lower()}" for name in views}
    return {
        VIEW_PREFIX + keys[name]: json.dumps({"name": name, "createdAt": now_ms, "state": json.dumps(state)})
        for name, state in views.items()
    } | {_LIST_TAG: " ".join(keys.values())}
