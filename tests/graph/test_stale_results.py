"""A stored result is reused exactly while it is what running again would give."""

import os
import pickle
import shutil
import sys
import textwrap
import uuid
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from orbis_ray.errors import InputError
from orbis_ray.graph import libraries, reads
from orbis_ray.graph.code import code_digest
from orbis_ray.graph.moves import moved
from orbis_ray.graph.plugin_code import import_plugin
from orbis_ray.runner import Invocation, Options
from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.training.state.checkpoints import Checkpoints
from tests.sweeps import brief, command, forecast, invoke, run, write_sweep

PLUGIN = """
import functools, os, pathlib, subprocess, sys, tempfile
from safetensors.numpy import load_file, save_file
import numpy as np
from orbis_ray.plugin import Method, Settings
HERE = pathlib.Path(__file__).parent
{top}
class Paths(Settings):
    path: str = ""
    other: int = 0
class Mine(Method):
    name = "mine"
    Settings = Paths
    {body}
    def scale(self):
{scale}
    def losses(self, batch):
        loss = super().losses(batch)["classification"]
        return {{"classification": loss * float(self.scale()), "scale": loss.detach() * 0 + float(self.scale())}}
"""


def sweep_with(folder, scale, settings=(), top="", body="", **more):
    """A sweep whose method multiplies its loss by what the lines `scale` return, and reports that."""
    plugin = folder / f"plugin_{uuid.uuid4().hex}.py"
    plugin.write_text(PLUGIN.format(top=top, body=body, scale=textwrap.indent(textwrap.dedent(scale), " " * 8)))
    base = {"method": "mine", "train.steps": 2, "select": "last"} | dict(settings)
    return brief(base, plugins=[str(plugin)], **more)


def scales(outcome):
    results = outcome.results
    assert [row.error for row in results.plan.rows if row.error] == []
    return [results.record(row).curve[-1]["loss.scale"] for row in results.plan.rows], outcome.counts.trained


def write_scale(path, value):
    path.parent.mkdir(exist_ok=True)
    save_file({"w": np.float32([value])}, path)


def reasons(sweep, out):
    return list(forecast(sweep, out).stages["trials"].reasons)


def as_in_a_new_process():
    reads.later.clear()


@pytest.mark.parametrize("named_by", ["a setting", "a setting's folder", "depends_on"])
def test_a_file_that_compiled_code_reads_is_in_the_key(tmp_path, named_by):
    path = tmp_path / "weights/w.bin"
    settings = {"a setting": {"mine.path": str(path)}, "a setting's folder": {"mine.path": str(path.parent)}}
    body = "depends_on = ['weights']" if named_by == "depends_on" else ""
    scale = "return load_file(HERE / 'weights/w.bin')['w'][0]"
    sweep, out = sweep_with(tmp_path, scale, settings.get(named_by, {}), body=body), tmp_path / "out"
    write_scale(path, 2)
    assert [scales(run(sweep, out)) for _ in range(2)] == [([2], 1), ([2], 0)]
    write_scale(path, 3)
    assert reasons(sweep, out) == ["weights/w.bin changed" if named_by == "a setting" else "weights changed"]
    assert scales(run(sweep, out)) == ([3], 1)
    write_scale(path, 2)
    assert scales(run(sweep, out)) == ([2], 0)


def test_a_missing_file_in_depends_on_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Mine.depends_on: there is no file or folder .*nowhere"):
        run(sweep_with(tmp_path, "return 1", body="depends_on = 'nowhere'"), tmp_path / "out")


def test_a_file_that_changes_after_planning_is_not_trained_on_under_its_old_key(tmp_path):
    write_scale(path := tmp_path / "w.bin", 2)
    sweep = sweep_with(tmp_path, "return load_file(self.settings.path)['w'][0]", {"mine.path": str(path)})

    def plan_then_edit(planner):
        planner.start().builder.tasks.settle()
        write_scale(path, 3)
        return planner

    run(brief({"train.steps": 1}), tmp_path / "out")  # with the data stored, the key waits for nothing
    with Invocation.open(sweep, (), Options(str(tmp_path / "out"), in_process=True)) as invocation:
        (row,) = invocation.complete(plan_then_edit).plan("").rows
    assert "w.bin has changed since the sweep was planned" in row.error


