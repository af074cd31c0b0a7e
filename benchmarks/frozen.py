"""Linear probes on a frozen backbone, each timed as a whole command from an empty output folder.

    python -m benchmarks.frozen BAR_FOLDER --release TREE_OF_RELEASE_0.1.0

probes    48 probes on DINOv2-S at 112 px (16 rates × 3 seeds, 500 steps) against one
release   the same sweep in release 0.1.0, which runs the backbone at every step. That takes hours, so it runs
          --release-rates of the rates with one seed and --release-steps, and its time is scaled up to 48 such probes
tune      200 probes (50 rates × 4 seeds) against a careful Tune program that also computes its features once
"""

import argparse
import csv
import json
import os
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import quiet_ray, timed, timed_sweep
from orbis_ray.execution.hardware import local_cpus
from orbis_ray.store.entries import Ref, Store

DINO = "vit_small_patch14_dinov2.lvd142m"
STEPS, BATCH_SIZE, EVALUATIONS = 500, 64, 10


def rates(count: int) -> list[float]:
    """Evenly spaced on a logarithmic scale."""
    return [float(f"{rate:.3g}") for rate in np.geomspace(1e-4, 2e-2, count)]


def sweep(bar: str, model: str, size: int, lrs: list[float], seeds: int, steps: int = STEPS) -> dict[str, Any]:
    """A sweep file that both releases read."""
    base = {"dataset": "bar", "data.root": bar, "data.size": size, "model": model, "precision": "fp32"}
    recipe = {"freeze": "backbone", "augment": "none", "steps": steps, "batch_size": BATCH_SIZE}
    return {"base": base | {"train": recipe, "select": "last"}, "grid": {"train.lr": lrs}, "seeds": seeds}


def rows_of(summary: dict[str, Any]) -> list[dict[str, str]]:
    """The lines of a finished sweep's results.csv."""
    with open(f"{summary['folder']}/results.csv", newline="") as file:
        return list(csv.DictReader(file))


def accuracies(scores: list[tuple[Any, float]]) -> str:
    """The median and the best over the rates, each a mean over the seeds."""
    by_rate = defaultdict(list)
    for rate, score in scores:
        by_rate[rate].append(100 * score)
    means = list(map(statistics.mean, by_rate.values()))
    return f"test accuracy {statistics.median(means):.1f}% at the median rate, {max(means):.1f}% at the best"


def ours(name: str, file: dict[str, Any], folder: Path) -> float:
    """Run a sweep, print its line, and give its seconds."""
    seconds, summary = timed_sweep(file, folder / name.replace(" ", "-"))
    scores = [(row.get("train.lr"), float(row["test_balanced"])) for row in rows_of(summary)]
    print(f"{name:<24}{seconds:7.1f} s   {accuracies(scores)}", flush=True)
    return seconds


def against_release(given: argparse.Namespace, our_seconds: float, folder: Path) -> None:
    """Its trials are evaluated once and not ten times, which also favours it."""
    file = sweep(given.bar, DINO, 112, rates(16)[: given.release_rates], 1, given.release_steps)
    file["base"]["train"]["eval_every"] = given.release_steps
    (path := folder / "release.yaml").write_text(json.dumps(file))
    variables = {"PYTHONPATH": given.release, "PYTHONSAFEPATH": "1"}
    os.chdir(folder)  # Ray's workers import from the working directory first
    seconds, summary = timed("orbis_ray.sweep", path, "--out", folder / "release", "--json", environment=variables)
    store = Store(str(folder / "release"))
    trials = [store[Ref("trials", row["key"])].meta["seconds"] for row in rows_of(summary)]
    whole = seconds + (48 - len(trials)) * statistics.mean(trials) / local_cpus()
    print(f"release 0.1.0           {seconds:7.1f} s   for {len(trials)} probes of {given.release_steps} steps")
    print(
        f"    scaled to 48 such probes: {whole:.0f} s, {whole / our_seconds:.1f}× our 48 of {STEPS} steps", flush=True
    )


def against_tune(given: argparse.Namespace, folder: Path) -> None:
    """The same grid, by us and by `peers/probe_tune.py`."""
    our_seconds = ours("200 probes", sweep(given.bar, given.grid_model, given.grid_size, rates(50), 4), folder)
    job = {"bar": given.bar, "model": given.grid_model, "size": given.grid_size, "rates": rates(50), "seeds": 4}
    job |= {"steps": STEPS, "batch_size": BATCH_SIZE, "evaluations": EVALUATIONS}
    (out := folder / "peer").mkdir()
    variables = quiet_ray(folder / "home")
    os.chdir(out)  # MLflow writes beside the working directory
    seconds, scores = timed("benchmarks.peers.probe_tune", json.dumps(job), out, environment=variables)
    print(f"careful Tune            {seconds:7.1f} s   {accuracies(scores)}\n    {seconds / our_seconds:.1f}× our time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bar", type=os.path.abspath, help="the original release of BAR")
    parser.add_argument("--only", choices=["probes", "tune"])
    parser.add_argument("--release", type=os.path.abspath, help="a checkout of release 0.1.0")
    parser.add_argument("--release-rates", type=int, default=local_cpus())
    parser.add_argument("--release-steps", type=int, default=20)
    parser.add_argument("--grid-model", default="resnet18.tv_in1k", help="the backbone of the 200 probes")
    parser.add_argument("--grid-size", type=int, default=64)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="benchmark-") as name:
        folder = Path(name)
        if given.only != "tune":
            one = ours("1 probe", sweep(given.bar, DINO, 112, [1e-3], 1), folder)
            many = ours("48 probes", sweep(given.bar, DINO, 112, rates(16), 3), folder)
            print(f"    {many / one:.2f} times one probe", flush=True)
            if given.release:
                against_release(given, many, folder)
        if given.only != "probes":
            against_tune(given, folder)


if __name__ == "__main__":
    main()
