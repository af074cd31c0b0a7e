"""Test data decides nothing, and nonsense fails with its cause."""

import shutil

import pytest
from PIL import Image
from safetensors.numpy import load

from orbis_ray.errors import InputError
from orbis_ray.report.html.sections.verdicts import findings
from orbis_ray.results.summary import summarise
from orbis_ray.store.entries import Ref
from tests import trees
from tests.sweeps import brief, forecast, run, sweep_of


def test_the_chosen_checkpoint_is_the_best_on_validation_and_the_oracle_the_best_on_test(tmp_path):
    outcome = run(brief({"train.steps": 100, "train.eval_every": 5}), tmp_path)
    (row,), (record,) = outcome.results.rows(), outcome.results.records.values()
    best = max(reversed(record.curve), key=lambda point: point["val_unbiased"])
    assert (row["select"], row["step"]) == ("val_unbiased", best["step"])
    assert row["test_conflicting"] == best["test_conflicting"]
    assert row["oracle_test_conflicting"] == max(point["test_conflicting"] for point in record.curve)


def test_without_bias_labels_the_last_step_is_taken_and_group_metrics_are_empty(tmp_path):
    sweep = brief(
        {"dataset": "folder", "data.root": str(trees.folder(tmp_path / "data")), "model": "cnn", "data.size": 12}
    )
    (row,) = run(sweep, tmp_path / "out").results.rows()
    assert (row["select"], row["step"], row["test_conflicting"], row["test_worst_group"]) == ("last", 20, None, None)
    assert "test_conflicting" in forecast(sweep, tmp_path / "out").plan.data[0].missing_metrics
    for override, message in (("select=val_unbiased", "select: 'val_unbiased'"), ("method=groupdro", "bias labels")):
        with pytest.raises(InputError, match=message):
            forecast(sweep, tmp_path / "out", override)


def test_a_diverging_trial_and_an_empty_selection_fail_alone(tmp_path):
    variants = {
        "sound": {},
        "diverging": {"train.lr": 1e30, "train.optimizer": "sgd"},
        "empty": {"method": "vanilla+orbis", "orbis.tau": 1},
    }
    outcome = run(brief(variants=variants), tmp_path)
    sound, diverging, empty = outcome.results.rows()
    assert (outcome.counts.trained, outcome.counts.failed) == (1, 2)
    assert (sound["status"], diverging["status"], diverging["test_overall"]) == ("done", "failed", None)
    assert "NaN" in diverging["error"]
    assert "the best score is" in empty["error"]
    assert "would keep" in empty["error"]


def test_an_unreadable_labelled_image_stops_the_plan_with_its_path(tmp_path):
    root = trees.folder(tmp_path / "data")
    broken = next((tmp_path / "data").glob("**/train/*/*"))
    broken.write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match=f"{broken}.*page of HTML"):
        run(brief({"dataset": "folder", "data.root": str(root), "model": "cnn", "data.size": 12}), tmp_path / "out")


def test_a_model_can_start_from_the_encoder(tmp_path):
    unmoved = {"model": "cnn", "train.steps": 1, "train.lr": 1e-30}
    outcome = run(brief(unmoved, grid={"init": ["scratch", "encoder"]}), tmp_path)
    store = outcome.results.store
    (simclr,) = (Ref(*entry.split("/")) for entry in outcome.results.plan.entries if entry.startswith("simclr/"))
    encoder = load(store[simclr].read("weights.safetensors"))["0.weight"]
    starts = [load(store[Ref("trials", row.key)].read("weights.safetensors")) for row in outcome.results.plan.rows]
    assert [(start["backbone.body.0.weight"] == encoder).all() for start in starts] == [False, True]


def test_a_trial_that_fails_as_it_starts_leaves_its_lockstep_group_unharmed(tmp_path):
    settings = {"orbis.pool": "none", "train.decay": 0.1}
    failed, beside = run(brief(settings, grid={"method": ["lff+fixmatch", "lff+orbis"]}), tmp_path / "a").results.rows()
    (alone,) = run(brief(settings | {"method": "lff+orbis"}), tmp_path / "b").results.rows()
    assert failed["status"] == "failed"
    assert beside == alone


def test_rows_are_paired_and_ranked_only_on_one_task(tmp_path):
    base = {"dataset": "celeba", "data.root": str(trees.celeba(tmp_path / "data")), "model": "mlp", "data.size": 8}
    targets = {"data.target": ["Blond_Hair", "Heavy_Makeup"]}
    lone = brief(base, variants={"vanilla": {}, "ours": {"method": "lff", "grid": targets}})
    assert [cell.baseline for cell in forecast(lone, tmp_path / "out").plan.cells] == [None, 0, None]
    results = run(brief(base, variants={"vanilla": {}, "lff": {}}, grid=targets), tmp_path / "out").results
    leaders = [sentence for sentence in findings(summarise(results))[0].sentences if sentence.startswith("On ")]
    assert len(leaders) == 2 and "Blond_Hair" in leaders[0] and "Heavy_Makeup" in leaders[1]


def test_a_row_owns_up_to_the_bias_labels_that_its_finder_is_shown(tmp_path, monkeypatch):
    sweep = brief({"method": "groupdro+errors", "select": "last"})
    assert forecast(sweep, tmp_path).plan.cells[0].bias_labels == []
    monkeypatch.setattr(sweep_of(sweep).cells[0].setup.spec.finder.kind, "needs_bias_labels", ("val",))
    assert forecast(sweep, tmp_path).plan.cells[0].bias_labels == ["val"]


def test_each_inference_rule_has_its_own_oracle(tmp_path):
    outcome = run(brief({"method": "discriminative", "train.eval_every": 1, "train.lr": 0.03}), tmp_path)
    (record,) = outcome.results.records.values()
    for column in ("test_conflicting", "test_conflicting.sum", "test_conflicting.prior_max"):
        assert record.metrics[f"oracle_{column}"] == max(point[column] for point in record.curve)


def test_a_training_file_that_is_also_a_test_file_is_left_out_without_an_open_set(tmp_path):
    root = trees.folder(tmp_path / "data")
    shutil.copy(original := min(root.glob("test/*/*")), copy := root / "train" / original.parent.name / "again.png")
    (data,) = forecast(brief({"dataset": "folder", "data.root": str(root)}), tmp_path / "out").plan.data
    assert data.copies == {"train": 1} and any(f"such as {copy} of {original}." in note for note in data.notes)


def test_a_saved_again_test_image_is_never_an_extra_training_image(tmp_path):
    root, extra = trees.folder(tmp_path / "data"), trees.curated(tmp_path / "extra", ("cat", "dog"))
    sweep = brief({"dataset": "folder", "data": {"root": str(root), "extra": str(extra), "size": 8}, "model": "mlp"})
    assert run(sweep, tmp_path / "out").counts.trained == 1
    Image.open(original := min(root.glob("test/cat/*"))).save(extra / "cat/found.jpg", quality=95)
    again = run(sweep, tmp_path / "out")
    assert again.counts.reused == 1 and f"{extra}/cat/found.jpg of {original}" in again.results.plan.data[0].notes[-1]
