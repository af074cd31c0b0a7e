"""Imports point one way."""

import pytest

from orbis_ray.graph.code import parse_source
from tests.sweeps import ROOT

LAYERS = ["cli", "execution", "planning", "search", "export", "tracking", "report", "results", "shortcuts", "scoring"]
LAYERS += ["spec", "methods", "openset", "copies", "embedding"]
LAYERS += ["training", "evaluation", "data", "models", "graph", "store"]
ONLY_IN = {"ray": {"execution"}, "optuna": {"search"}, "mlflow": {"tracking"}}


def test_every_package_has_its_place():
    assert {path.parent.name for path in ROOT.glob("orbis_ray/*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_only_from_below(layer):
    top = ("api", "tune") if layer == "cli" else ("api", "tune", "runner")
    above = [f"orbis_ray.{name}" for name in (*top, *LAYERS[: LAYERS.index(layer)])]
    barred = [*above, *(library for library, layers in ONLY_IN.items() if layer not in layers)]
    for path in (ROOT / "orbis_ray" / layer).rglob("*.py"):
        imported = parse_source(path.read_bytes(), ".".join(path.parent.relative_to(ROOT).parts))[1]
        assert [name for name in imported if f"{name}.".startswith(tuple(f"{each}." for each in barred))] == [], path


def test_no_two_modules_import_each_other():
    imports = {}
    for path in (ROOT / "orbis_ray").rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        imports[".".join(parts).removesuffix(".__init__")] = parse_source(path.read_bytes(), ".".join(parts[:-1]))[1]
    pairs = [(one, other) for one in imports for other in imports[one] if one < other and one in imports.get(other, ())]
    assert pairs == []
