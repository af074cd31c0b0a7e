"""The losses and weights of the one-file methods, against hand calculations and plain loops."""

from itertools import combinations
from math import exp, log

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from orbis_ray.data.manifest import Labels
from orbis_ray.methods.adjust import AdjustSettings, log_priors
from orbis_ray.methods.afr import doubt_weights
from orbis_ray.methods.biascon import bias_contrastive_loss
from orbis_ray.methods.cnc import anchored_loss
from orbis_ray.methods.coral import mean_distance
from orbis_ray.methods.cvar import value_at_risk
from orbis_ray.methods.debian import discover
from orbis_ray.methods.gerne import drawing_weights
from orbis_ray.methods.irm import invariance_penalty
from orbis_ray.methods.lc import minority_partners
from orbis_ray.methods.parts.balancing import BalanceSettings, balancing_weights
from orbis_ray.methods.parts.partners import Partners
from orbis_ray.methods.pgd import gradient_lengths
from orbis_ray.methods.selecmix import contradicting_partners, generalised_contrastive_loss
from orbis_ray.methods.selftrain import confident_labels
from orbis_ray.methods.subsample import subsampled
from tests.method_trials import refusal, stage_on_digits, started

# Groups (class, bias) of 9, 1, 2 and 4.
SIZES = [9, 1, 2, 4]
LABELS = Labels(np.repeat([0, 0, 1, 1], SIZES), np.repeat([0, 1, 0, 1], SIZES))
GROUP = np.repeat(range(4), SIZES)
FEATURES = torch.randn(8, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
CLASS, BIAS = torch.tensor([0, 0, 0, 1, 1, 1, 1, 2]), torch.tensor([0, 0, 1, 1, 1, 0, 2, 2])


def close(value):
    return pytest.approx(value, rel=1e-4, abs=1e-6)


def cosine(first, second):
    return float(first @ second / first.norm() / second.norm())


def neighbour(i, j, kappa):
    raised = {k: exp(cosine(FEATURES[i], FEATURES[k]) / kappa) for k in range(8) if k != i}
    return raised[j] / sum(raised.values())


@pytest.mark.parametrize(
    ("settings", "of_size"),
    [({}, lambda n: 1 / n), ({"power": 0.5}, lambda n: n**-0.5), ({"beta": 0.9}, lambda n: 0.1 / (1 - 0.9**n))],
)
def test_balancing_weights(settings, of_size):
    expected = np.repeat([of_size(size) for size in SIZES], SIZES)
    assert balancing_weights(LABELS, BalanceSettings(**settings)) == close(expected / expected.mean())


def test_subsampling_cuts_every_group_to_one_size():
    for size, kept in ((None, [1, 1, 1, 1]), (3, [3, 1, 2, 3])):
        assert np.bincount(GROUP[subsampled(LABELS, size, np.random.default_rng(0))]).tolist() == kept


def test_adjust_counts_classes_within_each_bias_value():
    assert np.exp(log_priors(LABELS, 2, 0)[:2]).ravel() == close([9 / 11, 2 / 11, 1 / 5, 4 / 5])
    assert np.exp(log_priors(LABELS, 2, 1)[:2]).ravel() == close([9.5 / 12, 2.5 / 12, 1.5 / 6, 4.5 / 6])


def test_adjust_has_a_gradient_where_no_input_conflicts():
    labels = torch.tensor([0, 1]).repeat(500)
    shifts = torch.tensor(log_priors(Labels(labels.numpy(), labels.numpy()), 2, AdjustSettings().smoothing))
    logits = torch.zeros(1000, 2, requires_grad=True)
    F.cross_entropy(logits + shifts[labels], labels, reduction="sum").backward()
    assert logits.grad[0].tolist() == close([-0.5 / 501, 0.5 / 501])


@pytest.mark.parametrize("method", ["adjust", "lc", "discriminative"])
def test_a_method_that_magnifies_rare_labels_refuses_smoothed_ones(method):
    assert refusal(method) is None
    assert "Set train.label_smoothing to 0" in refusal(method, label_smoothing=0.1)


def test_cvar_takes_part_of_the_next_loss():
    assert value_at_risk(torch.tensor([1.0, 4, 2, 3]), 0.375).item() == close((4 + 0.5 * 3) / 1.5)


def test_irm_multiplies_the_slopes_of_two_halves_and_skips_a_lone_input():
    def slope(rows):
        scale = torch.ones((), dtype=torch.float64, requires_grad=True)
        return torch.autograd.grad(F.cross_entropy(FEATURES[rows] * scale, CLASS[rows]), scale)[0].item()

    members = F.one_hot(torch.tensor([0, 1, 0, 1, 0, 1, 1, 2])).T.double()
    expected = (slope([0, 4]) * slope([2]) + slope([1, 5]) * slope([3, 6]) + 0) / 3
    assert invariance_penalty(members, FEATURES, CLASS).item() == close(expected)


def test_coral_and_mmd_average_over_pairs_of_bias_values():
    def moments(a, b):
        return ((a.mean(0) - b.mean(0)).square().mean() + (a.T.cov() - b.T.cov()).square().mean()).item()

    def kernel(a, b):
        return sum(torch.exp(-(10.0**k) * torch.cdist(a, b) ** 2).mean().item() for k in range(-3, 4))

    for name, distance in (("moments", moments), ("mmd", lambda a, b: kernel(a, a) + kernel(b, b) - 2 * kernel(a, b))):
        pairs = [
            distance(FEATURES[first == BIAS], FEATURES[second == BIAS]) for first, second in combinations(range(3), 2)
        ]
        assert mean_distance(FEATURES, F.one_hot(BIAS).T.double(), name).item() == close(np.mean(pairs))


def test_partners_share_only_what_is_asked_for():
    partners, rows, rng = Partners(LABELS), np.arange(16), np.random.default_rng(0)
    for shared, flipped in (("group", 0), ("class", 1), ("bias", 2)):
        assert (GROUP[partners.draw(rows, shared, rng, 5)] == (GROUP ^ flipped)[:, None]).all()
    apart = Partners(Labels(np.array([0, 1]), np.array([0, 1])))
    assert [apart.draw(np.array([0]), shared, rng).item() for shared in ("class", "bias")] == [0, 1]


def test_biascon_and_selecmix_contrast_their_own_positives():
    def loss(is_positive, term):
        by_anchor = [[term(neighbour(i, j, 0.5)) for j in range(8) if j != i and is_positive(i, j)] for i in range(8)]
        return np.mean([np.mean(terms) if terms else 0 for terms in by_anchor])

    across = loss(lambda i, j: CLASS[i] == CLASS[j] and BIAS[i] != BIAS[j], lambda p: -log(p))
    assert bias_contrastive_loss(FEATURES, CLASS, BIAS, 0.5).item() == close(across)
    generalised = loss(lambda i, j: CLASS[i] == CLASS[j], lambda p: -0.7 * p**0.7 * log(p))
    assert generalised_contrastive_loss(FEATURES, CLASS, 0.5, 0.7).item() == close(generalised)


def test_selecmix_pairs_unlike_classmates_or_alike_strangers():
    features, labels = torch.tensor([[1.0, 0], [1, 1], [-1, 0.1], [-1, -1]]), torch.tensor([0, 0, 0, 1])
    assert contradicting_partners(features, labels, 4, True).tolist() == [2, 2, 0, 3]
    assert contradicting_partners(features, labels, 4, False).tolist() == [3, 3, 3, 2]
    assert contradicting_partners(features, labels, 2, True).tolist() == [2, 2]


def test_selecmix_finds_partners_in_the_last_four_batches(store, monkeypatch):
    trial, _ = started(store, stage_on_digits(store, "selecmix", batch_size=16))
    batches = [trial.context.batch(trial.sampler, step) for step in range(12)]
    drawn_at = {row: batch.step for batch in batches for row in batch.rows.tolist()}
    ages = set()

    def note_ages(logits, partner):
        ages.update(partner.step - drawn_at[row] for row in partner.rows.tolist())
        return logits.sum(1)

    monkeypatch.setattr(trial.method, "example_losses", note_ages)
    for batch in batches:
        trial.method.losses(batch)
    assert ages == {0, 1, 2, 3}


def test_gerne_mixes_the_bias_s_distribution_with_an_even_one():
    assert np.bincount(GROUP, drawing_weights(LABELS, 0.5)) == close([0.7, 0.3, 1 / 6 + 0.25, 1 / 3 + 0.25])


def test_afr_weights():
    weights = doubt_weights(torch.tensor([0.9, 0.1, 0.1]), torch.tensor([0, 0, 1]), 4.0)
    assert weights.numpy() == close(
        np.array([exp(-3.6) / 2, exp(-0.4) / 2, exp(-0.4)]) / (exp(-3.6) / 2 + 1.5 * exp(-0.4))
    )


def test_cnc_s_loss():
    raised = [exp(cosine(FEATURES[0], other) / 0.1) for other in FEATURES[1:5]]
    expected = -np.mean([log(each / sum(raised)) for each in raised[:2]])
    assert anchored_loss(FEATURES[:1], FEATURES[None, 1:3], FEATURES[None, 3:5], 0.1).item() == close(expected)


def test_pgd_scores_are_the_lengths_of_the_last_layer_s_gradients():
    logits = torch.tensor([[0.0, 0.0], [log(9), 0]])
    lengths = gradient_lengths(torch.tensor([[3.0, 4], [3, 4]]), logits, torch.tensor([0, 0]))
    assert lengths.tolist() == close([5 * 0.5 * 2**0.5, 5 * 0.1 * 2**0.5])


def test_debian_upweights_the_side_that_the_classifier_does_worse_on():
    loss, worse = discover(torch.tensor([0.8, 0.4]), torch.tensor([0.9, 0.3]), torch.tensor([1, 1]), 2)
    plus, minus = (0.72 + 0.12) / 1.2, (0.18 + 0.18) / 0.8
    assert (loss.item(), worse.tolist()) == (close(-log(plus - minus) - log(0.8)), close([0.2, 0.6]))


def test_lc_prefers_a_classmate_of_the_minority():
    assert minority_partners(torch.tensor([0, 0, 0, 1]), torch.tensor([0, 1, 0, 0])).tolist() == [1, 1, 1, 3]


def test_selftrain_keeps_the_most_confident_of_each_class():
    probabilities = np.array([[0.9, 0.1], [0.8, 0.2], [0.45, 0.55], [0.4, 0.6]])
    assert confident_labels(probabilities, 0.5).tolist() == [0, -1, -1, 1]


def plain_losses(trial, batch):
    with torch.no_grad():
        logits = trial.method.network(batch.inputs)
    return logits, F.cross_entropy(logits, batch.labels, reduction="none")


def test_whole_losses_on_a_batch_of_digits(store):
    def started_as(method, **own):
        trial, batch = started(store, stage_on_digits(store, method, {method.split("+")[-1]: own}))
        return trial, batch, *plain_losses(trial, batch)

    trial, batch, _, losses = started_as("vrex", after=0)
    risks = np.array([losses[batch.bias == value].mean() for value in batch.bias.unique()])
    assert [term.item() for term in trial.method.losses(batch).values()] == close([risks.mean(), 10 * risks.var()])

    trial, batch, logits, _ = started_as("adjust")
    train = trial.context.data
    shares = [np.bincount(train.labels.label[train.labels.bias == b], minlength=10) for b in batch.bias.tolist()]
    scaled = logits.exp().numpy() * (np.array(shares) + 0.1)
    expected = -np.log(scaled[range(len(scaled)), batch.labels] / scaled.sum(1)).mean()
    assert trial.method.losses(batch)["classification"].item() == close(expected)

    trial, batch, _, losses = started_as("gerne", beta=0.8)
    first = plain_losses(trial, trial.context.batch(trial.method.biased, 0, "gerne/augment"))[1].mean()
    assert sum(trial.method.losses(batch).values()).item() == close((1.8 * losses.mean() - 0.8 * first).item())

    trial, batch, logits, _ = started_as("vanilla+spectral")
    assert trial.addons[0].losses(batch)["spectral"].item() == close(0.1 * np.mean(logits.numpy() ** 2))

    trial, batch, _, _ = started_as("vanilla+mixup", alpha=5)
    mixed = trial.addons[0].prepare(batch)
    share, other = mixed.share[0], mixed.partner
    logits = trial.method.network(share * batch.inputs + (1 - share) * other.inputs)
    soft = share * F.one_hot(batch.labels, 10) + (1 - share) * F.one_hot(other.labels, 10)
    assert trial.method.losses(mixed)["classification"].item() == close(F.cross_entropy(logits, soft).item())


def test_lc_corrects_each_logit_by_the_biased_network_s_confidence_in_that_cell(store):
    trial, batch = started(store, stage_on_digits(store, "lc", {"lc": {"ramp": None}}))
    biased = trial.method.biased(batch.inputs).softmax(1).detach().numpy()
    labels, guessed, cells = batch.labels.numpy(), biased.argmax(1), np.zeros((10, 10))
    for y, a in set(zip(labels, guessed, strict=True)):
        cells[y, a] = biased[(labels == y) & (guessed == a), y].mean()
    columns = torch.tensor(cells[:, guessed] / cells[:, guessed].sum(0)).T
    expected = F.cross_entropy(plain_losses(trial, batch)[0] + (columns + 1e-4).log(), batch.labels)
    assert trial.method.losses(batch)["classification"].item() == close(expected.item())
