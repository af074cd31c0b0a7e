"""Whatever a sweep file holds, it is read or refused with our own error. FUZZ_RUNS sets how many are tried."""

import contextlib
import json
import os
import random

from orbis_ray.data.dataset import DATASETS
from orbis_ray.errors import InputError
from orbis_ray.methods import METHODS
from orbis_ray.spec.baselines import baseline_name
from orbis_ray.spec.sections import all_settings
from orbis_ray.spec.sweep_file import TOP_LEVEL
from tests.sweeps import ROOT, sweep_of

RUNS = int(os.environ.get("FUZZ_RUNS", 600))
PIECES = [
    *":{}[],-#&*!|>%'\"\t\n ?.+~",
    "${",
    "<<: ",
    "!!int ",
    "!!set ",
    "!!binary ",
    "!!timestamp ",
    "1e999",
    "\0",
    "é",
]
SCALARS = [
    None,
    True,
    0,
    1,
    -1,
    2,
    0.3,
    1e300,
    10**30,
    "",
    "x",
    "1%",
    "%",
    "nan%",
    "1e999%",
    "none",
    "simclr",
    "encoder",
]
SCALARS += ["lff+orbis", "resnet18", "a.pt", "${}", "all", "val_overall"]
KEYS = sorted({key for key, _, _ in all_settings(DATASETS.names())})
WORDS = [*TOP_LEVEL, "space", "trials", "uniform", "choice", "int", "variant", "train", "data", "a.b.c", "", "."]


def read(file, *overrides):
    with contextlib.suppress(InputError):
        sweep = sweep_of(file, *overrides)
        baseline_name(sweep)
        return len(sweep.cells)


def anything(rng, depth):
    kind = rng.random()
    if depth == 0 or kind < 0.6:
        return rng.choice(SCALARS)
    if kind < 0.8:
        return [anything(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {rng.choice(rng.choice([KEYS, WORDS])): anything(rng, depth - 1) for _ in range(rng.randrange(3))}


def test_damaged_text(tmp_path):
    rng, file, outcomes = random.Random(0), tmp_path / "sweep.yaml", set()
    samples = [(ROOT / name).read_text() for name in ("ablations/component.yaml", "examples/search.yaml")]
    for _ in range(RUNS):
        text = rng.choice(samples)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", *PIECES]) + text[at + rng.choice([0, 0, 1, 5]) :]
        file.write_text(text)
        outcomes.add(read(file) is None)
    assert outcomes == {True, False}


def test_any_value_in_any_place(tmp_path):
    rng, file, outcomes = random.Random(0), tmp_path / "sweep.yaml", set()
    for _ in range(RUNS):
        method = f"{rng.choice(METHODS.names())}+{rng.choice(['orbis', 'orbis', 'distill', 'be'])}"
        sweep = {"base": {"dataset": rng.choice(DATASETS.names()), "method": method, "open.root": "open"}}
        setting = {rng.choice(KEYS): anything(rng, 2)}
        sweep |= rng.choice(
            [
                {"base": sweep["base"] | setting},
                {rng.choice(["grid", "exclude"]): setting},
                {"variants": {"a": setting, "b": {"grid": anything(rng, 3)}}},
                {"search": {"space": {rng.choice(KEYS): {rng.choice(["uniform", "choice", "int"]): anything(rng, 2)}}}},
                {rng.choice([key for key in TOP_LEVEL if key != "plugins"]): anything(rng, 4)},
            ]
        )
        file.write_text(json.dumps(sweep))
        overrides = [f"{rng.choice(KEYS + WORDS[3:])}={json.dumps(anything(rng, 1))}"] * (rng.random() < 0.2)
        outcomes.add(read(file, *overrides) is None)
    assert outcomes == {True, False}
