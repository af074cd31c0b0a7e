"""The `ui` verb."""

import contextlib
import sys
from typing import Annotated

import typer

from orbis_ray.cli.options import Out, TrackingUri
from orbis_ray.errors import InputError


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
    from orbis_ray.tracking.destination import find_destination
    from orbis_ray.tracking.mirror import Mirror
    from orbis_ray.tracking.saved_views import table_page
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
    for name in names if destination.is_default else ():
        mirror, plan = Mirror(store), load_plan(store, name, invocations(store, name)[-1])
        if not mirror.holds(plan):
            print(f"Mirroring {name} from the store.", file=sys.stderr)
            if warning := mirror.close(plan):
                print(warning, file=sys.stderr)
    with contextlib.suppress(KeyboardInterrupt), serving(destination, port) as (address, wait):
        for name in names:
            if seen := destination.look(name):
                print(f"{name}: {address}{table_page(seen.experiment_id)}")
        print(f"MLflow is at {address}. Ctrl-C stops it.", flush=True)
        wait()