OWN_WORK = {
    "a child's temporary file": """
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(f"echo 2 > {folder}/scale", shell=True)
            return open(f"{folder}/scale").read()""",
    "a child's file at a fixed place": """
        subprocess.run(f"echo 2 $$ > {HERE}/scale", shell=True)
        return (HERE / "scale").read_text().split()[0]""",
    "a numbered folder of logs": """
        (HERE / "logs").mkdir(exist_ok=True)
        (folder := HERE / f"logs/version_{len(os.listdir(HERE / 'logs'))}").mkdir()
        save_file({"w": np.random.rand(1)}, folder / "checkpoint")
        return 2 * bool((folder / "checkpoint").read_bytes())""",
    "a log that a setting names": "open(self.settings.path, 'a').write('step'); return 2",
    "a child's log that a setting names": "os.system(f'echo step >> {self.settings.path}'); return 2",
}


@pytest.mark.parametrize("work", OWN_WORK)
def test_what_a_trial_writes_itself_is_no_input(tmp_path, work):
    sweep = sweep_with(tmp_path, OWN_WORK[work], {"mine.path": str(tmp_path / "log")})
    for seeds, trained in [(1, 1), (2, 1), (2, 0)]:
        assert scales(run(sweep | {"seeds": seeds}, tmp_path / "out")) == ([2] * seeds, trained)
        as_in_a_new_process()


def test_a_script_that_a_plug_in_starts_is_in_the_key_and_is_named_when_it_changes(tmp_path):
    sweep = sweep_with(tmp_path, "return subprocess.check_output(['sh', HERE / 'scale.sh'])")
    (script := tmp_path / "scale.sh").write_text("echo 2")
    assert [scales(run(sweep, tmp_path / "out")) for _ in range(2)] == [([2], 1), ([2], 0)]
    script.write_text("echo 3")
    assert reasons(sweep, tmp_path / "out") == [f"its plug-in reads {script}, which changed"]
    assert scales(run(sweep, tmp_path / "out")) == ([3], 1)


