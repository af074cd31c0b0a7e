"""A trial on `digits` that a test can step and look inside."""

from orbis_ray.training.shared import Shared
from orbis_ray.training.stage import TrainStage
from tests.stages import build, digits, trial_spec


def stage_on_digits(store, method, settings=None, rho=0.05, **recipe):
    return TrainStage(trial_spec(method, settings, **recipe), *digits(store, rho))


def started(store, stage, shared=None):
    for need in stage.needs:
        build(store, need)
    trial = stage.start(store, shared or Shared())
    return trial, trial.context.batch(trial.sampler, 0)


def refusal(method, settings=None, **recipe):
    spec = trial_spec(method, settings, **recipe)
    return next(filter(None, (part.kind.refusal(part.settings, spec) for part in spec.parts)), None)


def copies(module):
    return [parameter.detach().clone() for parameter in module.parameters()]


def has_moved(module, before):
    return any(not now.equal(then) for now, then in zip(module.parameters(), before, strict=True))
