"""The finders' formulas against hand calculations, and what they find on the coloured digits."""

import numpy as np
import pytest
import torch

from orbis_ray.errors import InputError
from orbis_ray.methods.george import Clusters, GeorgeSettings
from orbis_ray.methods.irm import scale_slopes
from orbis_ray.methods.parts.finding import findings
from orbis_ray.methods.parts.rounds import most_confident
from orbis_ray.methods.xrm import class_balanced_loss, flip_probability
from orbis_ray.store.entries import Ref
from tests.sweeps import brief, forecast, run


def test_a_flagged_input_points_to_the_likeliest_other_class():
    probabilities, labels = np.array([[0.7, 0.2, 0.1], [0.7, 0.1, 0.2], [0.1, 0.3, 0.6]]), np.array([0, 1, 2])
    found = findings(probabilities, labels)
    assert (found.bias.tolist(), found.conflicting.tolist()) == ([0, 0, 2], [False, True, False])
    assert found.score == pytest.approx([0.3, 0.9, 0.4])
    assert findings(probabilities, labels, flagged=np.array([True, False, True])).bias.tolist() == [1, 1, 1]
    assert findings(probabilities, labels, "flag").bias.tolist() == [0, 1, 0]


def test_each_class_keeps_its_most_confident_share():
    confidences, labels = np.array([0.1, 0.9, 0.5, 0.2, 0.3]), np.array([0, 0, 0, 1, 1])
    assert most_confident(confidences, labels, 0.5).tolist() == [False, True, True, False, True]


def test_eiil_s_slope_is_the_derivative_of_the_loss_in_a_scale_on_the_logits():
    logits, labels = np.random.default_rng(0).normal(size=(5, 3)), np.array([0, 1, 2, 0, 1])
    scales = torch.ones(5, 1, dtype=torch.float64, requires_grad=True)
    torch.nn.functional.cross_entropy(torch.tensor(logits) * scales, torch.tensor(labels), reduction="sum").backward()
    assert torch.allclose(scale_slopes(torch.tensor(logits), torch.tensor(labels)), scales.grad.ravel())


def test_xrm_s_flip_probability_and_loss():
    assert flip_probability(torch.tensor([0.1, 0.55, 1.0]), 10).tolist() == pytest.approx([0, 0.5, 1], abs=1e-6)
    assert class_balanced_loss(torch.tensor([1.0, 3.0, 5.0]), torch.tensor([0, 0, 2]), 3) == 2 + 5


def test_george_numbers_clusters_by_size_and_flags_the_hard_one():
    is_far = np.arange(100) < 10
    features = np.random.default_rng(0).normal(size=(100, 4)) + 30 * is_far[:, None]
    cluster, flagged, score = Clusters(features, 0.1 + is_far, GeorgeSettings(), 0).assign(features)
    assert cluster.tolist() == is_far.tolist() == flagged.tolist() == (score > 0.5).tolist()


def test_a_grid_trains_each_finder_once_for_each_seed_and_its_rows_use_no_bias_labels(tmp_path):
    grid = {"method": [f"{method}+{finder}" for method in ("groupdro", "sampling") for finder in ("errors", "xrm")]}
    sweep = brief({"train.steps": 4}, grid=grid | {"train.momentum": [0.5, 0.9]}, seeds=2)
    plan = run(sweep, tmp_path).results.plan
    assert len({row.finder for row in plan.rows}) == 2 * 2
    assert len(list((tmp_path / "store/trials").iterdir())) == len(plan.rows) + 2 * 2
    assert {(cell.select, *cell.bias_labels) for cell in plan.cells} == {("val_inferred",)}
    blind = brief({"data.withhold_bias": True}, grid={"method": ["vanilla", "adjust+errors"]})
    assert [cell.select for cell in forecast(blind, tmp_path).plan.cells] == ["last", "last"]
    with pytest.raises(InputError, match=r"errors\.steps changes the groups"):
        forecast(brief({"method": "adjust+errors"}, search={"space": {"errors.steps": {"int": [1, 5]}}}), tmp_path)
    with pytest.raises(InputError, match="val_inferred needs a finder"):
        forecast(brief({"select": "val_inferred"}), tmp_path)


def test_the_committee_finds_the_conflicting_digits_beside_a_stored_row(tmp_path):
    sweep = brief({"rho": "5%", "train.steps": 200, "train.eval_every": 200})
    run(sweep, tmp_path)
    results = run(sweep, tmp_path, "method=vanilla+committee").results
    found = results.store[Ref("trials", results.plan.rows[0].finder)].meta["notes"]["finder"]["train"]
    assert found["precision"] > 0.5 and found["recall"] > 0.7  # flagging at random has a precision of 0.05
