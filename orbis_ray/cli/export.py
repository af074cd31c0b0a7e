"""The `export` verb."""

import shlex
from typing import Annotated

import typer

from orbis_ray.cli.parts.options import Out, absolute


def export(
    target: Annotated[str, typer.Argument(metavar="SWEEP|KEY", help="A sweep's name, or the start of a trial's key.")],
    filters: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME=VALUE]...", help="What picks one row, such as variant=vanilla rho=1% seed=0."),
    ] = None,
    to: Annotated[
        str | None, typer.Option("--to", metavar="DIR", help="A new folder or an s3:// URI. By default SWEEP-KEY.")
    ] = None,
    out: Out = None,
    no_check: Annotated[bool, typer.Option("--no-check", help="Do not run the model over the test split.")] = False,
    select: Annotated[
        str | None, typer.Option("--select", metavar="RULE", help="By default the rule of the sweep's latest table.")
    ] = None,
) -> None:
    """Write a trial's chosen model as a folder that plain torch and MLflow can load."""
    from orbis_ray.export.choice import choose, kept_checkpoint, under_rule
    from orbis_ray.results import words
    from orbis_ray.runner import default_out
    from orbis_ray.store.entries import Ref, Store
    from orbis_ray.store.records import TRIAL_KIND

    store = Store(default_out(out))
    choice, record, origin = under_rule(store, choose(store, target, filters or (), select), select)
    labels = (words.setting(name, value) for name, value in choice.labels.items() if value is not None)
    print(f"Trial {choice.key[:12]} of {choice.plan.name} ({choice.plan.invocation}): {', '.join(labels)}")
    destination = absolute(to or f"{choice.plan.name}-{choice.key[:8]}")
    if "saved_files" in (entry := store[Ref(TRIAL_KIND, choice.key)]).meta:  # it is an estimator's
        from orbis_ray.export.saved import write_saved_model

        write_saved_model(choice, entry, destination)
        print(f"Wrote {destination}, with the files that {choice.cell.method} saved. Its `load` reads them.")
        return
    print(f"Checkpoint: step {record.step:,}, {words.selection_rule(record.select)} ({origin})", flush=True)

    from orbis_ray.cli.parts.retraining import retrained_checkpoint
    from orbis_ray.export.folder import check_destination, write_model
    from orbis_ray.export.restored import Restored

    check_destination(destination, choice.key)
    headline = words.metric_name(choice.data.headline)
    if not (checkpoint := kept_checkpoint(store, choice, record)):
        print("The trial kept other weights, so it is trained again.", flush=True)
        checkpoint = retrained_checkpoint(store, choice)
        new, old = (each.metrics[f"test_{choice.data.headline}"] for each in (checkpoint.record, record))
        scores = f"test {headline} {words.percent(new)}% (in the table: {words.percent(old)}%)"
        print(f"The new model: step {checkpoint.record.step:,}, {scores}", flush=True)
    trial = Restored(store, choice, checkpoint)
    exported = write_model(choice, trial, destination, check=not no_check)
    if exported.measured is not None and exported.recorded is not None:
        measured, recorded = words.percent(exported.measured), words.percent(exported.recorded)
        print(f"Test {headline} of the exported model: {measured}% (recorded: {recorded}%)")
    inputs = "IMAGES" if trial.source.shape.kind == "image" else "FILES"
    print(f"Wrote {destination}. Try: orbis-ray predict {shlex.quote(destination)} {inputs}")
