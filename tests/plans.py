"""Stored plans and records with made-up figures, for testing views without training anything."""

import itertools
import random

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.store.entries import Output, Ref
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.plans import (
    DataSummary,
    Plan,
    PlannedCell,
    PlannedRow,
    PoolSummary,
    SearchPoint,
    SearchSummary,
    save_plan,
)
from orbis_ray.store.records import TRIAL_KIND, GroupResult, Record
from orbis_ray.training.evaluator import Evaluator
from orbis_ray.training.task import TASKS

VARIANTS = {"vanilla": "vanilla", "relevant open": "vanilla+orbis"}
CLASSES, BIAS_VALUES = ["cat", "dog"], ["dark", "light"]


def data_summary(rho=0.01, **fields):
    defaults = {
        "dataset": "pets",
        "classes": CLASSES,
        "bias_values": BIAS_VALUES,
        "counts": {"train": 1000, "val": 200, "test": 400},
        "conflicting": {"train": round(1000 * (rho or 0)), "val": 100, "test": 200},
        "headline": "conflicting",
        "missing_metrics": [],
        "notes": [],
    }
    return DataSummary(rho=rho, **defaults | fields)


class OldRecord(Record):
    """Release 0.1.0 stored the test groups, and no predictions."""

    groups: list[GroupResult]


def make_record(score, metrics=None, **fields):
    """A trial with a test conflicting accuracy of `score`, chosen at step 100; the oracle, at 50, is 0.02 higher."""

    def point(step, conflicting):
        by_name = {"conflicting": conflicting, "aligned": 0.95, "worst_group": conflicting}
        by_name |= dict.fromkeys(("overall", "balanced", "unbiased"), (conflicting + 0.95) / 2)
        figures = {f"{split}_{name}": value for split in ("val", "test") for name, value in by_name.items()}
        return {"step": step, "loss.classification": 10 / step, **figures}

    curve = [point(25, score / 2), point(50, score + 0.02), point(100, score)]
    chosen = {name: value for name, value in curve[2].items() if name.startswith(("val_", "test_"))}
    oracle = {f"oracle_{name}": value for name, value in curve[1].items() if name.startswith("test_")}
    groups = [
        GroupResult(label=c, bias=b, aligned=c == b, count=100, correct=95 if c == b else round(100 * score))
        for c, b in itertools.product(range(2), repeat=2)
    ]
    defaults = {"select": "last", "step": 100, "oracle_step": 50, "steps": 100, "curve": curve, "groups": groups}
    defaults |= {"notes": {}, "seconds": 2.0, "environment": {"cpu": "a test machine"}}
    return OldRecord(metrics=chosen | oracle | (metrics or {}), **defaults | fields)


def put_record(store, key, record, files=None):
    store.put(Ref(TRIAL_KIND, key), {}, Output(record.model_dump(), files or {}))


def pet_labels(count):
    """Cats and dogs in turn. The first half is aligned, and the second conflicting."""
    label, aligned = np.arange(count) % 2, np.arange(count) < count // 2
    return Labels(label, np.where(aligned, label, 1 - label), aligned)


def predicted_trial(store, history, select="val_conflicting"):
    """A trial with stored predictions. `history` has the conflicting accuracy on (val, test) at steps 10, 20 and so on.

    Aligned inputs are right, and of the conflicting ones the first are. A later mistake is a surer one.
    """
    labels = {split: pet_labels(count) for split, count in data_summary().counts.items()}
    if not store.get(ref := Ref("labels", "pets")):
        arrays = {f"{split}.{name}": array for split in labels for name, array in labels[split].arrays().items()}
        store.put(ref, {}, Output(files=arrays))
    evaluator = Evaluator(TASKS["single_label"](2, 2, labels), select)

    def answers(split, share):
        label, place = labels[split].label, np.arange(len(labels[split])) / len(labels[split])
        given = np.where(place < (1 + share) / 2 - 1e-9, label, 1 - label)
        return {"": Predictions.of_scores(np.eye(2)[given] * (1 + place[:, None]))}

    for point, (val, test) in enumerate(history, 1):
        evaluator.add(10 * point, {}, {"val": answers("val", val), "test": answers("test", test)})
    layout = {
        "sources": {split: {"shards": []} for split in labels},
        "labels": str(ref),
        "counts": [2, 2],
        "task": "single_label",
    }
    return evaluator.output(data=layout | {"headline": "conflicting"}, steps=20, notes={}, seconds=1, environment={})


def thumbnails(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 3, 8, 8), np.uint8)


