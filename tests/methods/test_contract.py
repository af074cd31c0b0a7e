"""What every method and add-on in the registry must do. A new file in `orbis_ray/methods` joins by being there."""

import random
import subprocess
import sys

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


@pytest.mark.parametrize("method", [method for method in COMPONENTS if "orbis" not in method])
def test_composes_with_orbis_and_gives_the_same_bits_resumed_in_lockstep(store, stage_of, method):
    stages = [stage_of(f"{method}+orbis", BRIEF | {"orbis": {"lambda": 1.0}}, **STATEFUL), stage_of(method, **STATEFUL)]
    with_orbis, without = (run(store, stage)[0] for stage in stages)
    assert with_orbis["files"]["weights.safetensors"] != without["files"]["weights.safetensors"]
    for stage in stages:
        stage.is_released = True  # so they share each batch, which built-in code must then leave as it is
    assert resumed(store, *stages) == [with_orbis, without]


@pytest.mark.parametrize("addon", [addon for addon in ADDONS if addon != "orbis"])
def test_add_on_runs_on_methods_that_it_does_not_refuse(store, stage_of, addon):
    """On the hosts with unusual networks or updates, and on a sample of the others."""
    hosts = {"disent", "independent", "reversal", *random.Random(addon).sample(HOSTS, 4)}
    for method in filter(is_allowed, (f"{host}+{addon}" for host in sorted(hosts))):
        assert run(store, stage_of(method, steps=2, eval_every=2))[0]["metrics"]["test_overall"] > 0, method


def test_settings_and_needs_import_without_torch():
    program = (
        "import sys; from orbis_ray.methods import METHODS\n"
        "for name in METHODS.names(): METHODS[name].Settings(); METHODS[name].defaults('digits', {})\n"
        "assert not {'torch', 'sklearn', 'scipy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
