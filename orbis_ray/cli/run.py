"""The `run` verb."""

from typing import Annotated

import typer

from orbis_ray.cli.parts.options import Out, Overrides, SweepFileArgument


def run(
    file: SweepFileArgument,
    variant: Annotated[str | None, typer.Option(metavar="NAME", help="The variant, if the file has several.")] = None,
    cell: Annotated[int | None, typer.Option(metavar="N", help="The cell's number, counting from 1.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="By default the sweep's first.")] = None,
    out: Out = None,
    overrides: Overrides = None,
) -> None:
    """Train one cell in this process, without Ray, for a debugger. Its result is printed and not stored."""
    from orbis_ray.cli.parts.progress import progress_lines
    from orbis_ray.cli.parts.single_trial import chosen_cell, run_single_trial
    from orbis_ray.runner import Invocation, Options

    with Invocation.open(file, overrides or (), Options(out, in_process=True)) as invocation:
        sweep = invocation.sweep
        place, seed = chosen_cell(sweep, variant, cell), sweep.seeds[0] if seed is None else seed
        # Plain lines, since a live bar would draw over a debugger's prompt.
        record = run_single_trial(invocation, place, seed, progress_lines())
    print(
        f"{sweep.cells[place].label}, seed {seed}: step {record.step:,} of {record.steps:,} (select: {record.select})"
    )
    for name, value in record.metrics.items():
        print(f"  {name:<32}{value:.4f}")
