"""Planning the trials of a stored plan's rows again, from the settings that the plan has and not from a sweep file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from orbis_ray.planning.planner import Planner
from orbis_ray.planning.trials import PlannedTrial
from orbis_ray.spec.cell_settings import as_written
from orbis_ray.spec.kept_plugins import located_plugins
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import Plan, PlannedRow
from orbis_ray.training.settings import TrainSettings


class StoredRows:
    """Some rows of a stored plan, and a sweep with one variant for each of their cells."""

    def __init__(self, store: Store, plan: Plan, rows: Sequence[PlannedRow]) -> None:
        self._plan = plan
        variants: dict[str, dict[str, Any]] = {}
        for row in rows:
            cell = plan.cells[row.cell]
            variants[f"cell {row.cell}"] = as_written(cell.settings | row.searched | {"select": cell.select})
        self.sweep = {
            "name": plan.name,
            "variants": variants,
            "plugins": located_plugins(store, plan),
            "baseline": None,
        }

    def trial(self, planner: Planner, row: PlannedRow) -> PlannedTrial:
        """The row's trial, in a planner of `sweep`."""
        cell = self._plan.cells[row.cell]
        setup = next(each.setup for each in planner.sweep.cells if each.variant == f"cell {row.cell}")
        if cell.finder_train:
            setup = replace(
                setup, spec=replace(setup.spec, finder_train=TrainSettings.model_validate(cell.finder_train))
            )
        thresholds_for = (cell.objective or cell.select) if row.has_thresholds else None
        return PlannedTrial(setup, cell.select, row.seed, thresholds_for=thresholds_for)
