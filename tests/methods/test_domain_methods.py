"""sampling, confusion, reversal, discriminative and independent."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from orbis_ray.data.manifest import Labels
from orbis_ray.methods import METHODS
from orbis_ray.methods.confusion import uniform_confusion
from orbis_ray.methods.independent import own_head
from orbis_ray.methods.parts.rba import bounds, raised, reduce_bias_amplification
from orbis_ray.methods.reversal import projected_reversal
from orbis_ray.methods.sampling import attribute_weights, copies
from orbis_ray.store.entries import Store
from tests.stages import record
from tests.two_domains import first_batch, group_labels, multi_label, single_label, stage, started

ONE_DOMAIN = {(0, 1): 50, (1, 1): 50}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(str(tmp_path_factory.mktemp("domains")))


def test_sampling_grows_cifar10s_to_95000_images():
    labels = group_labels({(y, d): 4750 if y % 2 != d else 250 for y in range(10) for d in range(2)})
    assert copies(labels).sum() == 95_000
    assert set(copies(labels)) == {1, 19}


def test_sampling_rounds_down_within_each_class_and_skips_empty_groups():
    assert copies(group_labels({(0, 0): 5, (0, 2): 2, (1, 1): 3})).tolist() == [1] * 5 + [2] * 2 + [1] * 3


def test_sampling_lengthens_an_epoch(store):
    assert record(store, stage(single_label(), "sampling", epochs=1)).steps == 4 * 90 // 32


def test_attribute_weights_balance_each_value_over_the_bias_values_that_have_it():
    label = np.stack([np.repeat([1, 1, 0], [90, 10, 20]), np.zeros(120, int)], 1)
    weights = attribute_weights(Labels(label, np.repeat([0, 1, 1], [90, 10, 20])))
    assert weights[[0, 90, 100], 0] == pytest.approx([0.555556, 5, 1])
    assert weights[[0, 90], 1] == pytest.approx([120 / 180, 120 / 60])


def test_uniform_confusion():
    assert uniform_confusion(torch.tensor([[0.8, 0.2]]).log()).item() == pytest.approx(0.916291)
    assert uniform_confusion(torch.zeros(4, 3)).item() == pytest.approx(np.log(3))


def test_projected_reversal():
    assert projected_reversal(torch.tensor([1.0, 1]), torch.tensor([2.0, 0]), 1).tolist() == [-2, 1]
    assert projected_reversal(torch.tensor([1.0, 1]), torch.zeros(2), 1).tolist() == [1, 1]
    assert projected_reversal(torch.tensor([1.0, 1]), torch.tensor([1e-6, 0]), 0).tolist() == [1, 1]
    own, opposed = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close((projected_reversal(own, opposed, 0.3) * opposed).sum(), -0.3 * opposed.square().sum())


def flat(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach()


@pytest.mark.parametrize(
    ("method", "period", "classifier_epochs", "adversary_epochs"),
    [("confusion", 3, [0, 3], [1, 2]), ("reversal", 3, [0, 3], [0, 1, 2, 3]), ("confusion", 1, *[[0, 1, 2, 3]] * 2)],
)
def test_adversaries_take_turns_by_epoch(store, method, period, classifier_epochs, adversary_epochs):
    trial = started(store, stage(single_label(), method, {method: {"period": period}}, epochs=4, batch_size=96))
    moved = {trial.method.network: [], trial.method.adversary: []}
    for step in range(8):
        before = {module: flat(module) for module in moved}
        trial.advance()
        for module, epochs in moved.items():
            epochs += [step // 2] * (not torch.equal(flat(module), before[module]))
    assert list(moved.values()) == [sorted(2 * classifier_epochs), sorted(2 * adversary_epochs)]


def test_in_a_run_of_few_epochs_the_classifier_still_follows_the_adversary(store):
    trial = started(store, stage(single_label(), "confusion", epochs=2, batch_size=48))
    turns = ["confusion" in trial.method.update(trial.context.batch(trial.sampler, step)) for step in range(8)]
    assert turns == [True] * 2 + [False] * 4 + [True] * 2


def test_a_reversal_step_is_the_published_update(store):
    trial = started(store, stage(single_label(), "reversal", {"reversal": {"alpha": 0.5}}, optimizer="sgd", lr=1))
    batch, parameters = first_batch(trial), list(trial.method.network.parameters())
    logits = trial.method.network(batch.images)
    for_class = torch.autograd.grad(F.cross_entropy(logits, batch.labels), parameters, retain_graph=True)
    for_domain = torch.autograd.grad(F.cross_entropy(trial.method.adversary(logits), batch.bias), parameters)
    expected = [
        parameter - (own - (own * opposed).sum() / opposed.norm() ** 2 * opposed - 0.5 * opposed)
        for parameter, own, opposed in zip(parameters, for_class, for_domain, strict=True)
    ]
    trial.advance()
    torch.testing.assert_close(parameters, expected)


def test_discriminative_rules(store):
    data = single_label({(0, 0): 45, (1, 0): 5, (0, 1): 5, (1, 1): 45})
    method = started(store, stage(data, "discriminative")).method
    scores = method.infer(torch.tensor([[0.72, 0.12, 0.07, 0.09], [0.63, 0.27, 0.01, 0.09]]).log(), None)
    predictions = {rule: by_class.argmax(1).tolist() for rule, by_class in scores.items()}
    assert predictions == {"sum": [0, 0], "": [0, 1], "prior_max": [1, 1]}


def test_discriminative_trains_on_the_joint_label(store):
    trial = started(store, stage(single_label(), "discriminative"))
    batch = first_batch(trial)
    probabilities = trial.method.network(batch.images).softmax(1)
    expected = -torch.stack(
        [p[2 * d + y] for p, y, d in zip(probabilities, batch.labels, batch.bias, strict=True)]
    ).log()
    torch.testing.assert_close(trial.method.losses(batch)["classification"], expected.mean())


def test_multi_label_discriminative_targets_only_the_own_domain(store):
    trial = started(store, stage(multi_label(), "discriminative"))
    batch = first_batch(trial)
    targets = torch.cat([batch.labels * (batch.bias[:, None] == domain) for domain in (0, 1)], 1)
    expected = F.binary_cross_entropy(trial.method.network(batch.images).sigmoid(), targets.float())
    torch.testing.assert_close(trial.method.losses(batch)["classification"], expected)


def test_rba_multipliers():
    violations = np.array([[80, 20]]) @ bounds(np.array([0.5, 0.5]), 0.05)
    assert violations[0] == pytest.approx([-35, 25])
    assert raised(np.zeros((1, 2)), violations, 3)[0] == pytest.approx([0, 75])


def test_rba_leaves_predictions_within_the_margin_alone():
    scores = np.log(np.tile([[0.9, 0.1], [0.2, 0.8]], (10, 1)))
    assert np.array_equal(reduce_bias_amplification(scores, np.repeat([0, 1], 10), 0.05), scores)


@pytest.mark.parametrize(("images", "domains", "scale"), [(400, 2, 1), (20_000, 2, 1), (4000, 2, 20), (4000, 3, 0.3)])
def test_rba_brings_each_class_to_the_margin_at_any_size_and_confidence(images, domains, scale):
    rng = np.random.default_rng(images)
    label, domain = rng.integers(0, 6, images), np.arange(images) % domains
    leaning = np.arange(6) % domains == domain[:, None]
    scores = scale * (2 * np.eye(6)[label] + 2 * leaning + rng.normal(size=(images, 6)))

    def worst_excess(predicted):
        return max(abs((domain[predicted == c] == d).mean() - 1 / domains) for c in range(6) for d in range(domains))

    adjusted = reduce_bias_amplification(scores, domain, 0.05).argmax(1)
    assert worst_excess(scores.argmax(1)) > 0.3
    assert worst_excess(adjusted) < 0.06
    assert (adjusted == label).mean() > (scores.argmax(1) == label).mean()


def test_independent_trains_only_the_own_head():
    logits = torch.tensor([[[2.0, 0], [-1, 2]]], requires_grad=True)
    loss = F.cross_entropy(own_head(logits, torch.tensor([0])), torch.tensor([0]))
    loss.backward()
    assert loss.item() == pytest.approx(0.126928)
    assert logits.grad[0, 0].all() and not logits.grad[0, 1].any()


def test_independent_rules(store):
    method = started(store, stage(single_label(), "independent")).method
    scores = method.infer(torch.tensor([[2.0, 0, -1, 2]]), np.array([0]))
    assert (scores["known_domain"].tolist(), scores[""].tolist()) == ([[2, 0]], [[1, 2]])


@pytest.mark.parametrize("method", ["independent", "discriminative"])
def test_outputs_of_a_domain_without_training_images_decide_nothing(store, method):
    trained = started(store, stage(single_label(ONE_DOMAIN), method)).method
    scores = trained.infer(torch.tensor([[9.0, 0, 0, 1]]), np.array([0]))
    assert all(by_class.argmax() == 1 for rule, by_class in scores.items() if rule != "sum")


@pytest.mark.parametrize("method", ["discriminative", "independent"])
def test_one_training_scores_every_rule(store, method):
    metrics = record(store, stage(single_label(), method, normalize="train")).metrics
    for split in ("val", "test", "oracle_test"):
        scored = {name.partition(".")[2] for name in metrics if name.startswith(f"{split}_bias_amplification")}
        assert scored == {"", *METHODS[method].rules}


@pytest.mark.parametrize(("method", "rule"), [("independent", "known_domain"), ("discriminative", "rba")])
def test_a_rule_that_reads_bias_labels_skips_a_split_without_them(store, method, rule):
    metrics = record(store, stage(single_label(val_has_bias=False), method, steps=2)).metrics
    assert f"test_overall.{rule}" in metrics and f"val_overall.{rule}" not in metrics


@pytest.mark.parametrize("method", ["sampling", "confusion", "reversal", "discriminative", "independent"])
def test_learns_a_multi_label_task(store, method):
    found = record(store, stage(multi_label(), method, steps=240, eval_every=240, head="two_layer"))
    assert found.metrics["test_weighted_map"] > 0.6  # chance is 0.35
    rules = METHODS[method].rules_on(multi_label().load_task(store))
    assert {name.partition(".")[2] for name in found.metrics} == {"", *rules}
