"""The `slurm` verb."""

import os
import re
import shlex
import sys
from typing import Annotated

import typer

from orbis_ray.cli.parts.options import Out, Overrides, TrackingUri
from orbis_ray.errors import InputError, OrbisError, describe, without_secrets


def slurm(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The sweep file.")],
    sbatch: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- SBATCH OPTIONS]", help="Such as: -- --partition=gpu --gres=gpu:1 --time=4:00:00"),
    ] = None,
    nodes: Annotated[int | None, typer.Option("--nodes", min=1, metavar="N", help="Span this many nodes.")] = None,
    out: Out = None,
    overrides: Overrides = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the batch script. Submit nothing.")] = False,
    tracking_uri: TrackingUri = None,
    no_tracking: Annotated[bool, typer.Option("--no-tracking", help="Leave MLflow out.")] = False,
) -> None:
    """Submit a sweep to Slurm, as a job that requeues itself until the sweep is done."""
    from orbis_ray.cli.parts.forecast_text import hardware_line
    from orbis_ray.execution.hardware import hardware_used
    from orbis_ray.execution.slurm.submission import Submission
    from orbis_ray.graph.builder import Builder
    from orbis_ray.planning.forecast import forecast, refuse_missing_scripts
    from orbis_ray.planning.planner import Planner
    from orbis_ray.runner import Invocation, Options, default_out
    from orbis_ray.store import buckets, files
    from orbis_ray.tracking.destination import find_destination

    if file == "-":
        raise InputError("each start of the job reads the sweep file again, so it cannot come from standard input")
    if sbatch and not sbatch[0].startswith("-"):
        raise InputError(f"'{sbatch[0]}' is no option of sbatch. Give one sweep file, and sbatch's options after --")
    submission = Submission(sbatch or (), nodes)
    variables = submission.variables()
    os.environ.update(variables)  # so that the sweep is checked as the job will see it
    arguments = [f"--out={default_out(out)}", *(f"--set={each}" for each in overrides or ())]
    if tracking_uri:
        arguments.append(f"--tracking-uri={tracking_uri}")
    if no_tracking:
        arguments.append("--no-tracking")
    arguments += ["--", file]
    with Invocation.open(file, overrides or (), Options(out, in_process=True)) as invocation:
        sweep, store = invocation.sweep, invocation.store
        find_destination(store, tracking_uri)  # which refuses a wrong URI
        log = submission.log(os.getcwd() if files.is_remote(store.out) else store.out, sweep.name)
        needs_gpu = any(hardware.device == "cuda" for hardware in hardware_used(sweep))
        if dry_run:
            print(submission.script(sweep.name, log, needs_gpu, variables, [*map(without_secrets, arguments)]), end="")
            return
        store.create()
        may_lack_data = False
        try:
            invocation.prepare()
        except OrbisError as error:
            print(f"A download failed, so the job will try it: {describe(error)}", file=sys.stderr)
            may_lack_data = any(getattr(cell.setup.data.settings, "download", False) for cell in sweep.cells)
        if not may_lack_data:
            # This refuses a cell that the data cannot serve, and stores the files' digests for the job.
            Planner(sweep, Builder(store))
            forecast(planner := Planner(sweep, Builder(store, writes=False)))
            refuse_missing_scripts(planner)
    job = submission.submit(submission.script(sweep.name, log, needs_gpu, variables, arguments))
    filled = {"%%": "%", "%j": job, "%A": job, "%a": "*", "%x": sweep.name}
    log = re.sub("%.", lambda pattern: filled.get(pattern[0], "*"), log)
    print(f"Submitted {sweep.name} as job {job}.")
    if submission.is_array:
        print("Each task of the array runs the seed of its index.")
    print(hardware_line(sweep) + ("" if needs_gpu else ". For a GPU, add: -- --gres=gpu:1"))
    print(f"Log:    {log}")
    print(f"Follow: squeue --job {job}; tail -F {'*'.join(map(shlex.quote, log.split('*')))}")
    print(f"Stop:   scancel {job}")
    print(f"Table:  {shlex.join(['orbis-ray', 'report', sweep.name, '--out', buckets.with_options(store.out)])}")
