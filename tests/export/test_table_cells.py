"""An export reads the cells of a table as training did, through `predict` and from a data frame."""

import numpy as np
import pandas as pd
import pytest
import torch

from orbis_ray.data.packed import vectors
from orbis_ray.export.folder import opened
from orbis_ray.export.predictions import predictions
from tests.readers import load
from tests.sweeps import brief, invoke, run
from tests.tables import write


def test_every_route_gives_the_vectors_of_training(tmp_path):
    draws = np.random.default_rng(0)
    columns = {
        "excel": draws.choice(["TRUE", "FALSE"], 120),
        "json": draws.choice(["true", "false"], 120),
        "pain": draws.choice(["None", "Mild", "Severe"], 120),
        "Reading Taken": np.where(draws.random(120) < 0.3, -999, draws.integers(0, 50, 120)),
        "price": [f"${each:,}" for each in draws.integers(0, 5000, 120)],
        "time": 1_700_000_000 + draws.integers(0, 40, 120),
        "sum": [f"{each:,}".replace(",", ".") for each in draws.integers(1, 1500, 120) * 1000],
    }
    table = write(tmp_path / "a.csv", columns | {"label": [0, 1] * 60}, sep=";")
    settings = {"feature_columns": list(columns), "missing": ["reading taken=-999"]}
    data = {f"data.{name}": value for name, value in settings.items()}
    run(brief({"dataset": "table", "data.root": str(table), "model": "linear"} | data, seeds=1), tmp_path / "out")
    invoke("export", "sweep", "--out", tmp_path / "out", "--to", tmp_path / "model")
    train = load("table", table, **settings).splits["train"].inputs
    rows = [int(train.name(row).rpartition(" ")[2]) - 2 for row in range(len(train))]
    frame = pd.read_csv(table, sep=";").rename(columns=str.lower)
    with opened(str(tmp_path / "model")) as code:
        np.testing.assert_array_equal(code.preprocess(code.inputs_of(frame))[rows], train.values)
        expected = np.array(code.predict(code.load(), torch.from_numpy(train.values))["p.1"])
        with pytest.raises(ValueError, match="price is 'ask us'"):
            code.preprocess(code.inputs_of(frame.assign(price="ask us")))
    # Alone, sums such as 400.000 do not show that their point marks thousands.
    doubtful = frame["sum"].iloc[rows].str.count(r"\.").to_numpy() == 1
    new = write(tmp_path / "new.csv", pd.DataFrame(columns).iloc[rows][doubtful], sep=";")
    with opened(str(tmp_path / "model")) as code:
        misread = pd.read_csv(new, sep=";")
        np.testing.assert_array_equal(code.preprocess(code.inputs_of(misread)), train.values[doubtful])
        code.ENCODING["dotted"]["sum"] |= {"least": 5, "most": 20_000, "median": 3000}
        read = code.inputs_of(pd.DataFrame({"sum": [850, 12.345, 1.1, 0]}))
        assert [row["sum"] for row in read] == [850, 12_345, 1100, 0]
        with pytest.raises(ValueError, match="sum is 12 or 12,000"):
            code.inputs_of(pd.DataFrame({"sum": [12.0]}))
    found = list(predictions(str(tmp_path / "model"), [str(new)]))
    np.testing.assert_allclose([row["p.1"] for row in found], expected[doubtful], atol=1e-6)
    assert found[0]["id"] == "new.csv, line 2"


def test_a_table_that_stays_compact_trains_as_one_that_is_written_out(tmp_path, monkeypatch):
    codes = np.random.default_rng(0).integers(0, 12, (200, 2))
    columns = {"town": [f"t{code}" for code in codes[:, 0]], "job": [f"j{code}" for code in codes[:, 1]]}
    table = write(tmp_path / "a.csv", columns | {"label": codes[:, 0] % 2, "split": ["train", "test"] * 100})
    sweep = brief({"dataset": "table", "data.root": str(table), "data.feature_columns": "*"}, seeds=1)
    whole = run(sweep, tmp_path / "whole").results
    monkeypatch.setattr(vectors, "_LARGEST_WRITTEN_OUT", 0)
    monkeypatch.setattr("orbis_ray.data.packed.tensors._LARGEST_IN_MEMORY", 0)
    assert load("table", table, feature_columns="*").splits["train"].inputs.stored.shape == (100, 2)
    compact = run(sweep, tmp_path / "compact").results
    assert compact.record(compact.plan.rows[0]).metrics == whole.record(whole.plan.rows[0]).metrics
