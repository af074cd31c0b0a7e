"""The `sweep` verb."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from orbis_ray.cli.parts.ending import FAILED
from orbis_ray.cli.parts.options import Address, Out, Overrides, SweepFileArgument, TrackingUri
from orbis_ray.errors import InputError, OrbisError, describe

if TYPE_CHECKING:
    from orbis_ray.runner import Invocation
    from orbis_ray.store.plans import Plan


def sweep(
    file: SweepFileArgument,
    out: Out = None,
    overrides: Overrides = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and show the plan. Run and write nothing.")] = False,
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Only download the weights and data, for a later run without a network.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object, and all else to standard error.")
    ] = False,
    address: Address = None,
    tracking_uri: TrackingUri = None,
    no_tracking: Annotated[bool, typer.Option("--no-tracking", help="Leave MLflow out.")] = False,
    in_process: Annotated[bool, typer.Option("--in-process", help="Run every stage here, without Ray.")] = False,
    rerun: Annotated[bool, typer.Option("--rerun", help="Train the chosen rows again, whatever is stored.")] = False,
    callbacks: Annotated[
        list[str] | None,
        typer.Option("--callback", metavar="FILE.py:NAME", help="A Ray Tune callback. May be repeated."),
    ] = None,
) -> None:
    """Run what a sweep file asks for and is not stored yet, then write its table, report and MLflow runs."""
    from orbis_ray.runner import Invocation, Options

    if dry_run and prepare:
        raise InputError("--prepare downloads and --dry-run writes nothing, so give one of them")
    act = _forecast if dry_run else _prepare if prepare else _run
    if in_process and (address or callbacks):
        raise InputError("--in-process runs without Ray, so it takes neither --address nor --callback")
    options = Options(out, address, tracking_uri, not no_tracking, in_process, rerun, callbacks or ())
    with _json_output() if as_json else contextlib.nullcontext() as output:
        with Invocation.open(file, overrides or (), options) as invocation:
            summary = {"name": invocation.sweep.name, **act(invocation)}
        if output:
            print(json.dumps(summary), file=output)
    raise typer.Exit(FAILED if summary["failed"] else 0)


@contextlib.contextmanager
def _json_output() -> Iterator[TextIO]:
    """Standard output, while whatever a library or a child process prints goes to standard error."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)
        try:
            yield output
        except OrbisError as error:
            print(json.dumps({"error": describe(error)}), file=output)
            raise
        finally:
            sys.stdout.flush()
            os.dup2(output.fileno(), 1)


def _forecast(invocation: "Invocation") -> dict[str, Any]:
    from orbis_ray.cli.parts.forecast_text import forecast_lines, hardware_line

    forecast = invocation.forecast()
    heading, *lines = forecast_lines(forecast)
    hardware = hardware_line(invocation.sweep)
    if invocation.is_for_another_machine():
        hardware += " (this machine has no usable GPU, so resources are not checked)"
    print("\n".join([heading, hardware, *lines]))
    stages = {kind: vars(stage) for kind, stage in forecast.stages.items()}
    return {
        "dry_run": True,
        "cells": len(forecast.plan.cells),
        **asdict(forecast.counts),
        **_left_out(forecast.plan),
        "stages": stages,
        "downloads": forecast.downloads,
        "further": forecast.further._asdict() if forecast.further else None,
    }


def _prepare(invocation: "Invocation") -> dict[str, Any]:
    fetched = invocation.prepare()
    if fetched:
        print(f"Fetched: {', '.join(dict.fromkeys(fetched))}.")
    print(f"{invocation.sweep.name} is prepared. A run with this --out needs no network.")
    return {"fetched": fetched, "failed": 0}


def _run(invocation: "Invocation") -> dict[str, Any]:
    from orbis_ray.cli.parts.forecast_text import failure_lines, hardware_line
    from orbis_ray.cli.parts.progress import progress_display
    from orbis_ray.report.outputs import written_line
    from orbis_ray.report.tables.terminal import print_table
    from orbis_ray.results.ablation import data_with_fewer_columns

    print(hardware_line(invocation.sweep), flush=True)
    with progress_display() as show:
        outcome = invocation.run(show)
    counts, plan = outcome.counts, outcome.results.plan
    print_table(outcome.results)
    narrowed = data_with_fewer_columns(plan)
    described = [data for place, data in enumerate(plan.data) if place not in narrowed]
    for note in dict.fromkeys(note for data in described for note in data.notes):
        print(note)
    sys.stdout.flush()
    for line in (*outcome.warnings, *failure_lines(plan, "failed")):
        print(line, file=sys.stderr)
    print(f"\n{counts.rows:,} rows from {counts.trials:,} trials:", end=" ")
    print(f"{counts.trained:,} trained, {counts.reused:,} reused, {counts.failed:,} failed.")
    if counts.failed_search_points:
        print(f"{counts.failed_search_points:,} search points failed; the report gives their causes.")
    print(written_line(outcome.results, outcome.folder))
    if outcome.ui_command:
        print(f"MLflow: {outcome.ui_command}")
    return {
        **asdict(counts),
        **_left_out(plan),
        "invocation": invocation.id,
        "folder": outcome.folder,
        "mlflow_ui": outcome.ui_command,
    }


def _left_out(plan: "Plan") -> dict[str, Any]:
    """For each data set, the inputs of each split that were left out as copies or as unreadable."""
    return {
        "data": [data.model_dump(include={"dataset", "rho", "counts", "copies", "unreadable"}) for data in plan.data]
    }
