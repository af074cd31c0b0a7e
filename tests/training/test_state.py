"""What a plug-in keeps is checkpointed or refused at once, and nothing that it does reaches another trial."""

import enum
import itertools
import random
from collections import Counter, defaultdict, deque, namedtuple
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from orbis_ray.errors import StageError
from orbis_ray.training.method import AddOn, Method
from orbis_ray.training.spec import Part
from orbis_ray.training.stage import TrainStage
from orbis_ray.training.state.checkpoints import decode, encode
from orbis_ray.training.state.snapshot import Snapshot
from orbis_ray.training.state.stateful import Stateful
from tests.method_trials import run, started
from tests.stages import digits, trial_spec

Pair = namedtuple("Pair", "step value")


class Phase(enum.Enum):
    EARLY, LATE = range(2)


@dataclass(slots=True)
class Note:
    value: float


class Meter:
    def __init__(self, owner):
        self.owner, self.total, self.layer = owner, 0.0, torch.nn.BatchNorm1d(10)


class Hoarder(Method):
    """Every kind of state feeds the loss, so that losing any of them shows."""

    name = "hoarder"
    in_class_body = []  # noqa: RUF012

    def __init__(self, context, settings):
        super().__init__(context, settings)
        self.recent, self.seen, self.by_pair = deque(maxlen=3), set(), defaultdict(list)
        self.counts, self.meter, self.phase, self.teacher = Counter(), Meter(self), Phase.EARLY, None
        self.generators = np.random.default_rng(1), random.Random(2), torch.Generator(), np.random.RandomState(3)
        self.first = self.second = torch.zeros(())
        self.views = {parameter: parameter.data for parameter in self.network.parameters()}
        self.network.head.calls, self.act = 0, lambda logits: logits / 2
        self.scale = torch.nn.Parameter(torch.ones(()))
        self.slow = torch.optim.SGD([self.scale], 0.1, 0.9)

    def losses(self, batch):
        logits = self.outputs(batch)[1]
        self.recent.append(Pair(batch.step, logits.detach().mean(0)))
        self.seen.update(batch.rows.tolist())
        self.by_pair[batch.step % 2, "a"].append(Note(np.float32(batch.step)))
        self.counts.update(batch.labels.tolist())
        self.in_class_body.append(batch.step)
        self.meter.total += self.meter.layer(logits.detach()).abs().mean().item()
        self.first, self.second = self.first + 1, self.second + 2
        self.network.head.calls += 1
        self.context.data.labels.label[batch.rows[0]] = 0
        (self.scale * logits.detach().mean()).backward()
        if batch.step % 3 == 0:
            self.slow.step()
            self.slow.zero_grad()
        if batch.step == 2:
            self.phase, self.teacher = Phase.LATE, deepcopy(self.network.head)
            self.network.backbone.body[1].eval()
        numpy, python, tensors, legacy = self.generators
        figures = [
            *(len(self.seen), sum(note.value for note in self.by_pair[0, "a"]), self.counts[3], self.meter.total),
            *(numpy.random(), python.random(), torch.rand((), generator=tensors), legacy.rand(), self.phase.value),
            *(random.random(), np.random.rand(), len(self.in_class_body), self.first, self.second),
            *(self.network.head.calls, self.scale.item(), next(iter(self.views.values())).sum()),
            *(self.meter.layer.running_mean.sum(), self.teacher.weight.sum().item() if self.teacher else 0),
        ]
        shift = sum(pair.value for pair in self.recent) + torch.arange(10) * np.sin(sum(map(float, figures)))
        return {"classification": self.context.task.loss(self.act(logits) + shift, batch.labels).mean()}


class Vandal(Method):
    name = "vandal"

    def losses(self, batch):
        batch.images[:, :, 3:9, 3:9] = 0
        batch.images *= 0.9
        batch.raw.zero_()
        batch.labels[:4], batch.rows[:] = 0, 0
        context = self.context
        context.view_pairs(context.inputs["train"], self.sampler(), batch.step, "orbis/views").numpy()[:] = 0
        context.task.labels["val"].label[:] = 0
        return super().losses(batch)

    def sampler(self):
        return self.context.sampler("orbis/batches", np.arange(len(self.context.data)), 16)


