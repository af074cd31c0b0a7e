"""Search LfF's settings with Optuna in a Tuner of your own, while ASHA stops the poor trials.

Usage: python examples/tune_asha.py [OUT]. Run it again after an interruption, and it continues.
"""

import os
import sys

from orbis_ray.tune import local_ray, trainable

BASE = {"dataset": "digits", "rho": "5%", "method": "lff", "train.steps": 400, "train.eval_every": 50}
EVALUATIONS = 8
METRIC = "val_conflict_balanced"


def main(out: str) -> None:
    with local_ray():
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        lff, folder = trainable(BASE, out=out), os.path.abspath(f"{out}/tune")
        if tune.Tuner.can_restore(f"{folder}/lff"):
            tuner = tune.Tuner.restore(f"{folder}/lff", lff)
        else:
            tuner = tune.Tuner(
                lff,
                param_space={"train.lr": tune.loguniform(1e-5, 1e-2), "lff.q": tune.uniform(0.3, 0.9)},
                tune_config=tune.TuneConfig(
                    metric=METRIC,
                    mode="max",
                    num_samples=10,
                    search_alg=OptunaSearch(seed=0),
                    scheduler=ASHAScheduler(max_t=EVALUATIONS, grace_period=2, reduction_factor=2),
                    reuse_actors=True,
                ),
                run_config=tune.RunConfig(name="lff", storage_path=folder, verbose=0),
            )
        for result in tuner.fit():
            config, last = result.config, result.metrics
            ending = "finished" if last["training_iteration"] == EVALUATIONS else "stopped"
            print(f"train.lr={config['train.lr']!r} lff.q={config['lff.q']!r}:", end=" ")
            print(f"{ending} at step {last['step']:.0f} with {METRIC} {last[METRIC]:.3f}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "runs")
