"""A tuned table on stock Ray Tune and MLflow: `python -m benchmarks.peers.tuned_tune grid|asha JOB.json OUT`.

grid   every setting of every method on every seed
asha   each method's settings on one seed under ASHA, and then each winner on every seed

It is careful: the data is read once, views are made for whole batches, Adam is fused, actors are reused, and all the
methods share one `Tuner`. The last line printed has each method's test score, the steps taken and the trials' seconds.
"""

import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd
import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from benchmarks.peers.grid import fit_grid
from benchmarks.peers.tuning_trials import read_splits, train

_TUNING_SEED = 1_000_000


class AshaByMethod(FIFOScheduler):
    """Stock ASHA for each method, whose first rung is the first evaluation. One for all would stop whole methods."""

    def __init__(self, methods: list[str], first_rung: int, steps: int) -> None:
        super().__init__()
        self.ashas = {method: ASHAScheduler("step", "val", "max", steps, first_rung) for method in methods}

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self.ashas[trial.config["point"]["method"]].on_trial_add(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self.ashas[trial.config["point"]["method"]].on_trial_result(tune_controller, trial, result)


def trial(config: dict[str, Any], base: dict[str, Any], arrays: Any) -> None:
    train(base | config["point"] | {"seed": config["seed"]}, arrays, tune.report)


def main(style: str, job_file: str, out: str) -> None:
    job = json.loads(Path(job_file).read_text())
    base, grids = job["base"] | {"metric": job["metric"]}, job["grids"]
    points = [
        {"method": method, **dict(zip(grid, values, strict=True))}
        for method, grid in grids.items()
        for values in itertools.product(*grid.values())
    ]
    arrays = read_splits(base)
    ray.init(include_dashboard=False)
    trainable = tune.with_parameters(trial, base=base, arrays=arrays)
    fits: list[pd.DataFrame] = []

    def best_points(among: list[dict[str, Any]], seeds: list[int], scheduler: Any = None) -> pd.DataFrame:
        """Each method's best point on validation, with its mean scores."""
        results = fit_grid(trainable, {"point": among, "seed": seeds}, out, True, scheduler)
        fits.append(pd.DataFrame(each.metrics | {"point": points.index(each.config["point"])} for each in results))
        means = fits[-1].groupby("point")[["val", "test"]].mean()
        return means.loc[means.groupby(lambda point: points[point]["method"])["val"].idxmax()]

    began, among = time.perf_counter(), points
    if style == "asha":
        asha = AshaByMethod(list(grids), base["train.eval_every"], base["train.steps"])
        among = [points[point] for point in best_points(points, [_TUNING_SEED], asha).index]
    lines = best_points(among, list(range(job["seeds"])))
    seconds, trials = time.perf_counter() - began, pd.concat(fits)
    ray.shutdown()
    scores = {points[point]["method"]: test for point, test in lines["test"].items()}
    print(json.dumps({"scores": scores, "trials": len(trials), "steps": int(trials["step"].sum()), "fit": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
