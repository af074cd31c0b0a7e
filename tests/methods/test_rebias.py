import math

import pytest
import torch

from orbis_ray.methods.parts.rebias_networks import bagnet18, pointwise_network
from orbis_ray.methods.rebias import hsic, rbf_kernel
from tests.method_trials import copies, has_moved, refusal, stage_on_digits, started


def kernel(values, sigma=1.0):
    return rbf_kernel(torch.tensor(values, dtype=torch.float32)[:, None], sigma)


def test_hsic():
    assert hsic(kernel([0, 0, 1, 1]), kernel([0, 0, 1, 1])).item() == pytest.approx(0.103212, abs=1e-6)
    assert hsic(kernel([0, 0, 1, 1]), kernel([0, 1, 0, 1])).item() == pytest.approx(-0.051606, abs=1e-6)


def test_median_bandwidth_counts_self_distances():
    # The nine squared distances are 0, 0, 0, 1, 1, 4, 4, 9, 9.
    assert kernel([0, 1, 3], "median")[0].tolist() == pytest.approx([0, math.exp(-1 / 2), math.exp(-9 / 2)])


def test_identical_features_are_independent_of_everything():
    assert hsic(kernel([2] * 5, "median"), kernel([0, 1, 2, 3, 4])).item() == pytest.approx(0, abs=1e-6)


def test_bagnet_sees_five_pixels_by_five():
    torch.manual_seed(0)
    images = torch.rand(1, 3, 32, 32, requires_grad=True)
    maps = bagnet18().eval()[:-2](images)
    seen = torch.autograd.grad(maps[0, :, 1, 1].sum(), images)[0].abs().sum((0, 1)).nonzero()
    assert maps.shape[1] == 512
    assert (seen.amax(0) - seen.amin(0) + 1).tolist() == [5, 5]


def test_pointwise_network_is_blind_to_shape():
    torch.manual_seed(0)
    network, images = pointwise_network((4, 8)).eval(), torch.rand(2, 3, 6, 6)
    shuffled = images.flatten(2)[..., torch.randperm(36)].view_as(images)
    torch.testing.assert_close(network(shuffled), network(images))


def test_biased_network_is_updated_first_and_alone(store):
    trial, batch = started(store, stage_on_digits(store, "rebias", batch_size=4))
    rebias = trial.method
    biased, evaluated = copies(rebias.biased), copies(rebias.network)
    terms = rebias.losses(batch)
    assert has_moved(rebias.biased, biased) and not has_moved(rebias.network, evaluated)
    assert terms["hsic"].requires_grad and not terms["biased"].requires_grad


def test_a_batch_of_three_is_refused():
    assert "4 or more" in refusal("rebias", batch_size=3)
