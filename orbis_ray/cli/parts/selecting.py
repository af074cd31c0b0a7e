"""Selecting the open images of a sweep's cells, without training."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from orbis_ray.errors import InputError, describe
from orbis_ray.execution.status import Status
from orbis_ray.graph.promises import Promise
from orbis_ray.planning.planner import Planner
from orbis_ray.planning.pools import Selection
from orbis_ray.report.selection import write_selection_page
from orbis_ray.results.spreadsheet import csv_bytes
from orbis_ray.runner import Invocation
from orbis_ray.spec.cell import Cell
from orbis_ray.store import files
from orbis_ray.store.plans import DataSummary, PoolSummary

SELECTED_FILE = "selected.csv"


@dataclass(frozen=True)
class Selected:
    """What `select` has to show: where its files are, and each pool with its cell's label and its data set."""

    folder: str
    page: str
    pools: list[tuple[str, DataSummary, PoolSummary]]
    errors: dict[str, str]
    """Why a selection failed, by its cell's label."""


def select_open_images(invocation: Invocation, show: Callable[[Status], None]) -> Selected:
    sweep, store = invocation.sweep, invocation.store
    cells = [cell for cell in sweep.cells if cell.setup.pool and cell.setup.pool.pool == "relevant"]
    if not cells:
        raise InputError(f"{sweep.file.source}: no cell selects open images. Add --set method=vanilla+orbis.")
    name = f"{sweep.name}-selection"
    folder = f"{store.out}/{name}"

    def start(planner: Planner) -> dict[Promise[Selection], Cell]:
        asked: dict[Promise[Selection], Cell] = {}
        for cell in cells:
            asked.setdefault(planner.pools.selection(cell.setup, sweep.seeds[0]), cell)
        return asked

    save = partial(invocation.save_entries, name)
    asked = invocation.complete(start, lambda status: show(replace(status, counts=None)), save)
    save(finished=True)
    datasets = invocation.planner.datasets
    made = [(cell.label, datasets[cell.setup.data].summary(), p.value) for p, cell in asked.items() if not p.error]
    rows = (
        (label, each.images.name(int(row)), data.classes[each.nearest[row]], round(float(each.scores[row]), 6))
        for label, data, each in made
        if each.scores is not None and each.nearest is not None
        for row in (-each.scores).argsort(kind="stable")
    )
    files.write(f"{folder}/{SELECTED_FILE}", csv_bytes(("cell", "path", "nearest_class", "score"), rows))
    pools = [(label, data, each.summary) for label, data, each in made]
    errors = {cell.label: describe(promise.error) for promise, cell in asked.items() if promise.error}
    return Selected(folder, write_selection_page(store, folder, pools), pools, errors)
