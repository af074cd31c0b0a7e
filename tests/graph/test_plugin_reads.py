"""What a plug-in reads is part of its trials' keys."""

import json
import linecache
import sys
import uuid
from pathlib import Path

import pytest

from orbis_ray.errors import InputError
from orbis_ray.graph import reads
from orbis_ray.spec.notebook import plugin_file
from tests.sweeps import ENVIRONMENT, brief, run, summary, write_sweep

PLUGIN = """
import functools, importlib, os, pathlib, sys
from orbis_ray.training.method import Method
HERE = pathlib.Path(__file__).parent
{on_import}
class Scaled(Method):
    name = "scaled"
    def losses(self, batch):
        return {{"classification": super().losses(batch)["classification"] * float({scale})}}
"""


def sweep_with(folder, scale, on_import=""):
    (plugin := folder / f"plugin_{uuid.uuid4().hex}.py").write_text(PLUGIN.format(scale=scale, on_import=on_import))
    return brief({"train.steps": 2}, plugins=[str(plugin)], grid={"method": ["vanilla", "scaled"]})


def loss(outcome):
    results = outcome.results
    plain, scaled = (results.record(row).curve[0]["loss.classification"] for row in results.plan.rows)
    return round(scaled / plain), outcome.counts.trained


def test_a_file_that_is_opened_in_training_retrains_its_plug_in_alone_and_undoing_the_edit_retrains_nothing(tmp_path):
    sweep = sweep_with(tmp_path, "(HERE / 'log').write_text('a') * (HERE / 'scale').read_text()")
    for scale, trained in [(2, 2), (2, 0), (3, 1), (3, 0), (2, 0)]:
        (tmp_path / "scale").write_text(str(scale))
        assert loss(run(sweep, tmp_path / "out")) == (scale, trained)


def test_a_file_that_appears_in_a_listed_folder_retrains(tmp_path):
    (tmp_path / "rules").mkdir()
    sweep = sweep_with(tmp_path, "len(list((HERE / 'rules').glob('*')))")
    for count, trained in [(1, 2), (2, 1), (2, 0)]:
        (tmp_path / f"rules/{count}").touch()
        assert loss(run(sweep, tmp_path / "out")) == (count, trained)


def test_a_file_that_was_asked_for_retrains_when_it_appears_and_a_folder_of_its_own_making_does_not(tmp_path):
    makes_logs = "(os.path.exists(HERE / 'logs') or os.makedirs(HERE / 'logs') or 1)"
    sweep = sweep_with(tmp_path, f"{makes_logs} * (3 if (HERE / 'flag').exists() else 2)")
    assert [loss(run(sweep, tmp_path / "out")) for _ in range(2)] == [(2, 2), (2, 0)]
    (tmp_path / "flag").touch()
    assert loss(run(sweep, tmp_path / "out")) == (3, 1)


def test_a_module_that_is_loaded_late_is_keyed(tmp_path):
    late = f"late_{uuid.uuid4().hex}"
    sweep = sweep_with(tmp_path, f"importlib.import_module('{late}').SCALE")
    for scale, trained in [(2, 2), (30, 1), (30, 0)]:
        (tmp_path / f"{late}.py").write_text(f"SCALE = {scale}")
        assert loss(run(sweep, tmp_path / "out")) == (scale, trained)
        sys.modules.pop(late, None)
        reads.later.clear()  # as in a new process


def test_what_is_read_on_import_is_keyed_and_no_value_is_stored(tmp_path, monkeypatch):
    on_import = "SCALE = (HERE / 'scale').read_text(); SECRET = os.getenv('OUR_PASSWORD')"
    sweep = sweep_with(tmp_path, "SCALE", on_import)
    (tmp_path / "scale").write_text("2")
    monkeypatch.setenv("OUR_PASSWORD", "hunter2")
    assert loss(run(sweep, tmp_path / "out")) == (2, 2)
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())

    def reused(password):
        options = {"env": ENVIRONMENT | {"OUR_PASSWORD": password}}
        return summary(write_sweep(tmp_path / "s.yaml", sweep), "--out", tmp_path / "out", "--dry-run", **options)[
            "reused"
        ]

    assert (reused("hunter2"), reused("other")) == (2, 1)
    (tmp_path / "scale").write_text("3")
    assert reused("hunter2") == 1
    with pytest.raises(InputError, match=r"scale has changed .* Start Python again"):
        run(sweep, tmp_path / "out")


CELLS = [
    "import numpy as np, wsgiref.util\nfrom orbis_ray.settings import Positive, Settings",
    "from orbis_ray.training.method import Method",
    "class Mine(Settings):\n    factor: Positive = 1.0",
    "def scaled(loss):\n    return loss * SCALE * float(ONES.mean()) * bool(wsgiref.util.guess_scheme({}))",
    "class Scaled(Method):\n    name = 'scaled'\n    times = 1\n    Settings = Mine\n    def losses(self, batch):\n"
    "        loss = super().losses(batch)['classification']\n"
    "        return {'classification': scaled(loss) * self.times}",
    "class Derived(Scaled):\n    name = 'derived'",
    "SCALE, ONES, loss, batch = 2, np.ones(2), object(), object()",
]


def test_a_class_from_a_notebook_is_keyed_by_what_it_refers_to(tmp_path, monkeypatch):
    notebook = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    for number, cell in enumerate(CELLS):
        monkeypatch.setitem(linecache.cache, f"<cell {number}>", (0, None, cell.splitlines(True), ""))
        exec(compile(cell, f"<cell {number}>", "exec"), vars(notebook))

    def outcome():
        plugins = [plugin_file(kind, str(tmp_path)) for kind in (notebook.Scaled, notebook.Derived)]
        assert "import wsgiref.util" in Path(plugins[0]).read_text()
        return loss(run(brief({"train.steps": 2}, plugins=plugins, grid={"method": ["vanilla", "scaled"]}), tmp_path))

    assert outcome() == (2, 2)
    notebook.unrelated = json
    assert outcome() == (2, 0)
    notebook.SCALE = 3
    assert outcome() == (3, 1)
    notebook.Scaled.times = 2
    assert outcome() == (6, 1)
    notebook.SCALE = object()
    with pytest.raises(InputError, match="refers to SCALE"):
        outcome()
