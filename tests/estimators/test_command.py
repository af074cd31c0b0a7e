"""`method: command` makes a row of a script that knows nothing of us."""

import csv
import os
import pickle
import shutil
import signal
import subprocess
import time
from unittest import mock

import psutil
import pytest

from orbis_ray.errors import InputError
from orbis_ray.graph import reads
from orbis_ray.graph.traces import Trace
from orbis_ray.methods.command import CommandSettings
from orbis_ray.results.summary import summarise
from orbis_ray.store import files
from orbis_ray.training.fitting import FitStage
from tests import trees
from tests.scoring.tables import examples, sweep_on, write_rows, write_table
from tests.sweeps import ENVIRONMENT, ROOT, command_line, forecast, run, write_sweep

SCRIPT = """
import csv, shutil, sys
import rule
data, out, weight = sys.argv[1], sys.argv[2], float(sys.argv[3])
print(weight, file=open("starts", "a"))
shutil.copytree(data, "seen", dirs_exist_ok=True)
rows = [row for name in ("test", "val") for row in csv.DictReader(open(f"{data}/{name}.csv"))]
lines = [f"{row['id']},{rule.answer(row, weight)}" for row in rows]
#more
print("id,predicted", *lines, sep="\\n", file=open(out, "w"))
"""
RULE = "def answer(row, weight): return 'yes' if float(row['x']) + weight * float(row['y']) > 0 else 'no'"
RUN = ["python", "-S", "train.py", "{data}", "{out}", "{weight}"]


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "train.py").write_text(SCRIPT)
    (folder / "rule.py").write_text(RULE)
    write_table(folder / "t.csv", test=examples(200, seed=3))
    return folder


def sweep_file(project, settings=(), methods=("command",), **top):
    sweep = sweep_on("t.csv", list(methods), {"command.run": RUN, "command.values.weight": 1, **dict(settings)})
    return write_sweep(project / "sweep.yaml", sweep | {"seeds": 1} | top)


def starts(project):
    return len((project / "starts").read_text().split())


def seen(project, name):
    with open(project / f"seen/{name}.csv", newline="") as file:
        return list(csv.DictReader(file))


def only_row(project, *arguments, **top):
    (row,) = run(sweep_file(project, *arguments, **top), project / "out").results.rows()
    return row


def test_it_is_tuned_and_runs_again_only_for_what_it_is_made_of(project, tmp_path):
    grid = {"method": ["vanilla", "command"], "command.values.weight": [-1, 1]}
    file = sweep_file(project, {"command.depends_on": ["extra"]}, grid=grid, seeds=2)
    (project / "extra").write_text("1")
    _, line = summarise(run(file, project / "out").results).lines
    assert line.chosen == {"command.values.weight": 1}
    assert line.cell.estimate("test_overall").mean == 1
    assert line.difference.interval
    project = shutil.move(project, tmp_path / "moved")
    assert run(project / "sweep.yaml", project / "out").counts.trained == 0
    assert starts(project) == 4
    for name in ("train.py", "rule.py", "extra"):
        (project / name).write_text((project / name).read_text() + "\nedited = 1")
        assert run(project / "sweep.yaml", project / "out").counts.trained == 4


@pytest.mark.parametrize(
    "words",
    [["python", "src/train.py"], ["python", "./src/train.py"], ["sh", "-c", "python 'src/train.py' --lr=1; true"]],
)
def test_the_modules_of_a_script_in_a_subfolder_are_its_files(tmp_path, words):
    sources = {
        "src/train.py": "from nets.big import Net",
        "src/nets/big.py": "from nets.layers import Layer; from . import heads; import util",
        "src/nets/layers.py": "",
        "src/nets/heads.py": "",
        "src/util.py": "",
    }
    for name, source in (sources | {"src/unused.py": ""}).items():
        files.write(f"{tmp_path}/{name}", source.encode())
    named = CommandSettings(folder=str(tmp_path)).file_digests(words)
    assert set(map(os.path.normpath, named)) == set(sources)


def test_a_file_that_is_named_by_the_seed_is_in_that_seeds_key(project):
    for seed in (0, 1):
        (project / f"start{seed}").write_text("1")
    file = sweep_file(project, {"command.run": [*RUN, "start{seed}"]}, seeds=2)
    run(file, project / "out")
    (project / "start1").write_text("2")
    assert run(file, project / "out").counts.trained == 1


