"""A trial on `digits` that a test can step and look inside."""

from orbis_ray.store.entries import array_bytes
from orbis_ray.training.shared import Shared
from orbis_ray.training.stage import TrainStage
from tests.stages import build, digits, no_progress, trial_spec


def stage_on_digits(store, method, settings=None, rho=0.05, **recipe):
    return TrainStage(trial_spec(method, settings, **recipe), *digits(store, rho))


def started(store, stage, shared=None):
    for need in stage.needs:
        build(store, need)
    trial = stage.start(store, shared or Shared())
    return trial, trial.context.batch(trial.sampler, 0)


def run(store, *stages):
    """Each stage's whole output but its timing, from one run side by side. Nothing is stored."""
    for stage in stages:
        for need in stage.needs:
            build(store, need)
    results = dict(TrainStage.run_together(stages, store, no_progress))
    for result in results.values():
        if isinstance(result, Exception):
            raise result
    return [comparable(results[stage]) for stage in stages]


def resumed(store, *stages):
    """`run`, stopped at the first evaluation and continued from the checkpoints."""
    paused = run(store, *(stage.paused_after(1) for stage in stages))
    assert [stage.checkpoints(store).latest_step() for stage in stages] == [each["steps"] for each in paused]
    found = run(store, *stages)
    for stage, start, whole in zip(stages, paused, found, strict=True):
        stage.tidy(store)
        assert start["steps"] < whole["steps"] or not start["steps"]
    return found


def comparable(output):
    files = {name: value if isinstance(value, bytes) else array_bytes(value) for name, value in output.files.items()}
    return {**output.meta, "seconds": None, "files": files}


def refusal(method, settings=None, **recipe):
    spec = trial_spec(method, settings, **recipe)
    return next(filter(None, (part.kind.refusal(part.settings, spec) for part in spec.parts)), None)


def copies(module):
    return [parameter.detach().clone() for parameter in module.parameters()]


def has_moved(module, before):
    return any(not now.equal(then) for now, then in zip(module.parameters(), before, strict=True))
