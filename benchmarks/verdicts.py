"""How often verdicts are wrong, and how often they find a true difference: `python -m benchmarks.verdicts`.

A table has a baseline and some further rows, each trained on several seeds and scored on one test set of two classes.
A model answers an image rightly if its skill exceeds a normal draw with three parts: the image's difficulty, the row's
own weakness on that image, and luck. A seed's skill varies around its row's.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from orbis_ray.data.manifest import Labels
from orbis_ray.evaluation.groups import Truth
from orbis_ray.evaluation.metric import Answers
from orbis_ray.evaluation.metrics._accuracy import ACCURACIES
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.evaluation.verdicts import Sample, judge

ACCURACY = 0.7
PARTS = np.sqrt([0.5, 0.25, 0.25])
SPREADS = {
    "equal": lambda rows: np.full(rows, 0.01),
    "one row × 8": lambda rows: np.array([0.005] * (rows - 1) + [0.04]),
    "baseline × 8": lambda rows: np.array([0.04] + [0.005] * (rows - 1)),
}
"""Each row's standard deviation of true accuracy over seeds."""
KINDS = [
    {},
    {"spread": "one row × 8"},
    {"spread": "baseline × 8", "rows": 3},
    {"rows": 2},
    {"copies": 10, "rows": 3},
    {"metric": "worst_group", "rows": 3},
]


@dataclass(frozen=True)
class Setting:
    """One kind of table. Its last row is truly `gain` better than all the others."""

    seeds: int
    images: int
    spread: str = "equal"
    rows: int = 9
    gain: float = 0.0
    copies: int = 1
    """Test rows for each source image."""
    metric: str = "unbiased"


def table(setting: Setting, rng: np.random.Generator) -> list[Sample]:
    """The rows of one simulated table."""
    sources = setting.images // setting.copies
    unit = np.arange(setting.images) // setting.copies
    label, bias = unit % 2, unit // 2 % 2
    truth = Truth(Labels(label, bias, label == bias, unit), 2, 2)
    metric = next(each for each in ACCURACIES if each.name == setting.metric)
    difficulty, samples = rng.standard_normal(sources, np.float32), []
    for row, spread in enumerate(SPREADS[setting.spread](setting.rows)):
        weakness = PARTS[0] * difficulty + PARTS[1] * rng.standard_normal(sources, np.float32)
        accuracy = ACCURACY + setting.gain * (row == setting.rows - 1) + spread * rng.standard_normal(setting.seeds)
        values, noise = {}, {}
        for seed, skill in enumerate(ndtri(accuracy.clip(0, 1))):
            is_wrong = (weakness + PARTS[2] * rng.standard_normal(sources, np.float32) > skill)[unit]
            answers = Answers(truth, Predictions.of_classes(label ^ is_wrong, None, 2))
            values[seed], noise[seed] = metric.value(answers), metric.noise(answers)
        samples.append(Sample(values, noise))
    return samples


def rates(setting: Setting, tables: int) -> tuple[float, float, float]:
    """The shares of tables with any verdict against the baseline, any against the leader, and the last row better."""
    rng, counts = np.random.default_rng(0), np.zeros(3)
    for _ in range(tables):
        rows = table(setting, rng)
        against_baseline = judge([(row, rows[0]) for row in rows[1:]])
        leader = max(rows, key=lambda row: sum(row.values.values()))  # on test: the hardest case
        against_leader = judge([(row, leader) for row in rows if row is not leader], leader=True)
        any_verdict = [any(each.sign for each in family) for family in (against_baseline, against_leader)]
        counts += [*any_verdict, against_baseline[-1].sign > 0]
    return tuple(counts / tables)


def main(tables: int = 400) -> None:
    """Print the tables of `docs/statistics.md`."""
    sizes = list(itertools.product((3, 10), (80, 10_000)))
    print("No true difference: tables with any verdict, against the baseline / against the leader")
    for kind in KINDS:
        found = (rates(Setting(*size, **kind), tables) for size in sizes)
        print(kind, *(f"{baseline:.1%} / {leader:.1%}" for baseline, leader, _ in found), sep=" | ", flush=True)
    print("One row truly better: tables that say so")
    for rows, gain in itertools.product((2, 9), (0.05, 0.2)):
        found = (rates(Setting(*size, rows=rows, gain=gain), tables // 4)[2] for size in sizes)
        print(f"{rows} rows, {100 * gain:.0f} points", *(f"{rate:.0%}" for rate in found), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
