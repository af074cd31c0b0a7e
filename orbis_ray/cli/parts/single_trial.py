"""One trial in this process, for a debugger. What it needs comes from the store; its own result is not stored."""

import math
from collections.abc import Callable

from orbis_ray.errors import InputError
from orbis_ray.execution.ray_session import RaySession
from orbis_ray.execution.resources import trial_request
from orbis_ray.execution.status import Status
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.lazy import torch
from orbis_ray.planning.planner import Planner
from orbis_ray.planning.trials import PlannedTrial
from orbis_ray.runner import Invocation
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.setup import Setup
from orbis_ray.store.records import Record
from orbis_ray.training.stage import TrainStage

_MOST_LISTED = 30


def chosen_cell(sweep: Sweep, variant: str | None, number: int | None) -> int:
    """The position of the one cell that is meant. Numbers start from 1."""
    places = [at for at, cell in enumerate(sweep.cells) if variant in (None, cell.variant) and number in (None, at + 1)]
    if len(places) != 1:
        listed = "".join(
            f"\n  {at + 1}  {sweep.cells[at].label}" for at in (places or range(len(sweep.cells)))[:_MOST_LISTED]
        )
        raise InputError(f"{len(places):,} cells match. Choose one with --cell, --variant or --set:{listed}")
    return places[0]


def run_single_trial(invocation: Invocation, cell: int, seed: int, show: Callable[[Status], None]) -> Record:
    """Train the cell as its row does, with the winning settings of its search. The trial's errors are not caught."""

    def search(planner: Planner) -> Promise[Setup]:
        return planner.builder.tasks.start(planner.winning_setup(planner.cells[cell]))

    def show_activity(status: Status) -> None:
        show(Status(status.activity))

    async def prepare(planner: Planner) -> TrainStage:
        stage = await planner.trials.stage(PlannedTrial(setup, planner.cells[cell].select, seed))
        await all_of(planner.builder.build(need, setup.resources) for need in stage.needs)
        return stage

    setup = invocation.sweep.cells[cell].setup
    if invocation.sweep.cells[cell].undecided:  # a search goes on without a point that fails
        setup = invocation.complete(search, show_activity).result()
    stage = invocation.complete(lambda p: p.builder.tasks.start(prepare(p)), show_activity, raises=True).result()
    stage.begin(invocation.store)  # it runs even if its record is stored
    stage.checkpoint_seconds = math.inf
    torch.set_num_threads(trial_request(setup, RaySession(None).nodes()).cpus)
    [(_, output)] = stage.run_together([stage], invocation.store, lambda _, done: show(Status(f"training: {done:.0%}")))
    stage.end()
    if isinstance(output, Exception):
        raise output
    return Record.model_validate(output.meta)
