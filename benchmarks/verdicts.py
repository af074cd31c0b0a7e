"""How often verdicts are wrong, and how often they find a true difference: `python -m benchmarks.verdicts`.

A table has a baseline and some further rows, each trained on several seeds and scored on one test set of two classes.
A model answers an image rightly if its skill exceeds a normal draw with three parts: the image's difficulty, the row's
own weakness on that image, and luck. A seed's skill varies around its row's.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from orbis_ray.data.manifest import Labels
from orbis_ray.evaluation.groups import Truth
from orbis_ray.evaluation.looks import FIRST_LOOK, next_wave
from orbis_ray.evaluation.metric import Answers
from orbis_ray.evaluation.metrics._accuracy import ACCURACIES
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.evaluation.verdicts import DEFAULT_MARGIN, Criteria, Difference, Sample, judge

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
        samples.append(Sample(values, noise, resolution=metric.resolution(answers)))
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


def first_seeds(row: Sample, count: int) -> Sample:
    """The row as it stands after so many seeds."""
    return replace(row, values={seed: row.values[seed] for seed in range(count)})


def with_auto_seeds(rows: list[Sample], cap: int, margin: float = DEFAULT_MARGIN) -> tuple[list[Difference], int]:
    """Each row's difference from the first as `seeds: auto` leaves it, and the trials that this takes."""
    seeds = dict.fromkeys(range(len(rows)), FIRST_LOOK)
    while True:
        baseline, *others = (first_seeds(row, count) for row, count in zip(rows, seeds.values(), strict=True))
        found = judge([(row, baseline) for row in others], Criteria(margin, cap))
        wave = next_wave([(0, row) for row, each in enumerate(found, 1) if each.is_open], seeds, cap)
        if not wave:
            return found, sum(seeds.values())
        seeds |= wave


def auto_rates(setting: Setting, tables: int, margin: float = DEFAULT_MARGIN) -> tuple[float, float]:
    """Under `seeds: auto`, the shares of tables with any `better` or `worse`, and with the last row `same`."""
    rng, counts = np.random.default_rng(0), np.zeros(2)
    for _ in range(tables):
        found, _ = with_auto_seeds(table(setting, rng), setting.seeds, margin)
        counts += [any(each.sign for each in found), found[-1].is_same]
    return tuple(counts / tables)


def normal_table(gains: list[float], deviations: list[float], seeds: int, rng: np.random.Generator) -> list[Sample]:
    """Rows with normal scores, on a test set so large that only the seeds matter."""
    noise = dict.fromkeys(range(seeds), np.zeros(100))
    scores = (rng.normal(gain, deviation, seeds) for gain, deviation in zip(gains, deviations, strict=True))
    return [Sample(dict(enumerate(values)), noise, resolution=1e-9) for values in scores]


def raised_cap_rate(rows: int, tables: int) -> float:
    """The share of tables of equal rows that ever show a verdict, if the cap is raised from 3 to 30 one by one."""
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(tables):
        baseline, *others = normal_table([0.0] * rows, [0.01] * rows, 30, rng)
        looks = ([(first_seeds(row, cap), baseline) for row in others] for cap in range(FIRST_LOOK, 31))
        wrong += any(each.sign for pairs in looks for each in judge(pairs, Criteria(seed_cap=30)))
    return wrong / tables


def efficiency(deviation: float, tables: int, seeds: int, is_auto: bool) -> tuple[float, float]:
    """The share of right verdicts, and the trials per row, where 12 rows gain 0, 1.5 and 5 deviations in thirds.

    `same` is right for a gain below the margin, and `better` for any gain. `unclear` is never right.
    """
    gains = [size * deviation for size in (0, 1.5, 5) for _ in range(4)]
    rng, right, trials = np.random.default_rng(0), 0, 0
    for _ in range(tables):
        rows = normal_table([0.0, *gains], [deviation] * 13, 20, rng)
        if is_auto:
            found, used = with_auto_seeds(rows, seeds)
        else:
            found, used = judge([(first_seeds(row, seeds), rows[0]) for row in rows[1:]]), seeds * len(rows)
        for gain, each in zip(gains, found, strict=True):
            right += (each.sign > 0 and gain > 0) or (each.is_same and gain < DEFAULT_MARGIN)
        trials += used
    return right / tables / len(gains), trials / tables / 13


