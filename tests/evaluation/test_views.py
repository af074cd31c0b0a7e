"""Other rules, metrics and baselines are views of stored trials, and test labels decide nothing."""

import numpy as np
import pytest

from orbis_ray.errors import InputError
from orbis_ray.evaluation.metric import METRICS
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.evaluation.verdicts import judge
from orbis_ray.models.weights import WEIGHTS_FILE
from orbis_ray.results.comparison import comparisons
from orbis_ray.results.rows import load_results
from orbis_ray.store.entries import Ref
from orbis_ray.training.stored import outside_trial
from tests.sweeps import brief, run

PLUGIN = """
import numpy as np

from orbis_ray.plugin import Metric


class LogLoss(Metric):
    name = "log_loss"
    lower_is_better = True
    uses_bias_labels = False

    def value(self, answers):
        return -np.log(answers.probabilities[np.arange(len(answers.labels)), answers.labels.label]).mean()
"""


def write_table(path, scrambled=False):
    """Noisy points of two classes, with a further test split. One feature gives the bias away."""
    rng, lines = np.random.default_rng(0), ["a,b,c,label,bias,split"]
    for split, count in {"train": 100, "val": 80, "test": 120, "shifted": 40}.items():
        label = np.arange(count) % 2
        bias = label ^ (rng.random(count) < (0.1 if split == "train" else 0.5))
        features = np.stack([label, 3 * bias, 0 * label], 1) + rng.standard_normal((count, 3))
        if scrambled and split in ("test", "shifted"):
            label, bias = np.random.default_rng(1).permuted([label, bias], axis=1)
        lines += [f"{a},{b},{c},{y},{s},{split}" for (a, b, c), y, s in zip(features, label, bias, strict=True)]
    path.write_text("\n".join(lines))
    return path


def on_table(path, settings=(), **top):
    base = {"dataset": "table", "data.root": str(path), "data.feature_columns": ["a", "b", "c"], "model": "mlp"}
    base |= {"data.splits": {"shifted": "shifted"}, "train.steps": 40, "train.eval_every": 4, "train.lr": 0.02}
    return brief(base | {"train.batch_size": 8} | dict(settings), **{"name": "sweep", "seeds": 2} | top)


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "table.csv")


def steps(results):
    return [row["step"] for row in results.rows()]


def test_another_rule_or_metric_trains_nothing_and_gives_what_a_fresh_sweep_gives(table, tmp_path):
    sweep, other = on_table(table, grid={"method": ["vanilla", "groupdro"]}), ("select=val_worst_class", "metric=auroc")
    first, viewed = run(sweep, tmp_path / "out", "select=last").results, run(sweep, tmp_path / "out", *other).results
    fresh = run(sweep, tmp_path / "fresh", *other).results
    assert all(row.reused for row in viewed.plan.rows)
    assert viewed.rows() == fresh.rows() and steps(first) != steps(viewed)
    for row in viewed.plan.rows:
        record, answers = viewed.record(row), viewed.answers(row)
        assert viewed.trial(row).groups(record.step) == fresh.trial(row).groups(record.step) != []
        assert record.metrics["val_worst_class"] == max(point["val_worst_class"] for point in record.curve)
        assert record.metrics["oracle_test_auroc"] == max(point["test_auroc"] for point in record.curve)
        assert answers.correct.mean() == pytest.approx(record.metrics["test_overall"])
        assert viewed.answers(row, "shifted").correct.mean() == pytest.approx(record.metrics["test_shifted_overall"])
    shifted = load_results(viewed.store, viewed.plan.model_copy(update={"metric": "shifted_calibration_error"}))
    record, name = shifted.record(shifted.plan.rows[0]), "test_shifted_calibration_error"
    assert record.metrics[f"oracle_{name}"] == min(point[name] for point in record.curve)
    assert comparisons(shifted)[0].gain(1) == -1
    with pytest.raises(InputError, match="you mean 'auroc'"):
        load_results(viewed.store, viewed.plan.model_copy(update={"metric": "aurok"}))


