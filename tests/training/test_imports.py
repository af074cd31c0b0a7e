"""A key holds all that a stage imports, so what imports what decides what an edit retrains."""

import graphlib

from orbis_ray.graph.code import modules_used, parse_source
from tests.sweeps import ROOT


def test_the_files_of_training_import_in_no_circle():
    paths = ROOT.glob("orbis_ray/training/*.py")
    imports = {f"orbis_ray.training.{p.stem}": parse_source(p.read_bytes(), "orbis_ray.training")[1] for p in paths}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("orbis_ray.training.context") < order.index("orbis_ray.training.method")


def test_editing_hex_does_not_retrain_disent():
    plain, of_hex, of_disent = (modules_used((f"orbis_ray.methods.{name}",)) for name in ("vanilla", "hex", "disent"))
    assert [name for name in of_hex.keys() & of_disent.keys() - plain.keys() if ".methods." in name] == []
