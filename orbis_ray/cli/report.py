"""The `report` verb."""

import errno
import re
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from orbis_ray.cli.parts.options import Out, absolute
from orbis_ray.errors import InputError

if TYPE_CHECKING:
    from orbis_ray.store.entries import Store

_LONGEST_QUESTION = 120


def report(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="Sweeps by name or file, and files of predictions to add as rows. By default the latest sweep.",
        ),
    ] = None,
    out: Out = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variant or method that differences are taken from.")
    ] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="The headline, such as worst_group.")] = None,
    select: Annotated[
        str | None, typer.Option(metavar="RULE", help="The checkpoint rule, such as last or val_worst_class.")
    ] = None,
    predictions: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write every held-out prediction, as .csv or .parquet.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also give the accuracy on each value of a table's column.")
    ] = None,
    invocation: Annotated[
        str, typer.Option(metavar="ID", show_default=False, help="An earlier invocation, or the start of its ID.")
    ] = "",
    oracle: Annotated[
        bool, typer.Option("--oracle", help="Print every cell, with its score at the checkpoint that is best on test.")
    ] = False,
    only_list: Annotated[bool, typer.Option("--list", help="List the stored invocations. Write nothing.")] = False,
) -> None:
    """Rebuild the tables and the report from the store, even while a sweep runs. Nothing is trained."""
    from orbis_ray.cli.parts.forecast_text import failure_lines
    from orbis_ray.report.outputs import write_outputs, written_line
    from orbis_ray.report.tables.terminal import print_table
    from orbis_ray.results.lookup import matching_invocations
    from orbis_ray.results.questions import ask
    from orbis_ray.results.slices import sliced
    from orbis_ray.results.summary import summarise
    from orbis_ray.runner import default_out
    from orbis_ray.store.entries import Store

    store = Store(default_out(out))
    if only_list:
        for name in names or [""]:
            for identity, sweep in matching_invocations(store, name or None, invocation):
                print(f"{identity}  {sweep}  {_summary(store, sweep, identity)}")
        return
    results = ask(store, names or (), invocation=invocation, baseline=baseline, metric=metric, select=select)
    slices = None if by is None else sliced(summarise(results), by)
    if predictions:
        from orbis_ray.results.predictions import write_predictions

        count = write_predictions(results, absolute(predictions))
    try:
        question = _question(baseline=baseline, metric=metric, select=select, invocation=invocation)
        written = written_line(results, write_outputs(results, select, question, slices), question)
    except OSError as error:
        if not _is_read_only(error):
            raise
        written = f"{store.out} is read-only, so the report's files are left as they were."
    print_table(results, oracle, slices)
    for line in failure_lines(results.plan, "failed"):
        print(line)
    print(f"\n{results.plan.name}, invocation {results.plan.invocation}: {results.tally()}.")
    print(written)
    if predictions:
        print(f"Predictions: {absolute(predictions)} ({count:,} rows)")


def _question(**options: str | None) -> str:
    """The options that change the tables, as part of a file's name, such as `metric-worst_group`."""
    asked = "-".join(f"{name}-{value}" for name, value in options.items() if value)
    return re.sub(r"[^A-Za-z0-9_]+", "-", asked)[:_LONGEST_QUESTION].strip("-")


def _is_read_only(error: OSError) -> bool:
    """Whether a write failed since the store is someone else's, or an archive. A bucket says so only in words."""
    return error.errno in (errno.EACCES, errno.EPERM, errno.EROFS) or "ACCESS_DENIED" in str(error)


def _summary(store: "Store", sweep: str, identity: str) -> str:
    """An invocation's line in `--list`, from the plan alone: reading every invocation's records would be slow."""
    from orbis_ray.results.words import counted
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
