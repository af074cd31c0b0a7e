"""Every method, add-on and finder in the registry, each in a trial that takes a few steps."""

from dataclasses import replace

from orbis_ray.methods import METHODS
from orbis_ray.training.estimator import Estimator
from orbis_ray.training.finder import Finder
from orbis_ray.training.method import AddOn
from tests.stages import trial_spec

ADDONS = [name for name in METHODS.names() if issubclass(METHODS[name], AddOn) and name != "thresholds"]
"""The add-ons that act in training."""
FINDERS = [name for name in METHODS.names() if issubclass(METHODS[name], Finder)]
ESTIMATORS = [name for name in METHODS.names() if issubclass(METHODS[name], Estimator)]
HOSTS = [
    "vanilla",
    *(name for name in METHODS.names() if name not in (*ADDONS, *FINDERS, *ESTIMATORS, "vanilla", "thresholds")),
]

# Only what makes a component too slow, or leaves it idle, in a run of a few steps.
BRIEF = {
    "be": {"steps": 10, "voters": 3, "threshold": 0.1},
    "dfr": {"c": [10, 1], "fits": 1},
    "fixmatch": {"mu": 1, "threshold": 0.1},
}
# BatchNorm, augmentation and a schedule give a lost piece of state or a shared stream somewhere to show.
STATEFUL = {"model": "cnn", "steps": 9, "eval_every": 5, "batch_size": 24, "augment": "shift_flip", "decay": 0.5}


def spec_of(method, settings=BRIEF, **recipe):
    """With each component's own defaults for `digits`, under `settings`."""
    own = {}
    for name in method.split("+"):
        defaults = METHODS[name].defaults("digits", {})
        own[name] = {key.partition(".")[2]: value for key, value in defaults.items() if key.startswith(f"{name}.")}
        own[name] |= settings.get(name, {})
    spec = trial_spec(method, own, **recipe)
    if spec.backbone.name == "cnn":
        spec = replace(spec, backbone=type(spec.backbone)(spec.backbone.Settings(widths=(4, 16))))
    return spec


def is_allowed(method):
    spec = spec_of(method)
    return not any(part.kind.refusal(part.settings, spec) for part in spec.parts)


def first_host(addon):
    return next(host for host in HOSTS if is_allowed(f"{host}+{addon}"))


COMPONENTS = [
    *HOSTS,
    *(f"{first_host(addon)}+{addon}" for addon in ADDONS),
    *(f"groupdro+{finder}" for finder in FINDERS),
]
