"""Stored loss curves, which notice when built-in arithmetic changes while its version in keys does not.

`python -m tests.curves` stores those of new cases, and of cases whose versions were raised in `graph/versions.py`.
"""

import json
import sys
import tempfile
from pathlib import Path

import pytest

from orbis_ray.graph.code import versions
from orbis_ray.models.weights import load_weights
from orbis_ray.store.entries import Ref, Store
from orbis_ray.training.stage import TrainStage
from tests import sweeps
from tests.components import COMPONENTS, STATEFUL, spec_of
from tests.probes import PROBES
from tests.stages import build, digits
from tests.two_domains import multi_label, vectors

FOLDER = Path(__file__).parent / "stored_curves"
_SHORT = STATEFUL | {"steps": 6, "eval_every": 3}
_RECIPES = {
    "mlp": {"model": "mlp", "augment": "resized_crop", "normalize": "train", "head": "two_layer"},
    "sgd": {"optimizer": "sgd", "lr": 0.05, "weight_decay": 0.01, "schedule": "linear", "augment": "views"},
    "adamw": {"optimizer": "adamw", "weight_decay": 1.0, "schedule": "cosine", "warmup": 0.3, "backbone_lr": 3e-4},
    "smoothed": {"label_smoothing": 0.1, "clip": 0.1, "optimizer": "sgd", "lr": 0.5, "freeze": "early"},
    "multi_label": {},
    "vectors": {"model": "linear", "normalize": "train", "lr": 0.03},
}
CASES = [*COMPONENTS, *_RECIPES, "open_set", *PROBES]


def measured(store, case):
    """The versions in force, and the losses of every stage that trains, with the size of the weights at its end."""
    if case in PROBES:
        modules, probe = PROBES[case]
        return {"versions": versions(modules), "curve": [probe()]}
    if case == "open_set":
        return _through_the_planner(store)
    data = {"multi_label": (multi_label(),), "vectors": (vectors(),)} if case in _RECIPES else {}
    spec = spec_of("vanilla" if case in _RECIPES else case, **_SHORT | _RECIPES.get(case, {}))
    stage = TrainStage(spec, *data.get(case) or digits(store))
    build(store, stage)
    stages = list(_with_needs(stage))
    curve = [_figures(store[each.ref]) for each in stages if isinstance(each, TrainStage)]
    return {"versions": versions(tuple(root for each in stages for root in each.code_roots())), "curve": curve}


def _with_needs(stage):
    for need in stage.needs:
        yield from _with_needs(need)
    yield stage


def _figures(entry):
    points = entry.meta["curve"]
    losses = {f"{name}@{point['step']:.0f}": point[name] for point in points for name in point if name[:5] == "loss."}
    size = sum(value.double().abs().sum().item() for value in load_weights(entry).values())
    return {name: float(f"{value:.7g}") for name, value in (losses | {"weights": size}).items()}


def _through_the_planner(store):
    """SimCLR, embedding, selection and ORBIS."""
    settings = {"method": "vanilla+orbis", "orbis.lambda": 1.0, "train.steps": 6, "train.eval_every": 3}
    results = sweeps.run(sweeps.brief(settings, seeds=1), store.out).results
    (key,) = results.records
    roots = tuple(f"orbis_ray.{name}" for name in ("planning.pools", "training.stage", "methods.orbis"))
    return {"versions": versions(roots), "curve": [_figures(results.store[Ref("trials", key)])]}


def stored(case):
    path = FOLDER / f"{case}.json"
    return json.loads(path.read_text()) if path.exists() else None


def agrees(curve, other):
    """Within what processors and releases of torch differ by."""
    return curve == [pytest.approx(figures, rel=1e-3, abs=1e-4) for figures in other]


def regenerate(force=False):
    """Store each case's curve, but stop at those that have changed under unchanged versions."""
    FOLDER.mkdir(exist_ok=True)
    changed = []
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            now, before = measured(Store(folder), case), stored(case)
            if force or not before or before["versions"] != now["versions"]:
                (FOLDER / f"{case}.json").write_text(json.dumps(now) + "\n")
            elif not agrees(now["curve"], before["curve"]):
                changed.append(case)
    for path in FOLDER.glob("*.json"):
        if path.stem not in CASES:
            path.unlink()
    if changed:
        sys.exit(f"These train differently now: {', '.join(changed)}. Raise a version in orbis_ray/graph/versions.py.")


if __name__ == "__main__":
    regenerate(force="--force" in sys.argv)  # forcing is for arithmetic that no release has had yet
