"""Scoring the models of a finished sweep's summary on new data."""

from collections.abc import Callable, Sequence

from orbis_ray.cli.parts.new_data import NewData
from orbis_ray.errors import InputError
from orbis_ray.execution.status import Status
from orbis_ray.graph.promises import Promise
from orbis_ray.planning.evaluation import Evaluation
from orbis_ray.planning.planner import Planner
from orbis_ray.planning.stored_rows import StoredRows
from orbis_ray.results.lookup import find_plan
from orbis_ray.results.pieces import with_other_pieces
from orbis_ray.results.rows import Results, load_results
from orbis_ray.results.summary import summarise
from orbis_ray.results.upgrade import upgraded
from orbis_ray.runner import Invocation, Options, default_out
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import save_plan


def evaluated(
    sweep: str, path: str, name: str, overrides: Sequence[str], options: Options, show: Callable[[Status], None]
) -> tuple[Results, Evaluation]:
    """The sweep's results with the data at `path` as the further split `name`, and what was done to get them."""
    store = Store(default_out(options.out))
    (plan,) = upgraded(store, [with_other_pieces(store, find_plan(store, sweep))])
    results = load_results(store, plan)
    summary = summarise(results)
    chosen = {line.cell.position for line in summary.lines}
    # A row that is alike under several conditions of an ablation has one line in the summary, and a cell for each.
    chosen |= {line.cell.position for ablation in summary.ablations for line in ablation.lines}
    rows = [at for at, row in enumerate(plan.rows) if row.cell in chosen and results.record(row)]
    if not rows:
        raise InputError(f"{plan.name} has no finished trial")
    stored = StoredRows(store, plan, [plan.rows[at] for at in rows])
    resources = [each for each in overrides if each.startswith("resources.")]
    new_data = NewData(path, name, [each for each in overrides if each not in resources])

    def start(planner: Planner) -> Promise[Evaluation]:
        evaluation = Evaluation(planner, plan, stored, name, lambda data: new_data.read(data, planner.datasets.finder))
        return planner.builder.tasks.start(evaluation.run(rows))

    with Invocation.open(stored.sweep, resources, options) as invocation:
        evaluation = invocation.complete(start, lambda status: show(Status(status.activity))).result()
        # It comes from no sweep file, so no later run of that file has redone it.
        evaluation.plan.invocation, evaluation.plan.file, evaluation.plan.file_from_out = invocation.id, "", ""
        save_plan(store, evaluation.plan)
    return load_results(store, evaluation.plan), evaluation