class LateCutout(AddOn):
    name = "late_cutout"
    only_adds_loss = True

    def prepare(self, batch):
        return replace(batch, inputs=batch.images.mul_(0.5))

    def losses(self, batch):
        whole = self.host.outputs(batch)[1]
        batch.images[:, :, :6] = 0
        return {"agreement": (self.host.forward(batch.images)[1] - whole).square().mean()}


def stage_with(store, kind, host="vanilla", **recipe):
    spec = trial_spec(host, **{"steps": 8, "eval_every": 4, "batch_size": 16} | recipe)
    if kind:
        part = Part(kind, kind.Settings())
        spec = replace(spec, addons=(part,)) if issubclass(kind, AddOn) else replace(spec, method=part)
    return TrainStage(spec, digits(store)[0])


def test_every_kind_of_state_survives_a_checkpoint(store):
    stage = stage_with(store, Hoarder, model="cnn")
    straight = run(store, stage)
    run(store, stage.paused_after(1))
    assert stage.checkpoints(store).latest_step() == 4
    assert run(store, stage) == straight


def test_an_evaluation_leaves_each_submodule_in_its_mode(store):
    trial, _ = started(store, stage_with(store, Hoarder, model="cnn"))
    for _ in range(5):
        trial.advance()
    body = trial.method.network.backbone.body
    assert len(trial.curve) == 1
    assert (body[1].training, body[4].training, trial.method.meter.layer.training) == (False, True, True)


@pytest.mark.parametrize(
    ("step", "value", "message"),
    [
        (None, itertools.cycle([1]), r"odd.held\['it'\] is a cycle that a checkpoint cannot hold"),
        (0, (each for each in [1]), "is a generator"),
        (6, np.array([None]), "is a ndarray"),
        (6, lambda: 1, r"odd.held\['it'\] was set during training"),
    ],
)
def test_what_cannot_be_saved_is_refused_in_a_run_that_saves_nothing(store, step, value, message):
    class Odd(Method):
        name = "odd"

        def __init__(self, context, settings):
            super().__init__(context, settings)
            self.held = {"it": value if step is None else 0}

        def losses(self, batch):
            if batch.step == step:
                self.held["it"] = value
            return super().losses(batch)

    with pytest.raises(StageError, match=message):
        run(store, stage_with(store, Odd))
    assert run(store, stage_with(store, type("Listed", (Odd,), {"not_state": ("held",)})))[0]["steps"] == 8


def test_classes_stay_as_keys_and_members():
    def made():
        holder = Stateful()
        holder.scale, holder.kinds = {torch.nn.Linear: 1, (torch.nn.ReLU, 2): 2}, {torch.nn.Linear, 3}
        return holder

    saved, twin = made(), made()
    saved.scale[torch.nn.Linear], first = 5, Snapshot(saved).fixed
    twin.load_state_dict(decode(b"".join(encode(saved.state_dict()))))
    assert (twin.scale, twin.kinds) == (saved.scale, saved.kinds)
    saved.kinds.add(4)
    with pytest.raises(StageError, match="kinds was set during training"):
        Snapshot(saved).check_against(first)


def test_a_checkpoint_cannot_name_a_library_class():
    twin, saved = Stateful(), Stateful()
    saved.note = Note(1.0)
    state = decode(b"".join(encode(saved.state_dict())))
    state["state"][2]["note"][1] = "subprocess:Popen"
    with pytest.raises(StageError, match="subprocess:Popen"):
        twin.load_state_dict(state)


def test_edits_in_place_work_and_reach_no_neighbour(store):
    stages = [stage_with(store, Vandal), stage_with(store, LateCutout, "lff")]
    stages += [stage_with(store, None, host) for host in ("lff", "vanilla+orbis", "vanilla")]
    alone = [run(store, stage)[0] for stage in stages]
    assert run(store, *stages) == alone == run(store, *stages[::-1])[::-1]
    assert alone[0]["files"]["weights.safetensors"] != alone[-1]["files"]["weights.safetensors"]
    assert alone[1]["curve"][0]["loss.agreement"] > 0