def test_two_files_that_are_read_on_import_cannot_swap_unnoticed(tmp_path, monkeypatch):
    digests = []
    for first, second in ["ab", "ba", "ab"]:
        (folder := tmp_path / (module := f"plugin_{uuid.uuid4().hex}")).mkdir()
        (folder / "one").write_text(first)
        (folder / "two").write_text(second)
        source = "import pathlib\nREAD = [pathlib.Path(__file__).with_name(n).read_text() for n in ('one', 'two')]"
        (folder / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(folder)
        import_plugin(module)
        digests.append(code_digest((module,)))
    assert digests[0] == digests[2] != digests[1]


@pytest.mark.parametrize("has_record", [True, False])
def test_an_installed_library_that_is_edited_under_one_version_changes_its_digest(tmp_path, monkeypatch, has_record):
    name = f"lab_{uuid.uuid4().hex}"
    files.write(source := f"{tmp_path}/{name}/__init__.py", b"")
    files.write(f"{tmp_path}/{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n".encode())
    if has_record:
        line = f"{name}/__init__.py,sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0"
        files.write(f"{tmp_path}/{name}-1.dist-info/RECORD", f"{line}\n{name}-1.dist-info/RECORD,,".encode())
    monkeypatch.syspath_prepend(tmp_path)
    digests = [libraries._installed.__wrapped__(name)]
    for content in (b"W = 1", b"W = 2", b""):
        files.write(source, content)
        digests.append(libraries._installed.__wrapped__(name))
    assert len(set(digests)) == 3
    assert digests[0] == digests[-1]


def test_a_plug_in_leaves_os_path_and_the_environment_as_they_were(tmp_path):
    before = (os.path.exists, Path.exists, type(os.environ))
    scale = "import pickle; return 2 * pickle.loads(pickle.dumps(os.path.exists))(HERE) * exists(HERE)"
    assert scales(run(sweep_with(tmp_path, scale, top="from os.path import exists"), tmp_path / "out")) == ([2], 1)
    run(sweep_with(tmp_path, "raise ValueError"), tmp_path / "out")
    assert (os.path.exists, Path.exists, type(os.environ)) == before
    assert pickle.loads(pickle.dumps(os.path.exists)) is os.path.exists


def test_a_remade_teacher_takes_another_sweeps_student_with_it(tmp_path):
    write_scale(path := tmp_path / "unseen.bin", -1)
    teacher = sweep_with(tmp_path, "return load_file(HERE / 'unseen.bin')['w'][0]", {"train.steps": 6})
    student = teacher | {"name": "student", "base": teacher["base"] | {"method": "mine+distill"}}

    def trained(sweep, out="out"):
        outcome = run(sweep, tmp_path / out)
        return outcome.results.record(outcome.results.plan.rows[0]).curve, outcome.counts.trained

    def rerun():
        with Invocation.open(teacher, (), Options(str(tmp_path / "out"), in_process=True, rerun=True)) as invocation:
            invocation.complete(lambda planner: planner.start())

    stale = trained(student)[0]
    rerun()
    assert trained(student) == (stale, 0)  # the teacher repeated itself exactly
    write_scale(path, 1)
    key = run(student, tmp_path / "out").results.plan.rows[0].key
    Checkpoints(Store(str(tmp_path / "out")), key).save(3, {"state": "from under the old teacher"})
    rerun()
    assert trained(student) == trained(student, "fresh") != (stale, 1)
    assert trained(student)[1] == 0


GLOBALS = {
    "a dict": ("KEPT = {}", "", "return KEPT.setdefault('first', self.settings.other)"),
    "a name": ("KEPT = None", "", "global KEPT; KEPT = KEPT or self.settings.other; return KEPT"),
    "a class's attribute": ("", "kept = None", "Mine.kept = Mine.kept or self.settings.other; return Mine.kept"),
    "a default": ("def first(new, seen=[]): seen.append(new); return seen[0]", "", "return first(self.settings.other)"),
    "a cached function": (
        "@functools.cache\ndef box(): return {}",
        "",
        "return box().setdefault(0, self.settings.other)",
    ),
    "a pydantic model": (
        "import pydantic\nclass Box(pydantic.BaseModel): kept: int = 0\nBOX = Box()",
        "",
        "BOX.kept = BOX.kept or self.settings.other; return BOX.model_dump()['kept']",
    ),
    "an object with slots": (
        "class Box: __slots__ = ('kept',)\nBOX = Box(); BOX.kept = 0",
        "",
        "BOX.kept = BOX.kept or self.settings.other; return BOX.kept",
    ),
    "a dict with attributes": (
        "class Box(dict):\n  def __init__(self): self.__dict__ = self\nBOX = Box(); BOX.kept = 0",
        "",
        "BOX.kept = BOX.kept or self.settings.other; return BOX['kept']",
    ),
}


@pytest.mark.parametrize("kept_in", GLOBALS)
def test_a_global_variable_does_not_carry_from_one_trial_to_another(tmp_path, kept_in):
    top, body, scale = GLOBALS[kept_in]
    sweep = sweep_with(tmp_path, scale, top=top, body=body)
    assert scales(run(sweep | {"grid": {"mine.other": [2, 3]}}, tmp_path / "out")) == ([2, 3], 2)
    assert scales(run(sweep | {"grid": {"mine.other": [4]}}, tmp_path / "out")) == ([4], 1)


def test_global_variables_resume_with_their_trial(tmp_path, monkeypatch):
    top = "CALLS, TOTAL, OPAQUE = [], 0, iter(())"
    scale = """
        global TOTAL
        CALLS.append(1)
        TOTAL += len(CALLS)
        if len(CALLS) == sys.stop_at_call:
            raise KeyboardInterrupt
        return TOTAL / 8"""
    sweep = sweep_with(tmp_path, scale, {"train.steps": 4, "resources.checkpoint_seconds": 1e-9}, top=top)
    monkeypatch.setattr(sys, "stop_at_call", 5, raising=False)
    with pytest.raises(KeyboardInterrupt):
        run(sweep, tmp_path / "resumed")
    assert reasons(sweep, tmp_path / "resumed") == ["continues from a checkpoint"]
    monkeypatch.setattr(sys, "stop_at_call", 1)  # which only a run that has forgotten its calls would reach
    resumed = scales(run(sweep, tmp_path / "resumed"))
    assert resumed == ([(3 + 10 + 21 + 36) / 4 / 8], 1)


def test_a_global_optimiser_resumes_with_its_trial(tmp_path, monkeypatch):
    top = "import torch\nWEIGHT = torch.nn.Parameter(torch.ones(1))\nOPTIMIZER = torch.optim.SGD([WEIGHT], 0.1, 0.9)\n"
    top += GLOBALS["a pydantic model"][0]
    scale = """
        if WEIGHT.item() < sys.stop_below:
            raise KeyboardInterrupt
        WEIGHT.grad = torch.ones(1) / 10
        OPTIMIZER.step()
        return WEIGHT.item()"""
    sweep = sweep_with(tmp_path, scale, {"train.steps": 4, "resources.checkpoint_seconds": 1e-9}, top=top)
    monkeypatch.setattr(sys, "stop_below", 0.9, raising=False)
    with pytest.raises(KeyboardInterrupt):
        run(sweep, tmp_path / "resumed")
    assert reasons(sweep, tmp_path / "resumed") == ["continues from a checkpoint"]
    monkeypatch.setattr(sys, "stop_below", 0)
    assert scales(run(sweep, tmp_path / "resumed")) == scales(run(sweep, tmp_path / "straight"))


def test_a_copied_project_reuses_its_trials_and_follows_its_own_files(tmp_path):
    (first := tmp_path / "a").mkdir()
    (first / "scale").write_text("1")
    write_scale(first / "w.bin", 2)
    scale = "return load_file(self.settings.path)['w'][0] * int((HERE / 'scale').read_text())"
    sweep = sweep_with(first, scale, {"mine.path": str(first / "w.bin")})
    assert scales(run(sweep, first / "out")) == ([2], 1)
    second = shutil.copytree(first, tmp_path / "b")
    plugin = Path(sweep["plugins"][0]).rename(first / "gone")
    copy = Path(shutil.copy(plugin, second / f"plugin_{uuid.uuid4().hex}.py"))
    sweep |= {"plugins": [str(copy)], "base": sweep["base"] | {"mine.path": str(second / "w.bin")}}
    assert scales(run(sweep, second / "out")) == ([2], 0)
    (second / "scale").write_text("5")
    assert scales(run(sweep, second / "out")) == ([10], 1)


def test_moved_paths():
    assert moved("/old/p/data/w", "/old/p/code/m.py", "/new/q/code/m.py") == "/new/q/data/w"
    assert moved("/old/data/w", "/old/p/code/m.py", "/new/q/code/m.py") == "/old/data/w"
    assert moved("/p/w", "/p/m.py", "/p/m.py") == "/p/w"


def test_a_store_exports_its_plug_ins_model_without_the_project(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / f"{(helper := f'helper_{uuid.uuid4().hex}')}.py").write_text("SCALE = 1")
    sweep = sweep_with(project, "return SCALE", top=f"from {helper} import SCALE")
    invoke("sweep", write_sweep(project / "s.yaml", sweep), "--out", project / "runs", "--in-process", "--no-tracking")
    (project / "runs").rename(tmp_path / "runs")
    shutil.rmtree(project)
    ended = command("export", "s", "--out", tmp_path / "runs", "--to", tmp_path / "model", module="orbis_ray")
    assert ended.returncode == 0, ended.stderr
    assert (tmp_path / "model/model.py").is_file()


def test_report_prints_its_table_from_a_read_only_store(tmp_path, monkeypatch):
    run(brief({"train.steps": 1}), tmp_path)

    def refuse(location, content):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(files, "write", refuse)
    printed = invoke("report", "--out", tmp_path)
    assert "vanilla" in printed
    assert "is read-only" in printed


def test_a_trial_sees_what_each_plug_in_has_registered_with_a_shared_module(tmp_path):
    (tmp_path / f"{(shared := f'shared_{uuid.uuid4().hex}')}.py").write_text("SCALES = {}")
    sweep = sweep_with(tmp_path, "return SCALES['later']", top=f"from {shared} import SCALES")
    later = tmp_path / f"plugin_{uuid.uuid4().hex}.py"
    source = "from orbis_ray.plugin import Method\nclass Later(Method):\n    name = 'later'"
    later.write_text(f"import {shared}\n{shared}.SCALES['later'] = 2\n{source}")
    assert scales(run(sweep | {"plugins": [*sweep["plugins"], str(later)]}, tmp_path / "out")) == ([2], 1)


def test_an_input_that_changes_while_a_child_runs_stays_an_input(tmp_path):
    (tmp_path / "scale").write_text("2")
    scale = """
        (HERE / "scale").read_text()
        subprocess.run(["touch", HERE / "scale"])
        return (HERE / "scale").read_text()"""
    sweep = sweep_with(tmp_path, scale, {"mine.path": str(tmp_path / "scale")})
    assert scales(run(sweep, tmp_path / "out")) == ([2], 1)
    (tmp_path / "scale").write_text("3")
    assert scales(run(sweep, tmp_path / "out")) == ([3], 1)
