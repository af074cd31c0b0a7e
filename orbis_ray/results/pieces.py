"""A sweep that was run in pieces, as by a job array over `--set seeds`, put together again."""

import contextlib

from orbis_ray.errors import InputError
from orbis_ray.results.cells import grouped
from orbis_ray.results.comparability import Trainings
from orbis_ray.results.pooling import cell_identity, cell_name, merge_rows, trained_differently
from orbis_ray.results.upgrade import upgraded
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import Plan, invocations, load_plan


def with_other_pieces(store: Store, latest: Plan) -> Plan:
    """The latest plan of a sweep, with the further seeds that its other invocations trained in the same way."""
    # Under `seeds: auto` the waves decide each row's seeds, and another sweep's looks were not at a fixed number.
    pieces = [] if latest.seed_cap else [plan for plan in _other_pieces(store, latest) if not plan.seed_cap]
    if not pieces:
        return latest
    whole, *pieces = upgraded(store, [latest.model_copy(deep=True), *pieces])
    trainings = Trainings(store)
    places = grouped(range(len(whole.cells)), lambda place: cell_identity(whole.cells[place], whole.axes))
    for piece in pieces:
        different = trained_differently(whole, piece, trainings)
        known = {(row.cell, row.seed) for row in whole.rows}
        rows = []
        for row in piece.rows:
            cell = piece.cells[row.cell]
            if cell_name(cell) in different:
                continue
            for place in places.get(cell_identity(cell, whole.axes), ()):
                if (place, row.seed) not in known:
                    rows.append(row.model_copy(update={"cell": place}))
        if rows:
            merge_rows(whole, rows)
            whole.pieces.append(piece.invocation)
            whole.finished = whole.finished and piece.finished
            whole.wall_seconds += piece.wall_seconds
    if whole.pieces:
        whole.rows.sort(key=lambda row: (row.cell, row.seed))
    return whole


def _other_pieces(store: Store, latest: Plan) -> list[Plan]:
    """The sweep's other invocations that have further seeds, newest first.

    If the sweep file itself now asks for some of an earlier invocation's seeds, the rest were dropped on purpose.
    """
    seeds = {row.seed for row in latest.rows}
    has_given_seeds = any(override.partition("=")[0].strip() == "seeds" for override in latest.overrides)
    pieces = []
    for invocation in reversed(invocations(store, latest.name)):
        if invocation == latest.invocation:
            continue
        with contextlib.suppress(InputError):  # a damaged plan must not keep the latest from being shown
            plan = load_plan(store, latest.name, invocation)
            own = {row.seed for row in plan.rows}
            if plan.axes == latest.axes and own - seeds and (has_given_seeds or own.isdisjoint(seeds)):
                pieces.append(plan)
    return pieces
