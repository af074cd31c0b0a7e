"""A grid on stock Ray Tune, logged by its MLflow callback."""

from collections.abc import Callable
from typing import Any

import ray
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback


def run_grid(trial: Callable[..., None], grid: dict[str, list[Any]], out: str, reuse_actors: bool) -> tune.ResultGrid:
    """Start Ray, run `trial` on every combination, and stop Ray."""
    ray.init(include_dashboard=False)
    results = fit_grid(trial, grid, out, reuse_actors)
    ray.shutdown()
    return results


def fit_grid(
    trial: Callable[..., None], grid: dict[str, list[Any]], out: str, reuse_actors: bool, scheduler: Any = None
) -> tune.ResultGrid:
    """Run `trial` on every combination, on a Ray that has been started."""
    results = tune.Tuner(
        trial,
        param_space={name: tune.grid_search(values) for name, values in grid.items()},
        tune_config=tune.TuneConfig(reuse_actors=reuse_actors, scheduler=scheduler),
        run_config=tune.RunConfig(
            storage_path=out,
            callbacks=[MLflowLoggerCallback(f"sqlite:///{out}/mlflow.db", experiment_name="peer")],
            verbose=0,
        ),
    ).fit()
    if results.errors:
        raise results.errors[0]
    return results
