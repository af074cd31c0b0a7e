import contextlib
import os
import shlex
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from orbis_ray.errors import InputError
from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import save_plan
from orbis_ray.tracking.destination import find_destination
from orbis_ray.tracking.mirror import Mirror
from tests.mirrors import free_port, wait_until
from tests.plans import make_record, put_record, stored_plan

ROOT = Path(__file__).parents[2]
DRIVER = """
import sys
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import save_plan
from orbis_ray.store.plans import invocations, load_plan
from orbis_ray.tracking.mirror import Mirror

store = Store(sys.argv[1])
mirror = Mirror(store, None)
mirror.update(load_plan(store, "sweep", invocations(store, "sweep")[-1]))
assert not {"mlflow", "sqlalchemy", "pandas", "torch"} & set(sys.modules)
mirror.started(sys.argv[2])
print(mirror._writer.process.pid, flush=True)
sys.stdin.read()
"""


def statuses(store):
    """Of the rows' runs. Read without MLflow, which would keep a replaced file open."""
    query = "SELECT status FROM runs JOIN tags USING (run_uuid) WHERE key = 'orbis.key' AND lifecycle_stage = 'active'"
    with contextlib.closing(sqlite3.connect(f"{store.out}/mlflow.db")) as connection:
        return [status for (status,) in connection.execute(query)]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


def test_a_sweep_is_mirrored_under_out_and_a_rerun_starts_no_process(tmp_path, monkeypatch):
    elsewhere = tmp_path / "elsewhere"
    files.write(f"{elsewhere}/mlruns/1/meta.yaml", b"name: stray")
    monkeypatch.chdir(elsewhere)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///stray.db")
    monkeypatch.setenv("MLFLOW_RUN_ID", "0" * 32)
    store = Store(str(tmp_path / "my ρ 5% runs"))
    plan = stored_plan(store, seeds=1, outcome=lambda cell, seed: 0.5 if cell.rho == 0.01 else None, finished=False)
    mirror = Mirror(store, None)
    mirror.update(plan)
    wait_until(lambda: os.path.exists(f"{store.out}/mlflow.db") and statuses(store) == ["FINISHED"] * 2)
    for row in plan.rows:
        put_record(store, row.key, make_record(0.5))
    files.write(f"{store.out}/sweep/report.html", b"<p>")
    assert mirror.close(plan) is None
    assert statuses(store) == ["FINISHED"] * 4
    assert [path.name for path in elsewhere.rglob("*")] == ["mlruns", "1", "meta.yaml"]
    assert len(list(Path(store.root).glob("mlflow-artifacts/**/report.html"))) == 1

    again = plan.model_copy(update={"invocation": "later", "wall_seconds": 1.0, "finished": True})
    again.rows[0].reused = True
    save_plan(store, again)
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", None)
        mirror = Mirror(store, None)
        mirror.update(again)
        assert mirror.close(again) is None

    files.write(f"{store.out}/mlflow.db", b"not a database" * 100)
    assert Mirror(store, None).close(again) is None
    assert statuses(store) == ["FINISHED"] * 4 and os.path.exists(f"{store.out}/mlflow.db.damaged")


def test_the_writer_ends_the_runs_of_a_killed_driver_and_the_next_one_finishes(store):
    plan = stored_plan(store, seeds=1, outcome=lambda *_: None, finished=False)
    command = [sys.executable, "-c", DRIVER, store.out, plan.rows[0].key]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, process_group=0, **pipes) as driver:
        writer = int(driver.stdout.readline())
        assert wait_until(lambda: statuses(store)) == ["RUNNING"]
        os.killpg(driver.pid, signal.SIGKILL)
    wait_until(lambda: not is_running(writer))
    assert statuses(store) == ["KILLED"]

    for row in plan.rows:
        put_record(store, row.key, make_record(0.5))
    mirror = Mirror(store, None)
    mirror.update(plan)
    mirror._writer.process.kill()
    assert mirror.close(plan) is None
    assert statuses(store) == ["FINISHED"] * 4


def test_a_server_that_is_down_gives_one_warning_without_secrets(store):
    port, plan = free_port(), stored_plan(store, seeds=1)
    mirror = Mirror(store, f"http://me:hunter2@127.0.0.1:{port}/")
    mirror.update(plan)
    warning = mirror.close(plan)
    assert f"http://127.0.0.1:{port} " in warning and "refused" in warning
    assert "hunter2" not in warning and "\n" not in warning
    assert mirror.ui_command() == f"http://127.0.0.1:{port}"


@pytest.mark.parametrize(
    "uri",
    [
        "./mlruns",
        "file:///tmp/mlruns",
        "localhost:5000",
        "me:hunter2@localhost:5000",
        "http://",
        "http://me:hunter2@localhost:port",
        "http://me:hun/ter2@localhost",
        "http://[::1",
        "http://localhost?token=hunter2",
        "sqlite://",
        "sqlite:///:memory:",
        "sqlite:///.",
        "sqlite:///a.db?password=hunter2",
    ],
)
def test_a_bad_uri_is_refused_without_its_secret(tmp_path, uri):
    with pytest.raises(InputError, match="--tracking-uri") as raised:
        Mirror(Store(str(tmp_path / "out")), uri)
    assert "ter2" not in str(raised.value)


def test_the_ui_command_works_from_any_folder_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = shlex.split(Mirror(Store("it's out"), "sqlite:///a b/x.db").ui_command())
    assert command[3:] == ["ui", "--out", f"{tmp_path}/it's out", "--tracking-uri", f"sqlite:///{tmp_path}/a%20b/x.db"]
    assert find_destination(Store("out"), command[-1]).database == f"{tmp_path}/a b/x.db"
    assert (
        "hunter2" not in Mirror(Store("out"), "postgresql://me:hunter2@localhost/db?sslpassword=hunter2").ui_command()
    )
    assert not os.listdir(tmp_path)


def test_the_ui_command_names_a_buckets_server_but_not_its_secret(monkeypatch):
    monkeypatch.setenv("ORBIS_BUCKET_ACCESS", "")
    command = Mirror(Store("s3://me:hunter2@b/x?endpoint_override=http://127.0.0.1:1")).ui_command()
    assert shlex.split(command)[-1] == "s3://b/x?endpoint_override=http://127.0.0.1:1"


def test_a_remote_out_has_its_own_database_on_this_disk(tmp_path):
    first, again, other = (find_destination(Store(out), None) for out in ("s3://b/x", "s3://b/x/", "s3://b/y"))
    assert first == again and first.database != other.database
    assert first.database.startswith(f"{tmp_path}/state/") and first.artifacts.startswith(f"{tmp_path}/state/")
