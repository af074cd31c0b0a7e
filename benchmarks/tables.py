"""Each reader, verb and finder on a small and a large made-up table: `python -m benchmarks.tables [ROWS ...]`.

A table has two classes, a bias that 95% of the rows follow, and either a sentence or 20 numbers in each row.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import timed_command
from orbis_ray import run_sweep

FEATURES = [f"x{number}" for number in range(20)]
FINDERS = ("errors", "committee", "xrm", "eiil", "george", "mst")
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
READING = """
import re, sys, time
from orbis_ray.data.dataset import DATASETS
table = DATASETS["table"]
table(table.Settings(root=sys.argv[1], feature_columns="x*"), None, None).load()
print(time.process_time(), int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


def made_up(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, rows)
    bias = label ^ (rng.random(rows) < 0.05)
    numbers = rng.standard_normal((rows, len(FEATURES))) + np.repeat(np.stack([label / 2, 2 * bias], 1), 10, 1)
    text = [" ".join(f"w{word}" for word in words) for words in rng.integers(0, 5000, (rows, 15))]
    split = rng.choice(["train", "val", "test"], rows, p=[0.8, 0.1, 0.1])
    named = {"text": text, "label": label, "bias": bias, "split": split}
    return pd.DataFrame(numbers.round(4), columns=FEATURES).assign(**named)


def readers(frame: pd.DataFrame, folder: Path) -> Iterator[tuple[str, float]]:
    """`init` reads all of a table, checks it, and writes a sweep file for it."""
    for suffix, write in WRITERS.items():
        write(frame.drop(columns=FEATURES), table := folder / f"texts.{suffix}")
        yield f"init, texts in .{suffix}", timed_command("orbis_ray", "init", table, "-o", f"{table}.yaml")[0]


def reading(frame: pd.DataFrame, folder: Path) -> Iterator[tuple[str, float]]:
    """From a CSV file to split vectors, in a fresh process: its seconds of CPU, and its peak memory."""
    frame.drop(columns=["text", "split"]).to_csv(table := folder / "unsplit.csv", index=False)
    printed = subprocess.run([sys.executable, "-c", READING, str(table)], check=True, capture_output=True, text=True)
    seconds, megabytes = printed.stdout.split()
    yield f"reading numbers, in {megabytes} MB", float(seconds)


def on_features(frame: pd.DataFrame, folder: Path) -> Iterator[tuple[str, float]]:
    """Sweeps run in this process, so their times leave out starting Python and Ray. Verbs are whole commands."""
    frame.drop(columns="text").to_csv(table := folder / "features.csv", index=False)
    base = {"dataset": "table", "data.root": str(table), "data.feature_columns": FEATURES, "train.steps": 500}
    out, model = folder / "out", folder / "model"
    for method in ("vanilla", "groupdro", *(f"groupdro+{finder}" for finder in FINDERS)):
        began = time.perf_counter()
        rows = run_sweep({"base": base | {"method": method}}, out=out, in_process=True, tracking=False)
        assert set(rows["status"]) == {"done"}, set(rows["error"])
        yield f"a sweep of {method}", time.perf_counter() - began
    for name, *arguments in (
        ("report --select", "report", "--select", "last", "--out", out),
        ("report --predictions", "report", "--predictions", folder / "held_out.csv", "--out", out),
        ("export", "export", "sweep", "--to", model, "--out", out),
        ("predict", "predict", model, table, "--to", folder / "predicted.csv"),
        ("gc", "gc", "--out", out),
    ):
        yield name, timed_command("orbis_ray", *arguments)[0]


def main(sizes: list[int]) -> None:
    for rows in sizes:
        print(f"\n{rows:,} rows")
        with tempfile.TemporaryDirectory() as folder:
            for timings in (reading, readers, on_features):
                for name, seconds in timings(made_up(rows), Path(folder)):
                    print(f"  {name:<34}{seconds:6.1f} s", flush=True)


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [1000, 100_000])
