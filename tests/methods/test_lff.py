import pytest
import torch

from orbis_ray.methods.parts.difficulty import LossTable, generalised_cross_entropy, relative_difficulty
from orbis_ray.training.shared import Shared
from tests.method_trials import stage_on_digits, started


def table(labels):
    return LossTable(torch.tensor(labels), 2, 0.7)


def update(losses_table, rows, losses):
    return losses_table.update(torch.tensor(rows), torch.tensor(losses))


def test_generalised_cross_entropy_and_its_gradient():
    logits = torch.zeros(1, 2, requires_grad=True)
    loss = generalised_cross_entropy(logits, torch.tensor([0]), 0.7).sum()
    assert loss.item() == pytest.approx(0.298677, abs=1e-6)
    assert torch.autograd.grad(loss, logits)[0][0, 0].item() == pytest.approx(-0.215450, abs=1e-6)


def test_a_running_loss_starts_at_the_first_one():
    losses = table([0])
    update(losses, [0], [2.0])
    assert losses.values.item() == 2
    update(losses, [0], [1.0])
    assert losses.values.item() == pytest.approx(1.7)


def test_weights():
    biased, debiased = update(table([0, 0]), [0, 1], [2.0, 1.0]), update(table([0, 0]), [0, 1], [1.0, 4.0])
    assert relative_difficulty(biased, debiased).tolist() == pytest.approx([0.8, 1 / 3])


def test_losses_are_scaled_by_their_own_class_over_the_whole_table():
    losses = table([0, 0, 1])
    update(losses, [0], [8.0])
    assert update(losses, [1, 2], [2.0, 3.0]).tolist() == pytest.approx([0.25, 1])


def test_zero_losses_and_repeated_rows():
    losses = table([0, 1])
    assert update(losses, [0, 1, 1], [0.0, 1.0, 3.0]).tolist() == pytest.approx([0, 1, 1])
    assert losses.values.tolist() == [0, 3]


def test_lockstep_trials_share_the_biased_network_only_when_it_would_be_the_same(store):
    shared, be = Shared(), {"be": {"steps": 5, "voters": 1, "threshold": 0.1}}

    def biased(method, settings=None):
        return started(store, stage_on_digits(store, method, settings), shared)[0].method.biased

    assert biased("lff") is biased("lff+orbis") is biased("lff+fixmatch")
    assert biased("lff+be", be) is biased("lff+be+orbis", be)
    different = [biased("lff"), biased("lff+be", be), biased("lff+pseudolabel"), biased("lff", {"lff": {"q": 0.5}})]
    assert len(set(different)) == 4
