"""Finished searches as Optuna studies, for Optuna's own tools."""

import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from orbis_ray.search.sampling import distributions
from orbis_ray.spec.cell import Cell
from orbis_ray.store import files
from orbis_ray.store.plans import SearchPoint

if TYPE_CHECKING:
    import optuna

STUDIES_FILE = "optuna.db"
_FEWEST_FOR_IMPORTANCES = 8


@dataclass(frozen=True)
class Study:
    """The points of one cell's search, each with the key of its first trial."""

    cell: Cell
    objective: str
    minimises: bool
    points: list[tuple[SearchPoint, str | None]]

    def in_optuna(self, storage: "optuna.storages.BaseStorage | None" = None) -> "optuna.Study":
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        state, directions = optuna.trial.TrialState, optuna.study.StudyDirection
        direction = directions.MINIMIZE if self.minimises else directions.MAXIMIZE
        study = optuna.create_study(storage=storage, study_name=self.cell.label, direction=direction)
        study.set_user_attr("objective", self.objective)
        for point, key in self.points:
            is_pruned = point.stopped_early or point.dropped_out
            frozen = optuna.trial.create_trial(
                state=state.FAIL if point.score is None else state.PRUNED if is_pruned else state.COMPLETE,
                value=None if is_pruned else point.score,
                intermediate_values={} if point.score is None else {point.steps: point.score},
                params=point.values,
                distributions=distributions(self.cell.space),
                user_attrs={"key": key, "error": point.error},
            )
            study.add_trial(frozen)
        return study

    def importances(self) -> dict[str, float]:
        """Each setting's share, by PED-ANOVA, over the points that ran to their end. Empty where they are too few."""
        scores = [point.score for point, _ in self.points if point.score is not None and not point.stopped_early]
        if len(self.cell.space) < 2 or len(scores) < _FEWEST_FOR_IMPORTANCES or len(set(scores)) < 2:
            return {}
        from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

        # A point that dropped out of a race ran to the end too, on fewer seeds.
        whole = replace(self, points=[(p.model_copy(update={"dropped_out": False}), key) for p, key in self.points])
        with warnings.catch_warnings(action="ignore"):
            found = get_param_importances(whole.in_optuna(), evaluator=PedAnovaImportanceEvaluator())
        return {key: float(share) for key, share in found.items()}


def write_studies(studies: Sequence[Study], folder: str) -> None:
    """One study per cell, named after it. The file is a view: searches resume from the store."""
    location = f"{folder}/{STUDIES_FILE}"
    if not studies:
        files.delete(location)
        return
    import optuna

    with tempfile.TemporaryDirectory() as scratch:
        storage = optuna.storages.RDBStorage(f"sqlite:///{scratch}/{STUDIES_FILE}")
        for study in studies:
            study.in_optuna(storage)
        storage.engine.dispose()
        files.write(location, Path(scratch, STUDIES_FILE).read_bytes())
