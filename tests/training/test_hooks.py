"""Finders, earlier trials and the add-ons' hooks."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from orbis_ray.errors import StageError
from orbis_ray.plugin import AddOn, Finder, Findings
from orbis_ray.training.spec import Part
from orbis_ray.training.stage import TrainStage
from orbis_ray.training.stored import StoredLabels, StoredTrial
from tests.method_trials import run, started
from tests.stages import build, digits, record, trial_spec


class Guesses(Finder):
    name = "guesses"

    def find(self, split):
        labels = self.context.task.labels[split]
        assert labels.bias is None and labels.aligned is None and not self.network.training
        logits = self.context.predict(self.network, self.context.inputs[split])
        guess = logits.argmax(1).numpy()
        return Findings(guess, guess != labels.label, -logits.amax(1).numpy())


class Mix(AddOn):
    name = "mix"

    def prepare(self, batch):
        return batch.mixed_with(batch.take(torch.arange(len(batch.rows)).roll(1)), torch.full(batch.rows.shape, 0.25))


class EvenRows(AddOn):
    name = "even_rows"

    def reweight(self, losses, batch):
        return losses * (batch.rows % 2 == 0)


def stage(store, method, finder=None, addon=None, **recipe):
    spec = trial_spec(method, **{"steps": 10, "eval_every": 5} | recipe)
    parts = [kind and Part(kind, kind.Settings()) for kind in (finder, addon)]
    return TrainStage(replace(spec, finder=parts[0], addons=(parts[1],) if addon else ()), digits(store)[0])


def test_a_method_sees_the_inferred_labels_and_metrics_the_true_ones(store):
    inferred, true = stage(store, "groupdro", Guesses), stage(store, "groupdro")
    trial, batch = started(store, inferred)
    found, labels = Findings.load(store[inferred.finder], "train"), trial.context.true_task.labels["train"]
    assert batch.bias.tolist() == found.bias[batch.rows].tolist() != labels.bias[batch.rows].tolist()
    with trial.context.showing_tests():
        assert trial.context.task.labels["test"].bias is None
    trials = [StoredTrial(build(store, each)[0], StoredLabels(store)) for each in (inferred, true)]
    sizes = [[group.count for group in each.groups(each.stored.step)] for each in trials]
    assert sizes[0] == sizes[1] and inferred.ref != true.ref
    note, hits = store[inferred.finder].meta["notes"]["finder"]["train"], found.conflicting[~labels.aligned].sum()
    assert (note["precision"], note["recall"]) == pytest.approx((hits / found.conflicting.sum(), hits / 50))


def test_one_finder_serves_every_method_and_is_in_no_key_that_it_does_not_change(store):
    assert len({stage(store, method, Guesses).finder for method in ("groupdro", "end", "vanilla", "dfr")}) == 1
    plain = stage(store, "vanilla")
    assert stage(store, "vanilla", Guesses, select="val_inferred").ref == plain.ref
    assert [need.ref for need in stage(store, "vanilla", Guesses).needs] == [need.ref for need in plain.needs]
    assert stage(store, "dfr", Guesses).earlier["base"] == plain.ref
    build(store, stage(store, "vanilla", Guesses, select="val_inferred"))


def test_a_later_trial_starts_from_the_checkpoint_that_the_rule_chooses(store):
    specs = (trial_spec("vanilla+distill", steps=4, select=rule) for rule in ("val_overall", "last"))
    chosen, last = (TrainStage(spec, digits(store)[0]) for spec in specs)
    assert chosen.ref != last.ref and all(record(store, each).fixed_select for each in (chosen, last))
    assert not stage(store, "jtt", select="val_overall").fixes_select


def test_mixing_blends_inputs_and_losses_alike(store):
    trial, batch = started(store, stage(store, "vanilla", addon=Mix))
    mixed = trial.addons[0].prepare(batch)
    torch.testing.assert_close(mixed.inputs, 0.25 * batch.inputs + 0.75 * batch.inputs.roll(1, 0))
    soft = 0.25 * F.one_hot(batch.labels, 10) + 0.75 * F.one_hot(batch.labels.roll(1), 10)
    expected = F.cross_entropy(trial.method.network(mixed.inputs), soft)
    torch.testing.assert_close(trial.method.losses(mixed)["classification"], expected)
    with pytest.raises(StageError, match="lff needs each one's own label"):
        run(store, stage(store, "lff", addon=Mix))


def test_an_add_on_reweights_its_hosts_losses(store):
    trial, batch = started(store, stage(store, "vanilla", addon=EvenRows, label_smoothing=0.2))
    even = batch.rows % 2 == 0
    logits = trial.method.network(batch.inputs)[even]
    expected = F.cross_entropy(logits, batch.labels[even], reduction="sum", label_smoothing=0.2) / len(even)
    torch.testing.assert_close(trial.method.losses(batch)["classification"], expected)
