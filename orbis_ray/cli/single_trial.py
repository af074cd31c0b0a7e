"""One trial in this process, for a debugger. What it needs comes from the store; its own result is not stored."""

import math
from collections.abc import Callable

from orbis_ray.errors import InputError
from orbis_ray.execution.status import Status
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.lazy import torch
from orbis_ray.planning.planner import Planner
from orbis_ray.planning.trials import PlannedTrial
from orbis_ray.runner import Invocation
from orbis_ray.spec.cells import Sweep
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
    """Errors are not caught, and the trial runs even if its record is stored."""
    planned: list[Promise[TrainStage]] = []

    def start(planner: Planner) -> None:
        async def prepare() -> TrainStage:
            rows = planner.cells[cell]
            stage = await planner.trials.stage(PlannedTrial(rows.cell.setup, rows.select, seed))
            await all_of(planner.builder.build(need, rows.cell.setup.resources) for need in stage.needs)
            return stage

        planned.append(planner.builder.tasks.start(prepare()))

    invocation.complete(start, lambda status: show(Status(status.activity)), raises=True)
    if error := planned[-1].error:
        raise error
    stage = planned[-1].value
    stage.checkpoint_seconds = math.inf
    torch.set_num_threads(invocation.sweep.cells[cell].setup.resources.cpus or 1)
    output = next(
        stage.run_together([stage], invocation.store, lambda _, share: show(Status(f"training: {share:.0%}")))
    )[1]
    if isinstance(output, Exception):
        raise output
    return Record.model_validate(output.meta)