def print_fixed_seeds(tables: int) -> None:
    """Error rates and power with a given number of seeds."""
    sizes = list(itertools.product((3, 10), (80, 2000)))
    print("No true difference: tables with any verdict, against the baseline / against the leader")
    for kind in KINDS:
        found = (rates(Setting(*size, **kind), tables) for size in sizes)
        print(kind, *(f"{baseline:.1%} / {leader:.1%}" for baseline, leader, _ in found), sep=" | ", flush=True)
    print("One row truly better: tables that say so")
    for rows, gain in itertools.product((2, 9), (0.05, 0.2)):
        found = (rates(Setting(*size, rows=rows, gain=gain), tables // 4)[2] for size in sizes)
        print(f"{rows} rows, {100 * gain:.0f} points", *(f"{rate:.0%}" for rate in found), sep=" | ", flush=True)


def print_large_tables(tables: int) -> None:
    """Error rates and power of 3 seeds in a table of 40 rows, where each row borrows most from the others."""
    rng, equal = np.random.default_rng(0), [0.01] * 40
    kinds = {
        "equal": ([0.0] * 40, equal),
        "one row × 8": ([0.0] * 40, [*equal[1:], 0.08]),
        "five rows × 4": ([0.0] * 40, [*equal[5:], *[0.04] * 5]),
        "baseline × 8": ([0.0] * 40, [0.08, *equal[1:]]),
        "one row 7 deviations better": ([*[0.0] * 39, 0.07], equal),
    }
    print("40 rows and 3 seeds: tables with any verdict")
    for name, (gains, deviations) in kinds.items():
        made = (normal_table(gains, deviations, 3, rng) for _ in range(tables))
        count = sum(any(each.sign for each in judge([(row, rows[0]) for row in rows[1:]])) for rows in made)
        print(f"{name}: {count / tables:.1%}", flush=True)


def print_auto_seeds(tables: int) -> None:
    """Error rates of `seeds: auto`, and what it costs beside 10 seeds."""
    print("seeds: auto, no true difference: tables with any verdict, on 80 and 2,000 images")
    for kind in KINDS:
        found = (auto_rates(Setting(20, images, **kind), tables)[0] for images in (80, 2000))
        print(kind, *(f"{rate:.1%}" for rate in found), sep=" | ", flush=True)
    print(f"Two rows, and the cap raised one by one: {raised_cap_rate(2, 5 * tables):.1%}")
    print("A true difference of the margin: tables that call it the same")
    for images, margin in ((80, 0.2), (2000, 0.05)):
        rate = auto_rates(Setting(20, images, rows=2, gain=margin), tables, margin)[1]
        print(f"{images} images, margin {margin:.0%}: {rate:.1%}", flush=True)
    rng = np.random.default_rng(0)
    pairs = (normal_table([0, DEFAULT_MARGIN], [0.003, 0.003], 20, rng) for _ in range(5 * tables))
    print(f"a boundless test set: {np.mean([with_auto_seeds(rows, 20)[0][0].is_same for rows in pairs]):.1%}")
    print("Right verdicts (trials per row): 10 seeds, then auto up to 5, 8, 12 and 20")
    for deviation in (0.001, 0.0015, 0.002, 0.003, 0.005, 0.01):
        plans = [(10, False), *((cap, True) for cap in (5, 8, 12, 20))]
        found = (efficiency(deviation, tables // 2, *plan) for plan in plans)
        print(f"sd {100 * deviation:g}", *(f"{right:.0%} ({cost:.1f})" for right, cost in found), sep=" | ", flush=True)


def main(tables: int = 200) -> None:
    """Print the tables of `benchmarks/README.md`."""
    print_fixed_seeds(tables)
    print_large_tables(2 * tables)
    print_auto_seeds(tables)


if __name__ == "__main__":
    main()
