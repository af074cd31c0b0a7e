"""Finished searches as Optuna studies, for Optuna's own tools."""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orbis_ray.search.sampling import distributions
from orbis_ray.store import files

if TYPE_CHECKING:
    import optuna

    from orbis_ray.search.search import Search

STUDIES_FILE = "optuna.db"
_FEWEST_FOR_IMPORTANCES = 8


def as_study(search: "Search", name: str, storage: "optuna.storages.BaseStorage | None" = None) -> "optuna.Study":
    """The points of a search as the trials of a study."""
    import optuna

    state = optuna.trial.TrialState
    study = optuna.create_study(
        storage=storage, study_name=name, direction="minimize" if search.minimises else "maximize"
    )
    study.set_user_attr("objective", search.objective)
    for point in search.points:
        summary, stage = point.summary, point.trials[0].stage
        frozen = optuna.trial.create_trial(
            state=state.FAIL if summary.score is None else state.PRUNED if summary.stopped_early else state.COMPLETE,
            value=None if summary.stopped_early else summary.score,
            intermediate_values={} if summary.score is None else {summary.steps: summary.score},
            params=summary.values,
            distributions=distributions(search.cell.space),
            user_attrs={"key": stage.ref.key if stage else None, "error": summary.error},
        )
        study.add_trial(frozen)
    return study


def importances(search: "Search") -> dict[str, float]:
    """Each setting's share, by PED-ANOVA, over the points that ran to their end. None where they are too few."""
    import optuna

    scores = [p.summary.score for p in search.points if p.summary.score is not None and not p.summary.stopped_early]
    if len(search.cell.space) < 2 or len(scores) < _FEWEST_FOR_IMPORTANCES or len(set(scores)) < 2:
        return {}
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator()
        found = optuna.importance.get_param_importances(as_study(search, "importances"), evaluator=evaluator)
    return {key: float(share) for key, share in found.items()}


def write_studies(searches: Sequence[Any], folder: str) -> None:
    """One study per cell, named after it. The file is a view: searches resume from the store."""
    location = f"{folder}/{STUDIES_FILE}"
    if not searches:
        files.delete(location)
        return
    import optuna

    with tempfile.TemporaryDirectory() as scratch:
        storage = optuna.storages.RDBStorage(f"sqlite:///{scratch}/{STUDIES_FILE}")
        for search in searches:
            as_study(search, search.cell.label, storage)
        storage.engine.dispose()
        files.write(location, Path(scratch, STUDIES_FILE).read_bytes())