def stored_pool(store, tau=0.8, skipped=(), leaked=()):
    """A pool out of 101 open images, whose scores run evenly from 0 to 1, with its entries stored."""
    scores, screen = np.arange(101) / 100, value_digest([skipped, leaked])
    counts, edges = np.histogram(scores, 10)
    kept = [(each, int((scores >= each).sum())) for each in (0.5, 0.8, 0.9)]
    gallery = {"open_labels": [0, 0, 1], "open_scores": [1.0, tau, 0.95], "train_labels": [0, 1]}
    outputs = {
        Ref("screens", screen): Output({"skipped": skipped, "leaked": leaked}),
        Ref("scores", "even"): Output({"edges": edges.tolist(), "counts": counts.tolist(), "kept": kept, "best": 1.0}),
        Ref("galleries", f"{tau}"): Output(gallery, {"open": thumbnails(3), "train": thumbnails(2, seed=1)}),
    }
    for ref, output in outputs.items():
        store.put(ref, {}, output)
    selected = int((scores >= tau).sum())
    return PoolSummary(
        selected=selected,
        skipped=len(skipped),
        leaked=len(leaked),
        screen=screen,
        scores="even",
        threshold=tau,
        per_class=[selected - 1, 1],
        gallery=f"{tau}",
    )


def add_search(plan, cell):
    """A search of λ in which trial 1 fails, trial 2 is stopped early and trial 3 wins with 0.25."""
    points = [
        SearchPoint(number=0, values={"orbis.lambda": 0.01}, score=0.5, steps=100),
        SearchPoint(number=1, values={"orbis.lambda": 9.0}, score=None, steps=0, error="the loss became NaN"),
        SearchPoint(number=2, values={"orbis.lambda": 0.001}, score=0.3, steps=30, stopped_early=True),
        SearchPoint(number=3, values={"orbis.lambda": 0.25}, score=0.625, steps=100),
    ]
    importances = {"orbis.lambda": 1.0}
    plan.searches.append(
        SearchSummary(cell=cell, objective="val_unbiased", points=points, winner=3, importances=importances)
    )
    for row in plan.rows:
        if row.cell == cell:
            row.searched = points[3].values


def made_up_score(cell, seed):
    noise = random.Random(f"{cell.variant}{cell.rho}{cell.swept}{seed}").uniform(-0.01, 0.01)
    return 0.3 + 5 * (cell.rho or 0) + 0.1 * ("orbis" in cell.method) + 0.01 * seed + noise


def stored_plan(
    store,
    variants=VARIANTS,
    rhos=(0.01, 0.05),
    seeds=3,
    grid=None,
    outcome=made_up_score,
    name="sweep",
    invocation="20250101-000000-aaaa",
    select="last",
    **fields,
):
    """Saves and returns a finished plan of `variants` (name: method) × `rhos` × `grid` (dotted name: values).

    The first variant is the baseline, and `orbis.*` axes are used only by methods with that add-on.
    `outcome(cell, seed)` gives a score, a Record, a trial's Output, the text of an error, or None to store nothing.
    """
    grid = grid or {}
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    cells, rows, entries = [], [], []
    for place, (variant, method) in enumerate(variants.items()):
        for position, ((data, rho), swept) in enumerate(itertools.product(enumerate(rhos), points)):
            used = {axis: value for axis, value in swept.items() if "orbis" in method or not axis.startswith("orbis.")}
            cell = PlannedCell(
                variant=variant,
                method=method,
                dataset="pets",
                rho=rho,
                swept=swept,
                settings={"train.lr": 0.001, "select": select, **used},
                data=data,
                select=select,
                baseline=position if place else None,
            )
            for seed in range(seeds):
                key = value_digest([name, invocation, variant, rho, used, seed])
                result = outcome(cell.model_copy(update={"swept": used}), seed)
                error = result if isinstance(result, str) else None
                rows.append(PlannedRow(cell=len(cells), seed=seed, key=key, error=error))
                if result is not None and error is None:
                    result = make_record(result) if isinstance(result, int | float) else result
                    output = Output(result.model_dump()) if isinstance(result, Record) else result
                    store.put(Ref(TRIAL_KIND, key), {}, output)
                    entries.append(f"{TRIAL_KIND}/{key}")
            cells.append(cell)
    defaults = {"source": f"{name}.yaml", "overrides": [], "axes": list(grid), "variant_settings": [], "finished": True}
    defaults |= {
        "baseline": next(iter(variants)) or None,
        "data": [data_summary(rho) for rho in rhos],
        "wall_seconds": 12.0,
    }
    plan = Plan(name=name, invocation=invocation, cells=cells, rows=rows, entries=entries, **defaults | fields)
    store.create()
    save_plan(store, plan)
    return plan
