"""No method may be crippled by its defaults: a paper that beats such a row has a wrong result."""

import os

import numpy as np
import pandas as pd
import pytest
import torch

from orbis_ray.data.manifest import Labels
from orbis_ray.errors import InputError
from orbis_ray.evaluation.groups import Truth
from orbis_ray.evaluation.inferred import InferredAccuracy
from orbis_ray.evaluation.metric import Answers
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.methods import METHODS
from orbis_ray.methods.afr import doubt_weights
from orbis_ray.methods.cnc import anchored_loss
from orbis_ray.methods.parts.adversarial import log_domain_shares
from orbis_ray.methods.parts.floor import floored
from tests.components import COMPONENTS, HOSTS
from tests.sweeps import brief, forecast, run, sweep_of
from tests.two_domains import first_batch, group_labels, single_label, stage, started

IS_SLOW = bool(os.environ.get("ORBIS_SLOW_TESTS"))
MEANT_TO_FAIL = ("vanilla+pseudolabel",)
"""A control of the ORBIS paper, which no default can mend. The centroids of biased images stand for colours:
on `digits`, 94% of its labels are the image's colour, and 10% are its digit, which is chance."""


def table(folder, columns, **more):
    """The settings of a sweep on these feature columns."""
    pd.DataFrame(columns.round(3)).add_prefix("x").assign(**more).to_csv(folder / "t.csv", index=False)
    return {"dataset": "table", "data.root": str(folder / "t.csv"), "data.feature_columns": "x*", "device": "cpu"}


def biased_table(folder, val_rho=0.5):
    """Two classes. One column is a sure sign of the bias, which 5% break in training. Another alone gives 89%."""
    rng, split = np.random.default_rng(0), np.repeat(["train", "val", "test"], [1000, 400, 100])
    label = rng.integers(0, 2, len(split))
    bias = label ^ (rng.random(len(split)) < np.where(split == "train", 0.05, val_rho))
    columns = rng.normal(size=(len(split), 10))
    columns[:, :2] += np.stack([2.5 * label, 5 * bias], 1)
    return table(folder, columns, label=label, bias=bias, split=split)


def records(base, methods, out):
    results = run({"base": base, "grid": {"method": methods}, "seeds": 1}, out).results
    return {results.plan.cells[row.cell].method: results.record(row) for row in results.plan.rows}


@pytest.mark.parametrize("kind", ["image", "vector"])
def test_every_method_closes_half_of_the_gap_from_chance_to_vanilla(tmp_path, kind):
    """The methods' own settings are never touched. With ORBIS_SLOW_TESTS the recipe is whole too, and add-ons join."""
    if kind == "image":
        base, chance = {"dataset": "digits", "rho": "5%", "device": "cpu"}, 0.1
        shorter = {"train.steps": 150, "train.lr": 4e-3, "data.size": 6, "train.eval_every": 50}
    else:
        base, chance = biased_table(tmp_path), 0.5
        shorter = {"train.steps": 100, "mlp.widths": [64, 64], "train.lr": 4e-3, "train.eval_every": 25}
    methods = [
        method
        for method in (COMPONENTS if IS_SLOW else HOSTS)
        if method not in MEANT_TO_FAIL
        and all(kind in METHODS[name].input_kinds for name in method.split("+"))
        and (kind == "image" or not any(METHODS[name].uses_pool for name in method.split("+")))
    ]
    found = records(base if IS_SLOW else base | shorter, methods, tmp_path / "out")
    scores = {method: record.metrics["val_unbiased"] if record else 0 for method, record in found.items()}
    assert scores["vanilla"] > chance + 0.2
    assert {method: score for method, score in scores.items() if score < (chance + scores["vanilla"]) / 2} == {}


def test_no_method_learns_the_shortcut_of_two_classes_in_reverse(tmp_path):
    base = biased_table(tmp_path, val_rho=0.05) | {"train.steps": 200, "mlp.widths": [32, 32], "train.lr": 0.02}
    base |= {"select": "last", "train.eval_every": 200}
    found = records(base, ["lff", "disent", "pgd", "lc", "selecmix"], tmp_path / "out")
    assert min(record.metrics["val_aligned"] for record in found.values()) > 0.7


def test_jtt_does_not_learn_noisy_labels_in_reverse(tmp_path):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(2000, 4))
    base = table(tmp_path, columns, label=(columns[:, 0] + 0.8 * rng.normal(size=2000) > 0).astype(int))
    base |= {"train.steps": 100, "mlp.widths": [16], "train.lr": 0.02, "select": "last"}
    assert records(base, ["jtt"], tmp_path / "out")["jtt"].metrics["val_balanced"] > 0.45
    assert records(base | {"jtt.upweight": 50}, ["jtt"], tmp_path / "out")["jtt"].metrics["val_balanced"] < 0.35


def test_the_last_step_of_afr_is_not_spoilt_by_noisy_labels(tmp_path):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(2000, 4))
    base = table(tmp_path, columns, label=(columns[:, 0] + 1.5 * rng.normal(size=2000) > 0).astype(int))
    base |= {"train.steps": 100, "mlp.widths": [64], "train.lr": 0.02, "data.val_fraction": "30%", "afr.lr": 0.05}
    record = records(base, ["afr"], tmp_path / "out")["afr"]
    assert record.step == 500 and record.metrics["val_balanced"] > 0.62  # the best rule gives 69%
    assert record.curve[-2]["val_balanced"] < 0.56


