"""The `report` verb."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from orbis_ray.cli.options import Out
from orbis_ray.errors import InputError, suggestion

if TYPE_CHECKING:
    from orbis_ray.store.entries import Store


def report(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The sweep's name. By default the one started last.")
    ] = None,
    out: Out = None,
    invocation: Annotated[
        str, typer.Option(metavar="ID", show_default=False, help="An earlier invocation, or the start of its ID.")
    ] = "",
    only_list: Annotated[bool, typer.Option("--list", help="List the stored invocations. Write nothing.")] = False,
) -> None:
    """Rebuild a sweep's table and report from the store, even while it runs. Nothing is trained."""
    from orbis_ray.report.results import load_results
    from orbis_ray.report.terminal import print_table
    from orbis_ray.report.views import write_views
    from orbis_ray.runner import default_out
    from orbis_ray.store.entries import Store
    from orbis_ray.store.plans import load_plan

    store = Store(default_out(out))
    store.check_format()
    found = _matching(store, name, invocation)
    if only_list:
        for identity, sweep in found:
            print(f"{identity}  {sweep}  {_summary(store, sweep, identity)}")
        return
    if invocation and len(found) > 1:
        raise InputError(f"--invocation: {len(found):,} IDs start with '{invocation}'. --list shows them.")
    plans = (load_plan(store, sweep, identity) for identity, sweep in reversed(found))
    if (plan := next((plan for plan in plans if plan.rows), None)) is None:
        raise InputError(
            f"{found[-1][1]} was made by `orbis-ray select`, and has no results. Run that again for its page."
        )
    results = load_results(store, plan)
    folder = write_views(results)
    print_table(results)
    print(f"\n{plan.name}, invocation {plan.invocation}: {results.tally()}.")
    print(f"Report: {folder}/report.html (beside results.csv, table.md and table.tex)")


def _matching(store: "Store", name: str | None, start: str) -> list[tuple[str, str]]:
    """Invocations with their sweeps' names, oldest first."""
    from orbis_ray.store.plans import invocations, sweep_names

    stored = {sweep: identities for sweep in sweep_names(store) if (identities := invocations(store, sweep))}
    if not stored:
        raise InputError(f"--out: {store.out} holds no sweep. Give the --out that the sweep was run with.")
    if name is not None and name not in stored:
        raise InputError(f"{store.out} holds no sweep named '{name}'. {suggestion(name, stored)}".strip())
    sweeps = stored if name is None else [name]
    found = sorted((identity, sweep) for sweep in sweeps for identity in stored[sweep] if identity.startswith(start))
    if not found:
        raise InputError(
            f"--invocation: no ID{f' of {name}' if name else ''} starts with '{start}'. --list shows them."
        )
    return found


def _summary(store: "Store", sweep: str, identity: str) -> str:
    """From the plan alone, since reading every invocation's records would be slow."""
    from orbis_ray.report.words import counted
    from orbis_ray.store.plans import load_plan

    try:
        plan = load_plan(store, sweep, identity)
    except InputError:
        return "damaged"
    failed = sum(row.error is not None for row in plan.rows)
    state = [
        counted(len(plan.rows), "row"),
        *[f"{failed:,} failed"] * bool(failed),
        *["unfinished"] * (not plan.finished),
    ]
    return "  ".join([", ".join(state), *(f"--set {shlex.quote(override)}" for override in plan.overrides)])
