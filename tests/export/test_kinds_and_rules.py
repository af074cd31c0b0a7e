"""Exporting under another rule, and models of vectors, texts and frozen backbones."""

import csv
import io
import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import timm
from safetensors.torch import save_file

from orbis_ray.errors import InputError
from orbis_ray.export.folder import opened
from tests import trees
from tests.evaluation.test_views import on_table, write_table
from tests.sweeps import brief, invoke, run
from tests.text_models import WORDS, tiny_bert


def predicted(model, *files):
    return list(csv.DictReader(io.StringIO(invoke("predict", model, *files))))


def accuracy_on_test(model, table):
    rows = pd.read_csv(table, dtype=str, keep_default_na=False)
    found = predicted(model, table)
    assert [int(line["row"]) for line in found] == list(range(1, len(rows) + 1))
    predictions = [line["prediction"] for line in found]
    with opened(str(model)) as code:  # as MLflow serves it
        served = code.predict(code.load(), code.preprocess(code.inputs_of(pd.read_csv(table))))
    assert served["prediction"] == predictions
    return (rows.label == predictions)[rows.split == "test"].mean()


def test_export_follows_the_latest_table_and_trains_again_for_weights_that_were_not_kept(tmp_path):
    table, out = write_table(tmp_path / "table.csv"), tmp_path / "out"
    rows = pd.read_csv(table)
    rows.loc[::7, "a"], rows["c"] = np.nan, np.where(rows.c > 0, "up", "down")
    rows.to_csv(table, index=False)
    results = run(on_table(table, {"select": "last"}, seeds=1), out).results
    (row,) = results.plan.rows
    last, best = results.record(row), results.record(row, "val_worst_group")
    assert best.step != last.step

    assert "again" not in invoke("export", "sweep", "--out", out, "--to", tmp_path / "last")
    assert accuracy_on_test(tmp_path / "last", table) == pytest.approx(last.metrics["test_overall"])

    with mock.patch("orbis_ray.report.outputs.write_page"):
        invoke("report", "sweep", "--out", out, "--select", "val_worst_group")
    printed = invoke("export", "sweep", "--out", out, "--to", tmp_path / "best")
    assert "the rule of the sweep's latest table" in printed and "trained again" in printed
    config = json.loads((tmp_path / "best/config.json").read_text())
    assert (config["select"], config["step"]) == ("val_worst_group", best.step)
    assert accuracy_on_test(tmp_path / "best", table) == pytest.approx(best.metrics["test_overall"])

    rows.assign(b=-rows.b).to_csv(table, index=False)
    with pytest.raises(InputError, match="the data has changed"):
        invoke("export", "sweep", "--out", out, "--to", tmp_path / "changed")
    assert "again" not in invoke("export", "sweep", "--select", "last", "--out", out, "--to", tmp_path / "last")


@pytest.mark.parametrize(("columns", "freeze"), [(["text"], "backbone"), (["premise", "hypothesis"], "none")])
def test_a_model_of_texts_predicts_as_it_was_scored(columns, freeze, tmp_path):
    rng, table = np.random.default_rng(0), tmp_path / "texts.csv"
    rows = pd.DataFrame({name: [" ".join(rng.choice(WORDS, 6 + n % 9)) for n in range(120)] for name in columns})
    rows["label"] = np.where(rows[columns[-1]].str.contains("good"), "yes", "no")
    rows.assign(split=np.repeat(["train", "test"], 60)).to_csv(table, index=False)
    settings = {"dataset": "table", "data.root": str(table), "data.text_column": columns, "train.freeze": freeze}
    settings |= {"model": tiny_bert(tmp_path / "bert"), "train.lr": 0.02}
    (row,) = run(brief(settings, name="sweep", seeds=1), tmp_path / "out").results.rows()
    invoke("export", "sweep", "--out", tmp_path / "out", "--to", tmp_path / "model")
    assert accuracy_on_test(tmp_path / "model", table) == pytest.approx(row["test_overall"])
    if len(columns) == 1:
        (tmp_path / "lines.txt").write_text("\n".join(rows.text) + "\n")
        from_lines, from_table = (predicted(tmp_path / "model", file) for file in (tmp_path / "lines.txt", table))
        assert [line["confidence"] for line in from_lines] == [line["confidence"] for line in from_table]
        with opened(str(tmp_path / "model")) as code:  # training joins a letter and its accent, however it is cased
            code.TOKENIZER.normalizer = None
            code.TOKENIZER.add_tokens(["caf\u00e9"])
            assert code.preprocess(["cafe\u0301"]).equal(code.preprocess(["caf\u00e9"]))


def test_a_frozen_backbone_is_put_back_in_front_of_its_head(tmp_path):
    table, weights = trees.table(tmp_path / "data"), tmp_path / "vit.safetensors"
    save_file(timm.create_model("test_vit", num_classes=0, img_size=32).state_dict(), weights)
    settings = {"dataset": "table", "data.root": str(table), "data.size": 24, "encoder.size": 24, "init": "encoder"}
    settings |= {"encoder.name": str(weights), "encoder.model": "test_vit", "train.freeze": "backbone"}
    results = run(brief(settings, name="sweep", seeds=1), tmp_path / "out").results
    invoke("export", "sweep", "--out", tmp_path / "out", "--to", tmp_path / "model")
    paths = pd.read_csv(table).query("split == 'test'").path
    found = [float(line["confidence"]) for line in predicted(tmp_path / "model", *(table.parent / p for p in paths))]
    assert sorted(found) == pytest.approx(sorted(results.answers(results.plan.rows[0]).confidence), abs=2e-3)
    with opened(str(tmp_path / "model")) as code:
        assert type(code.load().encoder.body[1]).__name__ == "VisionTransformer"