def test_a_plug_ins_metric_heads_and_chooses_among_stored_trials(table, tmp_path, monkeypatch):
    monkeypatch.setattr(METRICS, "_loaded", {})
    (plugin := tmp_path / "viewed_log_loss.py").write_text(PLUGIN)
    run(on_table(table), tmp_path / "out")
    sweep = on_table(table, {"select": "val_log_loss"}, plugins=[str(plugin)], metric="log_loss")
    results = run(sweep, tmp_path / "out").results
    METRICS._loaded.clear()  # as in a later `report`
    assert load_results(results.store, results.plan).rows() == results.rows()
    before_the_metric = [data.model_copy(update={"lower_is_better": []}) for data in results.plan.data]
    older = results.plan.model_copy(update={"data": before_the_metric})
    assert load_results(results.store, older).rows() == results.rows()
    for row in results.plan.rows:
        record, answers = results.record(row), results.answers(row)
        p = np.where(answers.correct, answers.confidence, 1 - answers.confidence)
        assert row.reused and record.metrics["test_log_loss"] == pytest.approx(-np.log(p).mean(), rel=1e-2)
        assert results.score(row) == -min(point["val_log_loss"] for point in record.curve)
    assert len(results.sample(results.plan.rows, "test_log_loss").noise) == 2
    shifted = load_results(results.store, results.plan.model_copy(update={"metric": "shifted_log_loss"}))
    record = shifted.record(row, "last")
    assert record.metrics["oracle_test_shifted_log_loss"] == min(p["test_shifted_log_loss"] for p in record.curve)


def test_a_later_stage_starts_from_its_rules_checkpoint_whichever_weights_were_kept(table, tmp_path):
    settings = {"select": "val_unbiased", "dfr.c": 1, "dfr.fits": 2}
    sweep = on_table(table, settings, grid={"method": ["vanilla", "dfr"]})
    together = run(sweep, tmp_path / "together").results
    assert len(list((tmp_path / "together/store/trials").iterdir())) == 4  # the first stage is the plain row's trial
    assert steps(together)[:2] != [40, 40]
    last = run(sweep, tmp_path / "later", "select=last").results
    assert last.record(last.plan.rows[-1], "val_unbiased") is None  # that would be a refit of another checkpoint
    later = run(sweep, tmp_path / "later").results
    assert later.rows() == together.rows()
    assert later.record(later.plan.rows[-1], "last") is None


def test_scrambled_test_labels_change_no_weight_checkpoint_or_search_winner(tmp_path):
    def decisions(name):
        table = write_table(tmp_path / f"{name}.csv", name == "scrambled")
        search = {"trials": 4, "space": {"train.lr": {"loguniform": [1e-3, 0.1]}}}
        variants = {"vanilla": {"search": search}, "lff": {}, "groupdro": {}, "dfr": {"dfr.c": 1}}
        variants["distilled"] = {"method": "vanilla+distill"}
        results = run(on_table(table, variants=variants, seeds=1), tmp_path / name).results
        trials = [results.trial(row) for row in results.plan.rows]
        weights = [{file: trial.entry.digests[file] for file in trial.stored.weights} for trial in trials]
        assert all(WEIGHTS_FILE in each for each in weights) and results.plan.rows[0].searched
        decided = [(row.searched, results.score(row)) for row in results.plan.rows]
        return [row["test_overall"] for row in results.rows()], (weights, steps(results), decided)

    (true_scores, true), (scrambled_scores, scrambled) = decisions("true"), decisions("scrambled")
    assert true == scrambled and true_scores != scrambled_scores


def test_predictions_from_other_code_are_scored_and_judged_like_a_trials(table, tmp_path):
    results = run(on_table(table), tmp_path / "out").results
    plan, outside = results.plan, []
    for row in plan.rows:
        perfect = Predictions.of_classes(results.answers(row).labels.label, None, 2)
        results.store.put(Ref("trials", f"{row.seed}"), {}, outside_trial(results.trial(row), {"test": perfect}))
        outside.append(row.model_copy(update={"key": f"{row.seed}"}))
    joined = load_results(results.store, plan.model_copy(update={"rows": plan.rows + outside}))
    (difference,) = judge([(joined.sample(outside, "test_unbiased"), joined.sample(plan.rows, "test_unbiased"))])
    assert difference.covers_test
    assert difference.mean == pytest.approx(1 - np.mean([row["test_unbiased"] for row in results.rows()]))


def test_a_finders_groups_choose_the_checkpoint_of_the_plain_trial(table, tmp_path):
    plain = run(on_table(table, {"select": "last"}, seeds=1), tmp_path / "out").results
    sweep = on_table(table, {"method": "vanilla+errors", "select": "val_inferred"}, seeds=1)
    results = run(sweep, tmp_path / "out").results
    (row,) = results.plan.rows
    assert row.key == plain.plan.rows[0].key
    record, answers = results.record(row), results.answers(row, "val")
    flagged = results.store[Ref("trials", row.finder)].array("conflicting.val")
    on_flagged, on_others = answers.correct[flagged].mean(), answers.correct[~flagged].mean()
    assert results.score(row) == pytest.approx((max(on_flagged, 0.375 + on_flagged / 4) + on_others) / 2)
    assert results.score(row) == max(point["val_inferred"] for point in record.curve)
    fresh = run(sweep, tmp_path / "fresh").results
    assert fresh.rows() == results.rows() and fresh.trial(row).weights_file(record.step)