def test_the_voters_of_be_stop_before_they_memorise_a_small_table(tmp_path):
    base = biased_table(tmp_path) | {"train.steps": 1, "mlp.widths": [64, 64], "train.lr": 4e-3, "be.voters": 1}
    stopped, published = (
        records(base | steps, ["lff+be"], tmp_path / "out")["lff+be"].notes["elected"]
        for steps in ({}, {"be.steps": 1000})
    )
    assert stopped["conflicting"] <= 10 and min(stopped["by_class"]) > 250
    assert published["conflicting"] > 40


def test_the_floor_gives_easy_inputs_the_weight_of_one_class():
    weights = torch.tensor([1.0] * 4 + [0.0] * 96)
    assert floored(weights, 2).tolist() == pytest.approx([1] * 4 + [0.04] * 96)
    assert floored(weights, 5).tolist() == pytest.approx([1] * 4 + [0.01] * 96)


def test_benchmarks_keep_the_published_methods_and_their_keys():
    def described(base):
        return sweep_of({"base": base}).cells[0].setup.spec.method.describe()

    assert described({"dataset": "bffhq", "method": "lff"}) == {"class": "Lff", "q": 0.7, "ema": 0.7}
    assert described({"dataset": "folder", "method": "lff"})["floor"]
    (voters,) = sweep_of({"base": {"dataset": "cmnist", "method": "lff+be"}}).cells[0].setup.spec.earlier().values()
    assert (voters.method.describe(), voters.train.steps) == ({"class": "Voters", "voters": 5, "q": 0.7}, 1000)
    for paper_s in ({"dataset": "cifar10s"}, {"dataset": "celeba", "data.target": "all"}):
        assert described(paper_s | {"method": "reversal"}) == {"class": "Reversal", "alpha": 1, "period": 3}


def test_an_adversary_that_knows_the_class_starts_from_its_domains_shares():
    labels = group_labels({(0, 0): 8, (1, 0): 1, (1, 1): 2, (1, -1): 5})
    assert np.exp(log_domain_shares(labels, 2, 2)) == pytest.approx(np.array([[0.9, 0.1], [0.4, 0.6]]))


def test_cnc_adds_the_losses_of_both_anchors(store):
    trial = started(store, stage(single_label(), "cnc", {"cnc": {"m": 2}}, batch_size=8))
    seen = []
    trial.method.network.backbone.register_forward_hook(lambda module, given, features: seen.append(features))
    terms = trial.method.losses(first_batch(trial))
    own, other, against_own, against_other = seen[0].view(4, 1, 2, -1)
    both = anchored_loss(own[:, 0], other, against_own, 0.1) + anchored_loss(other[:, 0], own, against_other, 0.1)
    assert terms["contrastive"].item() == pytest.approx(0.75 * both.item())


def test_afr_takes_the_gamma_that_is_published_for_text():
    assert doubt_weights(torch.tensor([0.9, 0.1, 0.1]), torch.tensor([0, 0, 1]), 1e5).tolist() == pytest.approx(
        [0, 1 / 3, 2 / 3], abs=1e-3
    )


def test_the_checkpoint_rule_stops_the_refit_of_afr(tmp_path):
    record = records(brief({"afr.steps": 50})["base"], ["afr"], tmp_path)["afr"]
    assert [point["step"] for point in record.curve] == list(range(5, 51, 5))
    assert record.metrics["val_unbiased"] == max(point["val_unbiased"] for point in record.curve)


def test_the_plan_says_when_dfr_fits_on_few_inputs(tmp_path):
    def notes(base):
        return " ".join(forecast({"base": base | {"method": "dfr"}}, tmp_path / "out").plan.data[0].notes)

    assert "dfr fits on only 100 of the 300 validation inputs" in notes({"dataset": "digits"})
    assert "dfr" not in notes(biased_table(tmp_path))


def test_a_random_head_on_given_weights_is_refused():
    with pytest.raises(InputError, match="a random head would be scored"):
        sweep_of({"base": {"init": "encoder", "model": "cnn", "train.steps": 0}})
    assert sweep_of({"base": {"init": "encoder", "model": "cnn", "train.steps": 0, "method": "dfr"}}).cells


def inferred_score(right_unflagged, right_flagged):
    """The score of two classes, with that many right among 90 inputs that are not flagged and 10 that are."""
    is_right = np.concatenate([np.arange(90) < right_unflagged, np.arange(10) < right_flagged])
    label = np.arange(100) % 2
    truth = Truth(Labels(label, aligned=np.arange(100) < 90), 2, 0)
    predictions = Predictions.of_classes(np.where(is_right, label, 1 - label), None, 2)
    return InferredAccuracy().value(Answers(truth, predictions))


def test_val_inferred_discounts_guesses_and_rewards_a_broken_shortcut():
    assert inferred_score(72, 8) == pytest.approx(0.8)
    assert inferred_score(90, 1) == pytest.approx((1 + 0.4) / 2)
    assert inferred_score(72, 4) == pytest.approx((0.8 + 0.475) / 2)  # a plain mean would put this above the last


def test_without_a_shortcut_val_inferred_does_not_choose_an_untrained_model(tmp_path):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(3000, 8))
    label = (columns[:, 0] + columns[:, 1] + 0.7 * rng.normal(size=3000) > 0).astype(int)
    base = table(tmp_path, columns, label=label) | {"data.val_fraction": "30%", "mlp.widths": [64], "train.steps": 200}
    base |= {"train.lr": 2e-4, "train.eval_every": 10, "finder.lr": 1e-2, "select": "val_inferred"}
    record = records(base, ["vanilla+errors"], tmp_path / "out")["vanilla+errors"]
    accuracies = [point["val_balanced"] for point in record.curve]
    assert min(accuracies) < 0.7 and record.metrics["val_balanced"] > max(accuracies) - 0.015
