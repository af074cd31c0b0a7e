"""The cost of a new question to a finished sweep of 500 trials: `python -m benchmarks.views OUT`.

The trials are made up: ten evaluations each, of ten classes on 10,000 test and 2,000 validation inputs (1.3 GB).
"""

import resource
import subprocess
import sys
import time

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.plans import DataSummary, Plan, PlannedCell, PlannedRow, save_plan, sweep_names
from orbis_ray.training.evaluator import Evaluator
from orbis_ray.training.task import TASKS

COUNTS = {"train": 1000, "val": 2000, "test": 10_000}
METHODS, RATES, SEEDS = 10, 10, 5
QUESTIONS = ["--select val_worst_class", "--baseline method3", "--metric worst_group", "--metric auroc"]


def trial_outputs(store: Store, count: int) -> list[Output]:
    """Some entries of trials, whose labels this stores."""
    rng = np.random.default_rng(0)
    drawn = {split: rng.integers(0, 10, (2, size)) for split, size in COUNTS.items()}
    labels = {split: Labels(label, bias, label == bias) for split, (label, bias) in drawn.items()}
    arrays = {f"{split}.{name}": array for split, each in labels.items() for name, array in each.arrays().items()}
    store.put(Ref("labels", "0"), {}, Output(files=arrays))
    layout = {"labels": "labels/0", "counts": [10, 10], "task": "single_label", "headline": "unbiased", "sources": {}}
    task, outputs = TASKS["single_label"](10, 10, labels), []
    for _ in range(count):
        evaluator = Evaluator(task, "last")
        for step in range(1, 11):
            scores = {s: 2 * task.memberships(s) + rng.standard_normal((COUNTS[s], 10)) for s in ("val", "test")}
            evaluator.add(step, {}, {split: {"": Predictions.of_scores(each)} for split, each in scores.items()})
        outputs.append(evaluator.output(data=layout, steps=10, notes={}, seconds=1.0, environment={}))
    return outputs


def write_sweep(store: Store) -> None:
    """The plan and its trials."""
    store.create()
    outputs, cells, rows = trial_outputs(store, 13), [], []
    for place in range(METHODS * RATES):
        method, rate = divmod(place, RATES)
        swept = {"train.lr": 10.0**-rate}
        fields = {"method": "vanilla", "dataset": "made_up", "rho": None, "swept": swept, "settings": swept, "data": 0}
        rule = {"select": "val_conflict_balanced", "objective": "val_conflict_balanced"}
        cells.append(PlannedCell(variant=f"method{method}", baseline=rate if method else None, **fields, **rule))
        for seed in range(SEEDS):
            rows.append(PlannedRow(cell=place, seed=seed, key=f"{len(rows):032x}"))
            store.put(Ref("trials", rows[-1].key), {}, outputs[len(rows) % len(outputs)])
    names = {"classes": list("0123456789"), "bias_values": list("abcdefghij"), "missing_metrics": [], "notes": []}
    data = DataSummary(dataset="made_up", rho=None, counts=COUNTS, conflicting={}, headline="unbiased", **names)
    axes = {"axes": ["train.lr"], "tuned": ["train.lr"], "variant_settings": [], "overrides": [], "source": "views"}
    contents = {"data": [data], "cells": cells, "rows": rows, "baseline": "method0", "finished": True}
    save_plan(store, Plan(name="views", invocation="0", **axes, **contents))


def main(out: str) -> None:
    """Print each question's wall and CPU seconds."""
    if not sweep_names(store := Store(out)):
        write_sweep(store)
    for question in QUESTIONS:
        began, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "orbis_ray", "report", "views", "--out", out, *question.split()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
        print(f"{question}: {time.monotonic() - began:.1f} s, {cpu:.1f} CPU-seconds", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
