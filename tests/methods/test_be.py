import numpy as np
import pytest
import torch

from orbis_ray.errors import StageError
from orbis_ray.methods.be import elected, masked_cross_entropy
from orbis_ray.store.entries import Store
from tests.method_trials import refusal, stage_on_digits
from tests.stages import build, record, trial_spec

BRIEF = {"be": {"steps": 150, "voters": 3, "threshold": 0.8}}


def test_election():
    confidences = np.array([[0.995, 0.995, 0.991, 0.5, 0.2], [0.99, 0.99, 0.99, 1, 1]], np.float32).T
    assert elected(confidences, 0.99, 3).tolist() == [True, False]


def test_loss_is_the_mean_over_members_and_zero_without_any():
    chance = torch.tensor([-1.0, -2, -3]).exp()
    logits, labels = torch.stack([chance, 1 - chance], 1).log(), torch.zeros(3, dtype=torch.long)
    assert masked_cross_entropy(logits, labels, torch.tensor([True, False, True])).item() == pytest.approx(2)
    assert masked_cross_entropy(logits, labels, torch.zeros(3, dtype=torch.bool)).item() == 0


def test_one_stage_of_voters_serves_a_data_set_rho_and_seed(store):
    def voters(method="lff+be", settings=None, **recipe):
        return stage_on_digits(store, method, settings, **recipe).earlier["be.voters"]

    assert {
        voters("disent+be", decay=0.5, decay_after=0.2),
        voters("lff+be+orbis", {"orbis": {"lambda": 0.3}, "lff": {"ema": 0.2}}),
        voters("lff+be+pseudolabel", {"be": {"threshold": 0.9, "votes": 4}}),
        voters(steps=50_000, eval_every=7, select="val_balanced"),
        voters(steps=None, epochs=3),
    } == {voters()}
    assert len({voters(), voters(seed=1), voters(rho=0.01), voters(lr=0.1), voters(settings={"be": {"steps": 9}})}) == 5


def test_voters_differ_and_elect_mostly_aligned_images(store):
    stage = stage_on_digits(store, "lff+be", BRIEF, steps=1)
    found = record(store, stage).notes["elected"]
    confidences = store[stage.earlier["be.voters"]].array("confidences")
    assert confidences.shape == (3, 1000) and len(np.unique(confidences, axis=0)) == 3
    assert found["conflicting"] / 50 < 0.25 and (sum(found["by_class"]) - found["conflicting"]) / 950 > 0.75


def test_lff_with_be_agrees_in_lockstep_and_alone(store, tmp_path):
    stages = [stage_on_digits(store, method, BRIEF, steps=20) for method in ("lff+be", "lff+be+orbis", "lff")]
    together = build(Store(str(tmp_path)), *stages)
    assert [entry.digests for entry in together] == [build(store, stage)[0].digests for stage in stages]
    assert len({entry.digests["weights.safetensors"] for entry in together}) == 3


def test_an_empty_election_says_how_confident_the_voters_were(store):
    with pytest.raises(StageError, match=r"elected no image: after 2 steps.* is 0\.1\d\d.*Raise be.steps"):
        build(store, stage_on_digits(store, "lff+be", {"be": {"steps": 2}}))


def test_refusals():
    assert "vanilla has none" in refusal("vanilla+be")
    assert "Accepted: 1 to 5" in refusal("lff+be", {"be": {"votes": 6}})


def test_the_hosts_q_reaches_the_voters():
    def voters_q(**settings):
        (voters,) = trial_spec("lff+be", settings).earlier().values()
        return voters.method.settings.q

    assert (voters_q(), voters_q(lff={"q": 0.3}), voters_q(lff={"q": 0.3}, be={"q": 1})) == (0.7, 0.3, 1)


def test_each_voter_is_a_stage_that_a_larger_committee_reuses(store):
    def voters(count):
        stage = stage_on_digits(store, "lff+be", {"be": {"voters": count}})
        (gathering,) = (need for need in stage.needs if need.ref == stage.earlier["be.voters"])
        return list(gathering.earlier.values())

    assert len(set(voters(5))) == 5
    assert voters(5)[:3] == voters(3)
