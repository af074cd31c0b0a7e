"""What every method and add-on in the registry must do. A new file in `orbis_ray/methods` joins by being there."""

import subprocess
import sys
from itertools import product

import pytest

from orbis_ray.training.stage import TrainStage
from tests.components import ADDONS, BRIEF, COMPONENTS, HOSTS, STATEFUL, is_allowed, spec_of
from tests.method_trials import resumed, run
from tests.stages import digits, record


@pytest.fixture(scope="module")
def stage_of(store):
    data, pool = digits(store)
    return lambda *arguments, **recipe: TrainStage(spec_of(*arguments, **recipe), data, pool)


def scores(found):
    return [{name: value for name, value in point.items() if name.startswith("test_")} for point in found.curve]


@pytest.mark.parametrize("method", COMPONENTS)
def test_learns_and_differs_from_plain_training(store, stage_of, method):
    settings = BRIEF | {"be": {"steps": 100, "voters": 3, "threshold": 0.5}, "fixmatch": {"mu": 1}}
    recipe = {"settings": settings, "steps": 120, "eval_every": 60, "lr": 3e-3}
    found = record(store, stage_of(method, **recipe))
    assert found.metrics["test_conflict_balanced"] > 0.3  # chance is 0.1
    for plainer in {"vanilla", method.partition("+")[0]} - {method}:
        assert scores(found) != scores(record(store, stage_of(plainer, **recipe)))


@pytest.mark.parametrize("method", COMPONENTS)
def test_resumes_bit_identically(store, stage_of, method):
    stage = stage_of(method, **STATEFUL)
    straight = run(store, stage)
    assert resumed(store, stage) == straight


@pytest.mark.parametrize("method", [method for method in COMPONENTS if "orbis" not in method])
def test_composes_with_orbis_and_agrees_in_lockstep_and_alone(store, stage_of, method):
    stages = [stage_of(f"{method}+orbis", BRIEF | {"orbis": {"lambda": 1.0}}, **STATEFUL), stage_of(method, **STATEFUL)]
    with_orbis, without = (run(store, stage)[0] for stage in stages)
    assert with_orbis["files"]["weights.safetensors"] != without["files"]["weights.safetensors"]
    assert run(store, *stages) == [with_orbis, without]


@pytest.mark.parametrize("addon", ADDONS)
def test_add_on_runs_on_every_method_that_it_does_not_refuse(store, stage_of, addon):
    allowed = [method for method in map("+".join, product(HOSTS, [addon])) if is_allowed(method)]
    for method in allowed:
        assert run(store, stage_of(method, steps=2, eval_every=2))[0]["metrics"]["test_overall"] > 0, method


def test_settings_and_needs_import_without_torch():
    program = (
        "import sys; from orbis_ray.methods import METHODS\n"
        "for name in METHODS.names(): METHODS[name].Settings(); METHODS[name].defaults('digits', {})\n"
        "assert not {'torch', 'sklearn', 'scipy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
