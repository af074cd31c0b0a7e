"""Test data is in no training key: new or corrected test data scores the stored models, and trains nothing."""

import csv
import shutil
from unittest import mock

import numpy as np
import pytest

from orbis_ray.errors import InputError
from orbis_ray.evaluation import metric_code
from orbis_ray.evaluation.metrics._classes import MacroF1
from orbis_ray.store.entries import Store
from orbis_ray.store.garbage import delete_garbage
from orbis_ray.training.trial import Trial
from tests.scoring.tables import examples, sweep_on, write_table
from tests.sweeps import invoke, run

METHODS = ["vanilla", "independent", "dfr", "groupdro+errors"]


def figures(outcome, prefixes=("val_", "test_")):
    rows = outcome.results.rows()
    assert {row["status"] for row in rows} == {"done"}, [row["error"] for row in rows]
    return [{name: value for name, value in row.items() if name.startswith(prefixes)} for row in rows]


def without_training():
    return mock.patch.object(Trial, "advance", side_effect=AssertionError("a step was taken"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_table(folder / "t.csv", test=examples(80, seed=3))
    run(sweep_on(folder / "t.csv", METHODS), folder / "out")
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def relabelled(rows):
    return [row | {"label": "no"} if at < 20 else row for at, row in enumerate(rows)]


@pytest.mark.parametrize(
    "tests",
    [
        {"test": examples(80, seed=3), "test_night": examples(60, seed=4)},
        {"test": examples(70, seed=5)},
        {"test": relabelled(examples(80, seed=3))},
        {"test": [row | {"bias": "b"} for row in examples(80, seed=3)[:9]] + examples(80, seed=3)[9:]},
    ],
    ids=["a further split", "other inputs", "corrected labels", "corrected bias labels"],
)
def test_it_trains_nothing_and_gives_the_figures_of_training_beside_that_data(folder, tests):
    sweep = sweep_on(write_table(folder / "t.csv", **tests), METHODS)
    with without_training():
        scored = run(sweep, folder / "out")
    assert scored.counts.trained == 0
    assert figures(scored) == figures(run(sweep, folder / "fresh"))


def test_an_unchanged_split_keeps_every_checkpoint_and_a_new_one_has_no_oracle(folder):
    before = run(sweep_on(folder / "t.csv", ["vanilla"]), folder / "out")
    write_table(folder / "t.csv", test=examples(80, seed=3), test_night=examples(60, seed=4))
    after = run(sweep_on(folder / "t.csv", ["vanilla"]), folder / "out")
    assert figures(after, "oracle_") == figures(before, "oracle_")
    assert all(row["test_test_night_overall"] > 0.7 for row in figures(after))
    write_table(folder / "t.csv", test=examples(70, seed=5))
    replaced = run(sweep_on(folder / "t.csv", ["vanilla"]), folder / "out")
    assert {value for row in figures(replaced, "oracle_") for value in row.values()} == {None}


def test_a_model_is_right_on_a_planted_rule_and_at_chance_on_noise(folder):
    noise = [row | {"label": label} for row, label in zip(examples(400, 6), ["yes", "no"] * 200, strict=True)]
    accuracies = []
    for test in (examples(400, seed=6), noise):
        outcome = run(sweep_on(write_table(folder / "t.csv", test=test), ["vanilla"]), folder / "out")
        accuracies.append(np.mean([row["test_overall"] for row in figures(outcome)]))
    assert accuracies[0] > 0.85
    assert abs(accuracies[1] - 0.5) < 0.08


def test_a_rule_whose_weights_were_not_kept_is_trained_for_by_the_sweep_and_refused_by_the_report(tmp_path):
    table = write_table(tmp_path / "t.csv", test=examples(80, seed=3))
    sweep = sweep_on(table, ["vanilla"], {"select": "last", "train.lr": 0.3})
    first = run(sweep, tmp_path / "out").results
    assert any(first.record(row, "val_calibration_error").step != 40 for row in first.plan.rows)
    write_table(table, test=examples(70, seed=5))
    run(sweep, tmp_path / "out")
    with pytest.raises(InputError, match="not scored on the newer test data"):
        invoke("report", "--out", tmp_path / "out", "--select", "val_calibration_error")
    again = run(sweep, tmp_path / "out", "select=val_calibration_error")
    assert again.counts.trained > 0
    assert figures(again) == figures(run(sweep, tmp_path / "fresh", "select=val_calibration_error"))


def test_export_and_the_page_follow_the_new_test_data_after_the_old_is_collected(folder):
    sweep = sweep_on(write_table(folder / "t.csv", test=examples(70, seed=5)), METHODS) | {"name": "new"}
    outcome = run(sweep, folder / "out")
    assert delete_garbage(Store(str(folder / "out")), forget=["t"])
    printed = invoke("export", "new", "method=vanilla", "seed=0", "--out", folder / "out", "--to", folder / "model")
    headline = outcome.results.plan.data[0].headline
    assert f"exported model: {100 * figures(outcome)[0][f'test_{headline}']:.1f}%" in printed
    invoke("report", "--out", folder / "out", "--predictions", folder / "p.csv")
    with open(folder / "p.csv", newline="") as file:
        assert sum(row["split"] == "test" for row in csv.DictReader(file)) == 70 * len(outcome.results.plan.rows)


def test_a_checkpoint_from_beside_other_test_data_lends_it_no_score(tmp_path):
    table = write_table(tmp_path / "t.csv", test=examples(80, seed=3))
    sweep, advance = sweep_on(table, ["vanilla"], {"resources.checkpoint_seconds": 1e-9}), Trial.advance
    steps = []

    def counted(trial):
        steps.append(trial.step)
        if len(steps) == 25:
            raise KeyboardInterrupt
        advance(trial)

    with mock.patch.object(Trial, "advance", counted):
        with pytest.raises(KeyboardInterrupt):
            run(sweep, tmp_path / "out", "seeds=1")
        write_table(table, test=examples(80, seed=5))
        resumed = run(sweep, tmp_path / "out", "seeds=1")
    assert steps.count(0) == 1
    assert figures(resumed) == figures(run(sweep, tmp_path / "fresh", "seeds=1"))


def test_a_method_cannot_reach_the_test_split_while_it_trains(tmp_path):
    (tmp_path / "peeking_method.py").write_text(
        "from orbis_ray.plugin import Method\n"
        "class Peeks(Method):\n"
        "    name = 'peeks'\n"
        "    def notes(self): return {'seen': self.seen}\n"
        "    def losses(self, batch):\n"
        "        self.seen = sorted({*self.context.inputs, *self.context.task.labels, *self.context.task.truths})\n"
        "        return super().losses(batch)\n"
    )
    sweep = sweep_on(write_table(tmp_path / "t.csv", test=examples(80, seed=3)), ["peeks"])
    results = run(sweep | {"plugins": [str(tmp_path / "peeking_method.py")]}, tmp_path / "out").results
    assert results.record(results.plan.rows[0]).notes == {"seen": ["train", "val"]}


def test_a_change_to_the_metrics_measures_again_and_trains_nothing(folder):
    with (
        without_training(),
        mock.patch.object(metric_code, "code_digest", return_value="other code"),
        mock.patch.object(MacroF1, "value", return_value=0.125),
    ):
        metric_code.metrics_digest.cache_clear()
        try:
            outcome = run(sweep_on(folder / "t.csv", METHODS), folder / "out")
        finally:
            metric_code.metrics_digest.cache_clear()
    assert {row[f"test_{MacroF1.name}"] for row in figures(outcome)} == {0.125}
