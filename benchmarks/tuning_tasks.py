"""The two tasks on which the way to a tuned table is timed: four methods, with twelve settings each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.inputs import AS_THE_PEERS, write_colored_mnist, write_table

REPORTED_SEEDS = 10
_RATES = [3e-4, 1e-3, 3e-3, 1e-2]
_DECAYS = {"train.weight_decay": [0, 1e-4, 1e-2]}
_EXPONENTS = {"lff.q": [0.5, 0.7, 0.9]}
_ORBIS_WEIGHTS = {"orbis.lambda": [0.1, 1, 10]}
_ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education_years", "marital_status", "occupation", "relationship"),
    *("race", "sex", "capital_gain", "capital_loss", "hours", "country", "label"),
]


@dataclass(frozen=True)
class TuningTask:
    """A table of examples, and what is tuned on it. Both sides read it from the names of a sweep file."""

    title: str
    base: dict[str, Any]
    metric: str
    """What chooses checkpoints and settings on validation, and is reported on test."""
    grids: dict[str, dict[str, list[float]]]
    """Each method's settings."""

    def sweep(self) -> dict[str, Any]:
        """The full grid: every setting on every seed."""
        network = {"model": "mlp", "mlp.widths": [100, 100]}  # the peer's; a table's default is wider
        return {
            "base": self.base | AS_THE_PEERS | network | {"select": f"val_{self.metric}"},
            "variants": {method: {"grid": grid} for method, grid in self.grids.items()},
            "metric": self.metric,
            "seeds": REPORTED_SEEDS,
        }


def colored_mnist_task(mnist: str, folder: Path) -> TuningTask:
    """The table of a paper on ORBIS. The digits have 14 px, as in the Colored MNIST of Arjovsky et al."""
    splits = {"train": (10_000, 0.01), "test": (2_000, 0.9), "val": (2_000, 0.9)}
    base = write_table(folder / "images.csv", write_colored_mnist(mnist, folder, splits))
    base |= {"data.size": 14, "train.steps": 400, "train.batch_size": 128, "train.eval_every": 80}
    base |= {"train.augment": "none", "train.normalize": "none", "orbis.pool": "none"}
    base |= {"views.flip": 0, "views.min_area": 0.6, "views.blur": 0}
    own = {"vanilla": _DECAYS, "lff": _EXPONENTS, "vanilla+orbis": _ORBIS_WEIGHTS, "lff+orbis": _ORBIS_WEIGHTS}
    return TuningTask("Colored MNIST at ρ = 1%", base, "overall", _with_rates(own))


def adult_task(adult: str, folder: Path) -> TuningTask:
    """Income by sex, from UCI's `adult.data.gz` and `adult.test.gz`. A fifth of the first validates."""
    parts = []
    for name, first_line in (("data", 0), ("test", 1)):
        file = Path(adult, f"adult.{name}.gz")
        parts.append(pd.read_csv(file, names=_ADULT_COLUMNS, skiprows=first_line, skipinitialspace=True))
    parts[0]["split"] = np.where(np.arange(len(parts[0])) % 5 == 0, "val", "train")
    parts[1]["split"] = "test"
    table = pd.concat(parts).replace("?", "unknown")
    table["label"] = table["label"].str.startswith(">").astype(int)
    table["bias"] = (table.pop("sex") == "Male").astype(int)
    table.to_csv(folder / "adult.csv", index=False)
    base = {"dataset": "table", "data.root": str(folder / "adult.csv"), "data.bias_column": "bias"}
    base["data.feature_columns"] = [name for name in _ADULT_COLUMNS if name not in ("sex", "label")]
    base |= {"train.steps": 600, "train.batch_size": 128, "train.eval_every": 120}
    own = {"vanilla": _DECAYS, "reweight": _DECAYS, "groupdro": {"groupdro.eta": [0.001, 0.01, 0.1]}, "lff": _EXPONENTS}
    return TuningTask("Adult, income by sex", base, "worst_group", _with_rates(own))


def _with_rates(grids: dict[str, Any]) -> dict[str, dict[str, list[float]]]:
    return {method: {"train.lr": _RATES} | grid for method, grid in grids.items()}
