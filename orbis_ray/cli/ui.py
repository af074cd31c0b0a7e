"""The `ui` verb."""

import contextlib
import sys
from typing import Annotated

import typer

from orbis_ray.cli.parts.options import Out, TrackingUri
from orbis_ray.errors import InputError

_SECONDS_FOR_AN_ANSWER = 120
"""A server that has begun to listen may still be starting."""


def ui(
    out: Out = None,
    port: Annotated[
        int | None, typer.Option("--port", min=1, max=65535, metavar="N", help="By default 5000, or a free one.")
    ] = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Serve MLflow's UI for an output folder, to this machine alone."""
    from orbis_ray.runner import default_out
    from orbis_ray.store.entries import Store
    from orbis_ray.store.plans import invocations, load_plan, sweep_names
    from orbis_ray.tracking.claims import claims
    from orbis_ray.tracking.contents import Contents, ask_server
    from orbis_ray.tracking.destination import find_destination
    from orbis_ray.tracking.mirror import Mirror
    from orbis_ray.tracking.owners import experiment_names
    from orbis_ray.tracking.saved_views import view_page
    from orbis_ray.tracking.server import serving

    store = Store(default_out(out))
    destination = find_destination(store, tracking_uri)
    if destination.is_server:
        print(f"That server has its own UI: {destination.shown}")
        return
    store.check_format()
    names = [name for name in sweep_names(store) if invocations(store, name)]
    if not names:
        raise InputError(f"--out: {store.out} holds no sweep")

    def catch_up(name: str) -> None:
        experiments = experiment_names(store, destination, name)
        if any(claim.is_alive and claim.sweep in experiments for claim in claims(destination)):
            return  # the sweep is running, and mirrors itself
        mirror, plan = Mirror(store, tracking_uri), load_plan(store, name, invocations(store, name)[-1])
        if plan.rows and not mirror.holds(plan):
            print(f"Mirroring {name} from the store.", file=sys.stderr)
            if warning := mirror.close(plan):
                print(warning, file=sys.stderr)

    def shown(address: str, experiments: list[str]) -> Contents | None:
        answers = (ask_server(address, experiment, _SECONDS_FOR_AN_ANSWER) for experiment in reversed(experiments))
        return next(filter(None, answers), None)

    for name in names if destination.is_default else ():
        catch_up(name)
    with contextlib.suppress(KeyboardInterrupt), serving(destination, port) as (address, wait):
        for name in names:
            experiments = experiment_names(store, destination, name)
            # Another database gets no sweep that was not sent to it, but one that it has is mended.
            if not destination.is_default and (found := shown(address, experiments)):
                is_abandoned = any(claim.sweep in experiments for claim in claims(destination))
                if is_abandoned or not found.views:
                    catch_up(name)
            if (found := shown(address, experiments)) and found.views:
                print(f"{name}: {address}{view_page(found.experiment_id, found.views[0])}")
        print(f"MLflow is at {address}. Ctrl-C stops it.", flush=True)
        wait()
