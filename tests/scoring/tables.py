"""Small tables whose class follows from two columns, with a bias that mostly agrees."""

import csv

import numpy as np


def examples(count, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, 3)).round(4)
    is_yes = values[:, 0] + values[:, 1] > 0
    is_a = is_yes ^ (rng.random(count) < 0.3)
    return [
        {"x": x, "y": y, "z": z, "label": "yes" if yes else "no", "bias": "a" if a else "b"}
        for (x, y, z), yes, a in zip(values.tolist(), is_yes, is_a, strict=True)
    ]


def write_rows(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_table(path, **tests):
    """The same training and validation rows every time, beside these test splits."""
    splits = {"train": examples(200, seed=1), "val": examples(100, seed=2), **tests}
    return write_rows(path, [row | {"split": split} for split, rows in splits.items() for row in rows])


def sweep_on(table, methods, settings=()):
    base = {"dataset": "table", "data.root": str(table), "data.feature_columns": ["x", "y", "z"], "device": "cpu"}
    base |= {
        "train.steps": 40,
        "train.eval_every": 10,
        "train.lr": 0.01,
        "mlp.widths": [16],
        "dfr.c": [1],
        "dfr.fits": 1,
    }
    return {"name": "t", "base": base | dict(settings), "grid": {"method": methods}, "seeds": 2}
