import math

import pytest
import torch
from torch import nn

from orbis_ray.methods.distill import softened_divergence
from orbis_ray.methods.simsiam import negative_cosine, predictor, projector
from orbis_ray.models.weights import load_weights
from orbis_ray.store.entries import Store
from tests.stages import record
from tests.two_domains import first_batch, multi_label, single_label, stage, started


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(str(tmp_path_factory.mktemp("self-supervision")))


def test_simsiam_loss_pairs_each_prediction_with_the_other_view_and_stops_its_gradient():
    predictions = torch.tensor([[1.0, 0], [0, 1]], requires_grad=True)
    projections = torch.tensor([[0.0, 1], [1, 1]], requires_grad=True)
    loss = negative_cosine(predictions, projections)
    loss.backward()
    assert loss.item() == pytest.approx(-0.853553)
    assert predictions.grad.any() and projections.grad is None


def test_simsiam_heads_have_the_published_layers():
    def layers(head):
        return [layer.out_features if isinstance(layer, nn.Linear) else type(layer) for layer in head]

    with torch.device("meta"):
        assert layers(projector(512, 2048, last_relu=True)) == [2048, nn.BatchNorm1d, nn.ReLU] * 3
        assert layers(projector(512, 2048, last_relu=False))[-2:] == [2048, nn.BatchNorm1d]
        assert layers(predictor(2048)) == [512, nn.BatchNorm1d, nn.ReLU, 2048]


@pytest.mark.parametrize(("augment", "keeps_first_view"), [("shift_flip", True), ("none", False)])
def test_the_host_sees_two_different_views_of_each_image(store, augment, keeps_first_view):
    trial = started(store, stage(single_label(), "vanilla+simsiam", augment=augment))
    batch = first_batch(trial)
    doubled = trial.addons[0].prepare(batch)
    first, second = doubled.images.chunk(2)
    assert torch.equal(first, batch.images) == keeps_first_view
    assert not torch.equal(first, second)
    for name in ("labels", "bias", "rows", "raw"):
        assert all(torch.equal(half, getattr(batch, name)) for half in getattr(doubled, name).chunk(2))


def test_distillation_loss():
    teacher = torch.tensor([[4 * math.log(3), 0]] * 3)
    assert softened_divergence(teacher, torch.zeros(3, 2), 4, sigmoids=False).item() == pytest.approx(2.092993, 1e-5)
    # Of these two sigmoids, the first differs as above and the second not at all.
    assert softened_divergence(teacher, torch.zeros(3, 2), 4, sigmoids=True).item() == pytest.approx(2.092993 / 2, 1e-5)


def test_the_teacher_is_the_row_without_distillation_whatever_the_temperature():
    data = single_label()
    students = [stage(data, "independent+simsiam+distill", {"distill": {"kappa": kappa}}) for kappa in (2, 4)]
    assert {student.earlier["teacher"] for student in students} == {stage(data, "independent+simsiam").ref}
    assert students[0].ref != students[1].ref


def test_independent_is_distilled_head_by_head(store):
    trial = started(store, stage(single_label(), "independent+distill", steps=20))
    batch, (distill,) = first_batch(trial), trial.addons
    pairs = zip(distill.teacher(batch.images).chunk(2, 1), trial.method.network(batch.images).chunk(2, 1), strict=True)
    expected = sum(softened_divergence(teacher, student, 4, sigmoids=False) for teacher, student in pairs) / 2
    torch.testing.assert_close(distill.losses(batch)["distillation"], expected)


def test_the_teacher_stays_as_it_was_stored(store):
    student = stage(single_label(), "vanilla+distill", model="cnn", steps=4, eval_every=1)
    trial = started(store, student)
    trial.advance()
    trial.advance()
    torch.testing.assert_close(
        dict(trial.addons[0].teacher.state_dict()), load_weights(store[student.earlier["teacher"]])
    )


@pytest.mark.parametrize("host", ["vanilla", "independent"])
def test_both_add_ons_learn_a_multi_label_task(store, host):
    settings = {"simsiam": {"width": 32}}
    found = record(store, stage(multi_label(), f"{host}+simsiam+distill", settings, augment="flip", eval_every=20))
    first, last = found.curve[0], found.curve[-1]
    assert found.metrics["test_weighted_map"] > 0.6  # chance is 0.35
    assert last["loss.simsiam"] < first["loss.simsiam"] and last["loss.distillation"] < first["loss.distillation"]
    assert 0.1 < found.notes["simsiam_spread"] <= 1
