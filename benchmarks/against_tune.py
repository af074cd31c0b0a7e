"""Whole sweeps, from an empty output folder, beside stock Ray Tune programs that do the same work."""

import contextlib
import csv
import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import timing
from benchmarks.inputs import AS_THE_PEERS, write_colored_mnist, write_table
from benchmarks.timing import quiet_ray, timed, timed_sweep
from orbis_ray.execution.hardware import local_cpus

_CMNIST_SPLITS = {"train": (10_000, 0.01), "test": (2_000, 0.9)}


@dataclass(frozen=True)
class Workload:
    title: str
    recipe: dict[str, Any]
    """The peers' `Recipe`."""
    grid: dict[str, list[Any]]
    listing: dict[str, tuple[list[str], list[int]]]
    settings: dict[str, Any] = field(default_factory=dict)
    """What our sweep needs beyond the recipe."""
    encoder_size: int = 128

    def sweep(self, table: Path) -> dict[str, Any]:
        rows = [
            (path, label, split)
            for split in ("train", "test")
            for path, label in zip(*self.listing[split], strict=True)
        ]
        base = write_table(table, rows) | {"data.size": self.recipe["size"], "select": "last"}
        if timing.checkout == timing.ROOT:  # earlier releases have neither setting
            base |= AS_THE_PEERS
        base |= {f"train.{name}": self.recipe[name] for name in ("steps", "batch_size", "lr", "eval_every")}
        grid = {"orbis.lambda": self.grid["lambda"]} | (
            {"orbis.tau": self.grid["tau"]} if "open" in self.listing else {}
        )
        return {
            "base": base | {"model": self.recipe["model"]} | self.settings,
            "grid": grid,
            "seeds": self.grid["seed"],
        }


def colored_mnist(mnist: str, folder: Path) -> Workload:
    listing: dict[str, tuple[list[str], list[int]]] = {split: ([], []) for split in _CMNIST_SPLITS}
    for path, label, split in write_colored_mnist(mnist, folder, _CMNIST_SPLITS):
        listing[split][0].append(path)
        listing[split][1].append(label)
    return Workload(
        "Colored MNIST, lff+orbis, 8 λ × 2 seeds",
        {"model": "mlp", "size": 28, "steps": 400, "batch_size": 128, "lr": 1e-3, "eval_every": 100, "photos": False},
        {"lambda": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3], "tau": [1], "seed": [0, 1]},
        listing,
        {"method": "lff+orbis", "orbis.pool": "none", "train.augment": "none", "train.normalize": "none"}
        | {"views.flip": 0, "views.min_area": 0.6, "views.blur": 0, "mlp.widths": [100, 100, 16]},
    )


def bar(root: str, photos: str, with_be: bool) -> Workload:
    paths = {split: sorted(Path(root, split).glob("*.jpg")) for split in ("train", "test")}
    classes = sorted({path.stem.rpartition("_")[0] for path in paths["train"]})
    listing = {
        s: (list(map(str, found)), [classes.index(p.stem.rpartition("_")[0]) for p in found])
        for s, found in paths.items()
    }
    opened = sorted(str(path) for path in Path(photos).rglob("*") if path.is_file())
    recipe = {
        "model": "resnet18",
        "size": 64,
        "steps": 30,
        "batch_size": 32,
        "lr": 1e-3,
        "eval_every": 30,
        "photos": True,
    }
    method = "lff+be+orbis" if with_be else "lff+orbis"
    return Workload(
        f"BAR, ResNet-18, {method}, 2 τ × 3 λ",
        recipe | {"voter_steps": 10 * with_be, "voter_threshold": 0.5},
        {"lambda": [0.01, 0.03, 0.1], "tau": [0.5, 0.6], "seed": [0]},
        listing | {"open": (opened, [0] * len(opened))},
        {"method": method, "open.root": photos, "encoder.size": 128, "be.steps": 10, "be.threshold": 0.5},
    )


def compare(workload: Workload, peers: Sequence[str], folder: Path, variants: Sequence[str] = ()) -> None:
    """Each of `variants` is a `--set` under which our sweep is timed once more."""
    print(f"\n{workload.title}", flush=True)
    sweep, ours = workload.sweep(folder / "images.csv"), []
    for number, override in enumerate(["", *variants]):
        seconds, summary = timed_sweep(sweep, folder / f"ours{number}", *(["--set", override] if override else []))
        with open(f"{summary['folder']}/results.csv", newline="") as file:
            _line(f"orbis_ray {override}", seconds, [float(row["test_overall"]) for row in csv.DictReader(file)])
        ours.append(seconds)
    for peer in peers:
        style, _, count = peer.partition(":")
        grid = workload.grid | {"lambda": workload.grid["lambda"][: int(count) if count else None]}
        (out := folder / style).mkdir()
        (job := out / "job.json").write_text(json.dumps(asdict(workload) | {"grid": grid}))
        with contextlib.chdir(out):
            variables = quiet_ray(folder / "home")
            seconds, trials = timed("benchmarks.peers.stock_tune", style, job, out, environment=variables)
        accuracies, durations = zip(*trials, strict=True)
        _line(f"{style} Tune, {len(trials)} trials", seconds, accuracies)
        if untried := len(workload.grid["lambda"]) / len(grid["lambda"]) - 1:
            seconds += untried * sum(durations) / local_cpus()  # with nothing for starting further workers
            print(f"    extrapolated to the whole grid: {seconds:.0f} s")
        print(f"    {' and '.join(f'{seconds / each:.1f}×' for each in ours)} our time", flush=True)


def _line(name: str, seconds: float, accuracies: Sequence[float]) -> None:
    accuracy = f"{100 * statistics.mean(accuracies):.1f} ± {100 * statistics.stdev(accuracies):.1f}%"
    print(f"  {name:<28}{seconds:7.1f} s   test accuracy {accuracy}", flush=True)
