from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """A sweep of `planted.py`, which scores 50% + 25% for `cue` + 25% for `left` and `right` together."""
    rng, rows = np.random.default_rng(0), 4400
    label, is_cued, left = rng.choice([-1, 1], rows), rng.random(rows) < 0.5, rng.choice([-1, 1], rows)
    columns = {"cue": label * is_cued, "left": left * ~is_cued, "right": left * label * ~is_cued}
    table = pd.DataFrame({name: values + rng.normal(0, 0.01, rows) for name, values in columns.items()})
    table["shake"], table["label"] = rng.normal(size=rows), np.where(label > 0, "yes", "no")
    table["split"] = ["train"] * 200 + ["val"] * 200 + ["test"] * (rows - 400)
    path = tmp_path_factory.mktemp("planted") / "table.csv"
    table.to_csv(path, index=False)
    data = {"root": str(path), "feature_columns": ["cue", "left", "right", "shake"]}
    base = {"dataset": "table", "data": data, "method": "planted", "model": "linear", "device": "cpu"}
    base |= {"select": "val_balanced", "train.steps": 2, "train.eval_every": 2}
    return {"plugins": [str(Path(__file__).with_name("planted.py"))], "base": base, "metric": "overall", "margin": "3%"}
