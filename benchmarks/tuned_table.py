"""The time to a tuned table, beside a careful Tune program on the full grid and with ASHA.

python -m benchmarks.tuned_table (--mnist DIR | --adult DIR) [RUN ...]
"""

import argparse
import contextlib
import json
import os
import tempfile
from pathlib import Path
from statistics import fmean

import pandas as pd

from benchmarks.timing import quiet_ray, timed, timed_sweep
from benchmarks.tuning_tasks import REPORTED_SEEDS, TuningTask, adult_task, colored_mnist_task

_TIMED_GRID_SEEDS = 2
_OURS = {"race": ["search.seeds=auto"], "halving": ["search.seeds=auto", "search.halving=true"], "full": []}
_RUNS = {
    "race": "ours, with racing",
    "halving": "ours, with racing and halving",
    "full": "ours, on the full grid: the scores that racing should match",
    "grid": f"Tune on the full grid, timed on {_TIMED_GRID_SEEDS} seeds and scaled",
    "asha": "Tune with ASHA, then each winner on every seed",
}


def ours(task: TuningTask, run: str, folder: Path) -> float:
    """The seconds of a whole sweep from an empty output folder."""
    overrides = [word for override in _OURS[run] for word in ("--set", override)]
    seconds, summary = timed_sweep(task.sweep(), folder / run, *overrides)
    lines, costs = (pd.read_csv(f"{summary['folder']}/{name}.csv") for name in ("summary", "compute"))
    trials = (costs["n"] + costs["tuning_trials"]).sum()
    steps = (costs["n"] * costs["trial_steps"] + costs["tuning_steps"]).sum()
    _show(run, seconds, trials, steps, dict(zip(lines["method"], lines["mean"], strict=True)))
    return seconds


def peer(task: TuningTask, run: str, folder: Path) -> float:
    """The seconds of the Tune program. Of the full grid's, only those inside `Tuner.fit` are scaled."""
    seeds = _TIMED_GRID_SEEDS if run == "grid" else REPORTED_SEEDS
    (out := folder / run).mkdir()
    job = {"base": task.base, "metric": task.metric, "grids": task.grids, "seeds": seeds}
    (out / "job.json").write_text(json.dumps(job))
    with contextlib.chdir(out):
        variables = quiet_ray(folder / "home")
        seconds, found = timed("benchmarks.peers.tuned_tune", run, out / "job.json", out, environment=variables)
    scale = REPORTED_SEEDS // seeds
    if scale > 1:
        print(f"  {run} on {seeds} seeds took {seconds:.1f} s, {found['fit']:.1f} s of them in Tuner.fit")
    seconds += (scale - 1) * found["fit"]
    _show(run, seconds, scale * found["trials"], scale * found["steps"], found["scores"])
    return seconds


def _show(run: str, seconds: float, trials: int, steps: int, scores: dict[str, float]) -> None:
    lines = ", ".join(f"{method} {100 * score:.1f}" for method, score in sorted(scores.items()))
    mean = 100 * fmean(scores.values())
    print(f"  {run:<8}{seconds:7.1f} s{trials:5,} trials{steps:9,} steps   mean {mean:.1f}% ({lines})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    runs = "; ".join(f"{name}: {meaning}" for name, meaning in _RUNS.items())
    parser.add_argument("runs", nargs="*", default=["halving", "grid", "asha"], help=runs)
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("--mnist", type=os.path.abspath, help="a folder with MNIST's IDX files")
    data.add_argument("--adult", type=os.path.abspath, help="a folder with UCI's adult.data.gz and adult.test.gz")
    given = parser.parse_args()
    if unknown := set(given.runs) - _RUNS.keys():
        parser.error(f"{', '.join(unknown)}: the runs are {', '.join(_RUNS)}")
    with tempfile.TemporaryDirectory(prefix="benchmark-") as name:
        folder = Path(name)
        task = colored_mnist_task(given.mnist, folder) if given.mnist else adult_task(given.adult, folder)
        print(f"{task.title}: 4 methods × 12 settings, {REPORTED_SEEDS} reported seeds, test {task.metric}", flush=True)
        seconds = {run: (ours if run in _OURS else peer)(task, run, folder) for run in given.runs}
    for own in (run for run in seconds if run in _OURS):
        for other in (run for run in seconds if run not in _OURS):
            print(f"  {other} takes {seconds[other] / seconds[own]:.2f}× the time of {own}")


if __name__ == "__main__":
    main()
