"""The CPU time of one training step of each method and add-on, on one thread.

    DATA=~/data python benchmarks/step_cost.py [METHOD ...] [--set KEY=VALUE ...]

The settings are those of ablations/cmnist.yaml. Evaluation is left out, and so is what a method trains beforehand.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from orbis_ray.errors import OrbisError  # noqa: E402
from orbis_ray.methods import METHODS  # noqa: E402
from orbis_ray.planning.planner import Planner  # noqa: E402
from orbis_ray.runner import Invocation, Options  # noqa: E402
from orbis_ray.store.entries import Store  # noqa: E402
from orbis_ray.training.loop import Shared  # noqa: E402
from orbis_ray.training.method import AddOn, Method  # noqa: E402
from orbis_ray.training.stage import TrainStage  # noqa: E402

WARM_UP_STEPS = 3
ROUNDS = 5
SECONDS_PER_ROUND = 0.4
# The sweep only has to leave behind what a trial starts from. None of these changes the work in a step.
BRIEF = {
    "device": "cpu",
    "train": {"steps": 1, "decay": 1},
    "be": {"steps": 1, "voters": 1, "threshold": 0},
    "orbis.pool": "all",
    "encoder": {"steps": 1, "size": 8},
}


def every_method() -> list[str]:
    kinds = [METHODS[name] for name in METHODS.names()]
    methods = [kind.name for kind in kinds if issubclass(kind, Method) and kind.trains and not kind.finds_bias]
    addons = [kind.name for kind in kinds if issubclass(kind, AddOn) and kind.name != "thresholds"]
    return [*methods, *(f"{'lff' if name == 'be' else 'vanilla'}+{name}" for name in addons)]


def milliseconds_per_step(stage: TrainStage, store: Store) -> float:
    """The median over rounds. Steps past the end of a trial's schedule are never followed by an evaluation."""
    shared = Shared()
    trial = stage.start(store, shared)

    def step() -> None:
        trial.advance()
        shared.end_step()

    def one_round() -> float:
        began, first = time.process_time(), trial.step
        while time.process_time() - began < SECONDS_PER_ROUND:
            step()
        return 1000 * (time.process_time() - began) / (trial.step - first)

    for _ in range(WARM_UP_STEPS):
        step()
    return statistics.median(one_round() for _ in range(ROUNDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("methods", nargs="*", metavar="METHOD", help="by default, all")
    parser.add_argument("--set", action="append", default=[], dest="overrides", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    sweep = {
        "extends": str(ROOT / "ablations/cmnist.yaml"),
        "base": BRIEF,
        "grid": {"method": list(dict.fromkeys(["vanilla", *(arguments.methods or every_method())]))},
        "seeds": 1,
    }
    with (
        tempfile.TemporaryDirectory() as out,
        Invocation.open(sweep, arguments.overrides, Options(out, tracks=False, in_process=True)) as invocation,
    ):
        planner = invocation.complete(Planner.start, lambda status: None, raises=True)
        torch.set_num_threads(1)
        print(f"{'method':<24}{'ms a step':>10}{'× vanilla':>11}")
        costs = []
        for rows in planner.cells:
            trial = rows.trials[0]
            if trial.error or not trial.stage:
                sys.exit(f"{trial.setup.method}: {trial.error}")
            costs.append(milliseconds_per_step(trial.stage, invocation.store))
            print(f"{trial.setup.method:<24}{costs[-1]:>10.1f}{costs[-1] / costs[0]:>11.1f}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except OrbisError as error:
        sys.exit(str(error))
