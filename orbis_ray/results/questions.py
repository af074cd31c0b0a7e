"""New questions to finished sweeps: several in one table, or another baseline, metric or checkpoint rule."""

from collections.abc import Sequence

from orbis_ray.errors import InputError
from orbis_ray.evaluation.bounds import Bound, with_bounds
from orbis_ray.evaluation.rules import LAST
from orbis_ray.results.joining import joined
from orbis_ray.results.lookup import find_plan
from orbis_ray.results.pairing import paired
from orbis_ray.results.pieces import with_other_pieces
from orbis_ray.results.rows import Results, load_results
from orbis_ray.results.selecting import bias_labels_used, cell_rules
from orbis_ray.results.upgrade import upgraded
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import Plan

_FILES_OF_PREDICTIONS = (".csv", ".tsv", ".parquet", ".xlsx", ".jsonl")


def ask(
    store: Store,
    names: Sequence[str] = (),
    *,
    invocation: str = "",
    baseline: str | None = None,
    metric: str | None = None,
    select: str | None = None,
) -> Results:
    """The results of `names` in one table, under the baseline, metric and rule that are given.

    `names` are sweeps, sweep files or files of predictions. With no sweep among them, the latest is meant.
    """
    outside = [name for name in dict.fromkeys(names) if name.lower().endswith(_FILES_OF_PREDICTIONS)]
    sweeps = [name for name in dict.fromkeys(names) if name not in outside]
    if invocation and len(sweeps) > 1:
        raise InputError("--invocation: an ID belongs to one sweep, and several are named")
    plans = [find_plan(store, name, invocation) for name in sweeps] or [find_plan(store, None, invocation)]
    if not invocation:
        plans = [with_other_pieces(store, plan) for plan in plans]
    plans = upgraded(store, plans)
    plan = joined(store, [with_rule(plan, select) for plan in plans] if select else plans)
    if metric:
        plan = plan.model_copy(update={"metric": metric.removeprefix("test_")})
    for file in outside:
        from orbis_ray.results.outside import with_outside_rows

        plan = with_outside_rows(load_results(store, plan), plan, file)
    if baseline and baseline != plan.baseline:
        plan = paired(plan, baseline)
    results = load_results(store, plan)
    if select:
        _note_bias_labels(results)
    return results


def with_rule(plan: Plan, select: str) -> Plan:
    """The plan with the checkpoint rule `select` in place of its own."""
    plan = plan.model_copy(deep=True)
    bounds = [Bound(*each) for each in plan.subject_to]
    for cell, rule in zip(plan.cells, cell_rules(plan, select), strict=True):
        cell.select = cell.settings["select"] = rule
        if "select" in cell.swept:
            cell.swept["select"] = rule
        objective = plan.objective or rule
        cell.objective = None if objective == LAST else with_bounds(objective, bounds)
    return plan


def _note_bias_labels(results: Results) -> None:
    """Correct the bias labels that each cell uses, since another rule may need validation's or do without them."""
    for row in results.plan.rows:
        cell, trial, record = results.plan.cells[row.cell], results.trial(row), results.record(row)
        if trial and trial.task and record and cell.method_bias_labels is not None:
            own = cell.bias_labels if cell.searched else cell.method_bias_labels  # a search is not run again
            tuned_by = results.objective(cell) if results.plan.tuned else None
            cell.bias_labels = bias_labels_used(own, trial.task, record.select, tuned_by)
