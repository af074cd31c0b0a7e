"""The optimisers and schedules against torch's own, and the quick and the thrifty step against the plain one."""

import copy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from orbis_ray.models.backbone import BACKBONES, Backbone
from orbis_ray.training.memory import recomputing
from orbis_ray.training.settings import TrainSettings
from orbis_ray.training.shared import Shared
from orbis_ray.training.stage import TrainStage, estimated_memory
from tests.method_trials import run, started
from tests.stages import digits, trial_spec
from tests.two_domains import vectors


def test_the_modern_recipe_equals_a_plain_torch_loop(store):
    recipe = {"optimizer": "adamw", "lr": 0.01, "backbone_lr": 0.002, "weight_decay": 0.5, "clip": 0.1}
    spec = trial_spec("vanilla", steps=6, schedule="cosine", label_smoothing=0.1, **recipe)
    trial, _ = started(store, TrainStage(spec, vectors()), shared := Shared())
    network = copy.deepcopy(trial.method.network)
    groups = [
        {"params": [p for p in part.parameters() if p.ndim == ndim], "lr": lr, "weight_decay": 0.5 * (ndim - 1)}
        for part, lr in ((network.backbone, 0.002), (network.head, 0.01))
        for ndim in (1, 2)
    ]
    optimizer = torch.optim.AdamW(groups)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 6)
    for step in range(6):
        batch = trial.context.batch(trial.sampler, step)
        optimizer.zero_grad()
        F.cross_entropy(network(batch.inputs), batch.labels, label_smoothing=0.1).backward()
        assert nn.utils.clip_grad_norm_(network.parameters(), 0.1) > 0.1
        optimizer.step()
        schedule.step()
        trial.advance()
        shared.end_step()
    torch.testing.assert_close(trial.method.network.state_dict(), network.state_dict())


def test_warm_up_and_the_linear_schedule():
    train = TrainSettings(schedule="linear", warmup="20%")
    assert [train.lr_factor(step, 10) for step in (0, 1, 2, 6, 9)] == [0.5, 1, 1, 0.5, 0.125]


def test_settings_without_effect_are_in_no_key():
    plain = TrainSettings().describe()
    assert not {"schedule", "warmup", "clip", "label_smoothing", "backbone_lr"} & plain.keys()
    assert TrainSettings(backbone_lr=1e-3, decay_every=0.5).describe() == plain != TrainSettings(warmup=0.1).describe()
    assert TrainSettings(schedule="cosine", decay=0.5).describe() == TrainSettings(schedule="cosine").describe()


def test_a_probes_closed_form_and_separate_backward_passes_give_autograds_gradient(store):
    probe = TrainStage(trial_spec("vanilla", model="linear"), vectors())
    for stage in (probe, TrainStage(trial_spec("vanilla+orbis", {"orbis": {"lambda": 1}}), *digits(store))):
        trial, batch = started(store, stage)
        method = trial.method
        assert method.is_linear_probe == (stage is probe)
        terms, gradients = method.loss_gradients(batch)
        method.forget_outputs()
        expected = method.losses(batch) | trial.context.addon_losses(batch)
        torch.testing.assert_close(terms, expected)
        torch.testing.assert_close(gradients, method.optimizer.gradients(sum(expected.values())))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 1), nn.BatchNorm2d(8), nn.Dropout(), nn.Conv2d(8, 3, 1))

    def forward(self, maps):
        return maps + self.layers(maps)


class Residual(Backbone):
    name = "residual"

    def build(self, size):
        return nn.Sequential(nn.Sequential(Block(), Block()), nn.Flatten())


def test_recomputing_changes_no_bit(store):
    spec = replace(trial_spec("lff+orbis", steps=3, eval_every=3), backbone=Residual(Residual.Settings()))
    plain, thrifty = (TrainStage(spec, *digits(store)) for _ in range(2))
    thrifty.recomputes = True
    assert run(store, thrifty) == run(store, plain)


def test_recomputing_keeps_only_each_blocks_input():
    network, kept = Residual(None).build(4), []
    with recomputing([network]), torch.autograd.graph.saved_tensors_hooks(lambda each: kept.append(each), id):
        network(torch.rand(2, 3, 4, 4, requires_grad=True))
    assert [each.shape[1] for each in kept if each.numel()] == [3, 3]


def test_the_estimate_counts_what_is_held_at_once(store):
    def memory(method):
        backbone = BACKBONES["resnet18"]
        return estimated_memory(replace(trial_spec(method), backbone=backbone(backbone.Settings())), digits(store)[0])

    plain = memory("vanilla")
    assert plain.weights == pytest.approx(16 * 11.18e6, rel=0.01)
    ratios = [memory(method).activations / plain.activations for method in ("lff", "lff+orbis", "disent+simsiam")]
    assert ratios == pytest.approx([1, 2, 4])