def test_what_it_wrote_before_a_kill_is_no_input(project):
    (project / "train.py").write_text(SCRIPT.replace("#more", "open(sys.argv[4], 'w').write(data)"))
    settings = {"command.run": [*RUN, "model.txt"]}
    with (
        mock.patch.object(Trace, "close", reads.stop_listening),
        mock.patch.object(FitStage, "commit", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        only_row(project, settings)
    for _ in range(2):
        assert only_row(project, settings)["status"] == "done"
    assert starts(project) == 2
    assert not list(project.glob("out/store/outputs/*.open"))


@pytest.mark.parametrize("edit", ["", "edited = 1"])
def test_a_node_without_its_folder_runs_the_files_that_the_key_holds(project, edit):
    begin = FitStage.begin

    def begin_elsewhere(stage, store):
        (project / "train.py").write_text(SCRIPT + edit)
        pickle.dumps(stage)  # as on its way to a worker
        (project / "train.py").unlink()
        return begin(stage, store)

    with mock.patch.object(FitStage, "begin", begin_elsewhere):
        row = only_row(project)
    if edit:
        assert "train.py has changed since the sweep was planned" in row["error"]
    else:
        assert row["test_overall"] == 1


def test_no_input_column_is_lost_to_a_name_of_ours(project):
    rows = [row | {"weight": row["z"] + 1, "input_weight": row["z"] + 2} for row in examples(60, seed=1)]
    write_rows(project / "t.csv", rows)
    only_row(project, {"data.feature_columns": ["x", "y", "weight", "input_weight"]})
    first = seen(project, "test")[0]
    assert list(first) == ["id", "x", "y", "input_input_weight", "input_weight"]
    assert float(first["input_weight"]) - float(first["input_input_weight"]) == pytest.approx(1)


def test_a_search_sets_its_values(project):
    search = {"space": {"command": {"values": {"weight": {"choice": [-1, 0, 1]}}}}, "sampler": "grid"}
    assert only_row(project, search=search)["command.values.weight"] == 1


def test_it_sees_no_test_label_and_bias_labels_only_if_its_row_says_so(project):
    only_row(project)
    assert list(seen(project, "test")[0]) == ["id", "x", "y", "z"]
    assert list(seen(project, "train")[0]) == list(seen(project, "val")[0]) == ["id", "x", "y", "z", "label"]
    plan = run(sweep_file(project, {"command.bias_labels": True}), project / "out").results.plan
    assert list(seen(project, "test")[0]) == ["id", "x", "y", "z"]
    assert list(seen(project, "train")[0])[-2:] == ["bias", "weight"]
    assert plan.cells[0].bias_labels == ["train", "val"]


def test_corrected_test_labels_start_nothing_and_new_test_inputs_do(project):
    only_row(project)
    flipped = [row | {"label": {"yes": "no", "no": "yes"}[row["label"]]} for row in examples(200, seed=3)]
    write_table(project / "t.csv", test=flipped)
    assert (only_row(project)["test_overall"], starts(project)) == (0, 1)
    write_table(project / "t.csv", test=examples(50, seed=4), test_night=examples(30, seed=5))
    row = only_row(project)
    assert (row["test_overall"], row["test_test_night_overall"], starts(project)) == (1, 1, 2)


def test_a_file_that_it_names_and_writes_is_no_input(project):
    (project / "train.py").write_text(SCRIPT.replace("#more", "open(sys.argv[4], 'w').write(data)"))
    for _ in range(2):
        assert only_row(project, {"command.run": [*RUN, "model.txt"]})["status"] == "done"
    assert starts(project) == 1


def test_images_and_texts_come_under_names_that_tell_nothing(project):
    (project / "rule.py").write_text("def answer(row, weight): return 'yes'")
    texts = [{"text": f'a "{at}",\nb', "label": ["yes", "no"][at % 2]} for at in range(40)]
    base = {"method": "command", "command.run": RUN, "command.values.weight": 1, "device": "cpu"}
    of_texts = {"dataset": "table", "data.root": str(write_rows(project / "texts.csv", texts))}
    assert not run(write_sweep(project / "a.yaml", {"base": base | of_texts}), project / "out").counts.failed
    given = [row["text"] for name in ("train", "val", "test") for row in seen(project, name)]
    assert sorted(given) == sorted(row["text"] for row in texts)
    for at in range(12):
        trees.save(project / "photos" / ["train", "test"][at // 6] / ["yes", "no"][at % 2] / f"{at}.png", at % 2)
    of_images = {"dataset": "folder", "data.root": "photos", "data.size": 8, "data.keep_copies": True}
    assert not run(write_sweep(project / "b.yaml", {"base": base | of_images}), project / "out").counts.failed
    assert [row["path"].partition("/data/")[2] for row in seen(project, "test")] == [
        f"images/{number}.png" for number in range(6, 12)
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("print('no luck'); sys.exit(3)", "exited with status 3"),
        ("print('no luck'); import os; os.kill(os.getpid(), 9)", "ended by a signal (Killed)"),
        ("print('no luck'); sys.exit()", "exited without writing {out}"),
        ("print('no luck'); lines = lines[7:]", "lacks 7 of the 300 ids"),
        ("print('no luck'); lines += lines[:1]", "occurs twice"),
        ("print('no luck'); lines[0] += '!'", "names no class"),
    ],
)
def test_a_failure_names_its_cause_and_its_log(project, change, cause):
    (project / "train.py").write_text(SCRIPT.replace("#more", change))
    error = only_row(project)["error"]
    assert cause in error
    assert (project / "out" / error.partition("Its log is ")[2].split()[0]).read_text() == "no luck\n"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command.run": "python train.py"}, "a list of words"),
        ({"command.run": [*RUN, "{lr}"]}, "command.values.lr is not set"),
        ({"command.values.wieght": 2}, "would change nothing"),
        ({"command.run": ["python", "{data}", "{weight}"]}, "has {out}"),
        ({"command.depends_on": "nothing.txt"}, "there is no file or folder"),
    ],
)
def test_a_wrong_command_is_refused(project, settings, cause):
    with pytest.raises(InputError, match=cause):
        only_row(project, settings)


def test_a_value_stays_one_word_that_no_shell_reads(project):
    (project / "train.py").write_text(SCRIPT.replace("#more", "open('word', 'w').write(sys.argv[4])"))
    only_row(project, {"command.run": [*RUN, "{text}"], "command.values.text": "a b; $(touch c) {seed}"})
    assert (project / "word").read_text() == "a b; $(touch c) {seed}"


LINGERING = """
import os, subprocess, time
helper = subprocess.Popen(["sleep", "300"], start_new_session=True)
with open("new", "w") as file: print(os.getpid(), helper.pid, data, file=file)
os.rename("new", "pids")
"""


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def is_all_gone(project):
    *pids, data = (project / "pids").read_text().split()
    return not any(psutil.pid_exists(int(pid)) for pid in pids) and not os.path.exists(data)


def test_what_it_leaves_running_is_ended(project):
    (project / "train.py").write_text(SCRIPT.replace("#more", LINGERING))
    assert only_row(project)["status"] == "done"
    assert is_all_gone(project)


@pytest.mark.parametrize(("ending", "options"), [(signal.SIGINT, []), (signal.SIGKILL, ["--in-process"])])
def test_no_child_outlives_the_sweep(project, ending, options):
    (project / "train.py").write_text(SCRIPT.replace("#more", f"{LINGERING}time.sleep(300)"))
    words = command_line(sweep_file(project), "--out", project / "out", "--no-tracking", *options)
    with subprocess.Popen(words, env=ENVIRONMENT, start_new_session=True) as sweep:
        try:
            assert wait_until(lambda: (project / "pids").exists() or sweep.poll() is not None, 180)
        finally:
            os.killpg(sweep.pid, ending)
    assert sweep.returncode == (130 if ending == signal.SIGINT else -ending)
    assert wait_until(lambda: is_all_gone(project), 30)


def test_the_example_runs(project):
    overrides = [f"data.root={project / 't.csv'}", "seeds=1", "variants=[logistic]", "baseline=null", "device=cpu"]
    overrides += ["command.values.alpha=0.01", "command.values.epochs=20"]
    (row,) = run(ROOT / "examples/script/sweep.yaml", project / "out", *overrides).results.rows()
    assert row["test_overall"] > 0.9


@pytest.mark.parametrize("start", [["python", "trian.py"], ["python3.12", "-u", "./trian.py"], ["Rscript", "trian.R"]])
def test_a_dry_run_refuses_a_script_that_does_not_exist(project, start):
    with pytest.raises(InputError, match=r"command.run: there is no file .*trian"):
        forecast(sweep_file(project, {"command.run": [*start, *RUN[3:]]}), project / "out")


@pytest.mark.parametrize(
    "start",
    [
        ["python", "train.py", "--save", "new.py"],
        ["python", "-m", "elsewhere.py"],
        ["python", "/only/on/the/nodes/train.py"],
        ["docker", "run", "image", "python", "inside.py"],
        ["sh", "-c", "cd src && python inside.py"],
    ],
)
def test_a_dry_run_passes_a_script_that_may_lie_elsewhere(project, start):
    assert forecast(sweep_file(project, {"command.run": [*start, *RUN[3:]]}), project / "out").counts.left == 1
