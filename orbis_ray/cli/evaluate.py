"""The `evaluate` verb."""

import re
import sys
from typing import Annotated

import typer

from orbis_ray.cli.parts.ending import FAILED
from orbis_ray.cli.parts.options import Address, Out, absolute
from orbis_ray.errors import InputError


def evaluate(
    sweep: Annotated[str, typer.Argument(metavar="SWEEP", help="A finished sweep, by name or file.")],
    data: Annotated[str, typer.Argument(metavar="DATA", help="A table, a folder of class folders, or a benchmark.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="What the new test split is called.")],
    out: Out = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="How to read DATA, as data.label_column=y, or resources.*."),
    ] = None,
    address: Address = None,
    in_process: Annotated[bool, typer.Option("--in-process", help="Run in this process, without Ray.")] = False,
) -> None:
    """Score the models of a sweep's summary on new data, with verdicts. The sweep's own report stays as it is."""
    from orbis_ray.cli.parts.evaluating import evaluated
    from orbis_ray.cli.parts.forecast_text import failure_lines
    from orbis_ray.cli.parts.progress import progress_display
    from orbis_ray.report.outputs import write_outputs
    from orbis_ray.report.tables.terminal import print_table
    from orbis_ray.runner import Options

    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"--name: '{name}' must be lower-case letters, digits and underscores")
    options = Options(out, address, tracks=False, in_process=in_process)
    with progress_display() as show:
        results, evaluation = evaluated(sweep, absolute(data), name, overrides or (), options, show)
    folder, plan = write_outputs(results), results.plan
    print_table(results)
    for note in dict.fromkeys(evaluation.notes):
        print(note)
    failures = list(failure_lines(plan, "failed"))
    for line in failures:
        print(line, file=sys.stderr)
    work = f"{evaluation.trained:,} trained"
    if evaluation.fitted_again:
        work += f", and {evaluation.fitted_again:,} fitted again, since their models are not saved"
    print(f"\n{max(each.counts.get(name, 0) for each in plan.data):,} inputs scored as {name}; {work}.")
    print(f"Report: {folder}/report.html (beside results.csv, and summary and table as .md and .tex)")
    raise typer.Exit(FAILED if failures else 0)
