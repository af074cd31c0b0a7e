"""What each checkpoint rule loses against the oracle: `python -m benchmarks.checkpoint_rules MNIST_FOLDER OUT`.

It trains each trial once. Every rule, and every smaller validation set, is a view of the stored predictions.
"""

import sys
from collections import defaultdict

import numpy as np

from orbis_ray.evaluation.history import stored_predictions
from orbis_ray.evaluation.metric import Answers
from orbis_ray.evaluation.rules import best_point
from orbis_ray.results.rows import Results
from orbis_ray.runner import Invocation, Options
from orbis_ray.training.stored import StoredTrial

METHODS = ["vanilla", "lff", "groupdro", "sampling"]
RULES = ["unbiased", "conflict_balanced", "conflicting", "worst_group", "worst_class", "balanced"]
FEW = (5, 10, 20)
DRAWS = 10


def trained(out: str, name: str, base: dict, rhos: list[str], seeds: int) -> Results:
    """The four methods at each ρ."""
    sweep = {"name": name, "base": {"dataset": name, **base}, "grid": {"method": METHODS, "rho": rhos}, "seeds": seeds}
    with Invocation.open(sweep, (), Options(out, tracks=False, in_process=True)) as invocation:
        return invocation.run().results


def with_few_conflicting(trial: StoredTrial, count: int, rng: np.random.Generator) -> int:
    """The checkpoint that `val_unbiased` chooses if validation keeps only so many conflicting images."""
    task = trial.task
    labels, metric = task.labels["val"], task.every_metric["unbiased"]
    rows = np.concatenate([np.flatnonzero(labels.aligned), rng.permutation(np.flatnonzero(labels.conflicting))[:count]])
    truth, history = task.truths["val"].take(rows), stored_predictions(trial.entry, "val", "", task.classes)
    curve = [{"val": metric.value(Answers(truth, each.take(rows)))} for each in history]
    return best_point(curve, "val", ())


def losses(results: Results) -> dict[tuple[str, str], dict[str, list[float]]]:
    """The points of the headline that each rule loses on each trial, by data set and by method."""
    found: dict = defaultdict(lambda: defaultdict(list))
    rng = np.random.default_rng(0)
    for row in results.plan.rows:
        cell, trial = results.plan.cells[row.cell], results.trial(row)
        data, curve = results.plan.data[cell.data], trial.stored.curve
        test = 100 * np.array([point[f"test_{data.headline}"] for point in curve])
        chosen = {"last": [-1]} | {rule: [best_point(curve, f"val_{rule}", ())] for rule in RULES}
        chosen |= {f"{count} images": [with_few_conflicting(trial, count, rng) for _ in range(DRAWS)] for count in FEW}
        where = f"{cell.dataset} {cell.rho:.1%} ({data.conflicting['val']} conflicting)"
        for rule, points in chosen.items():
            for line in (where, f"{cell.dataset}, {cell.method}"):
                found[line][rule].append(test.max() - test[points].mean())
    return found


def main(mnist: str, out: str) -> None:
    """Print the table of `benchmarks/README.md`."""
    base = {"data.root": mnist, "mlp.widths": [100, 100, 16], "train.steps": 2000}
    cmnist = trained(out, "cmnist", base, ["0.5%", "1%"], 1)
    digits = trained(out, "digits", {}, ["1%", "5%"], 3)
    for line, by_rule in sorted((losses(cmnist) | losses(digits)).items()):
        print(line, *(f"{rule} {np.mean(each):.1f}" for rule, each in by_rule.items()), sep=" | ")


if __name__ == "__main__":
    main(*sys.argv[1:])
