"""New questions to finished sweeps: several in one table, or another baseline, metric or checkpoint rule."""

from collections.abc import Sequence

from orbis_ray.errors import InputError
from orbis_ray.evaluation.rules import INFERRED, LAST
from orbis_ray.report.joining import joined
from orbis_ray.report.lookup import find_plan
from orbis_ray.report.pairing import paired
from orbis_ray.report.results import Results, load_results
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
    """`names` are sweeps, sweep files or files of predictions. With no sweep among them, the latest is meant."""
    outside = [name for name in dict.fromkeys(names) if name.lower().endswith(_FILES_OF_PREDICTIONS)]
    sweeps = [name for name in dict.fromkeys(names) if name not in outside]
    if invocation and len(sweeps) > 1:
        raise InputError("--invocation: an ID belongs to one sweep, and several are named")
    plans = [find_plan(store, name, invocation) for name in sweeps] or [find_plan(store, None, invocation)]
    plan = joined([_under_rule(plan, select) for plan in plans] if select else plans)
    if metric:
        plan = plan.model_copy(update={"metric": metric.removeprefix("test_")})
    for file in outside:
        from orbis_ray.report.outside import with_outside_rows

        plan = with_outside_rows(load_results(store, plan), plan, file)
    results = load_results(store, paired(plan, baseline) if baseline else plan)
    if select:
        _note_bias_labels(results)
    return results


def _under_rule(plan: Plan, select: str) -> Plan:
    plan = plan.model_copy(deep=True)
    for cell in plan.cells:
        data = plan.data[cell.data]
        auto = INFERRED if cell.finder and "val" in data.counts else data.auto_select
        cell.select = auto if select == "auto" else select
        cell.settings["select"] = cell.select
        cell.swept |= {"select": cell.select} if "select" in cell.swept else {}
        cell.objective = plan.objective or (None if cell.select == LAST else cell.select)
    return plan


def _note_bias_labels(results: Results) -> None:
    """Another rule may need the bias labels of validation, or do without them. A search's choice stays as it was."""
    for row in results.plan.rows:
        cell, trial = results.plan.cells[row.cell], results.trial(row)
        if trial and trial.task and not trial.is_rule_fixed and cell.method_bias_labels is not None:
            rules = [cell.select, *[cell.objective or LAST] * bool(results.plan.tuned)]
            splits = {*(cell.bias_labels if cell.searched else cell.method_bias_labels)}
            cell.bias_labels = sorted(splits | {"val" for rule in rules if trial.task.uses_bias_labels(rule)})
