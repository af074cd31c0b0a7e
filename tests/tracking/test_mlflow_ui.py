"""The real server, started by the command that a sweep prints."""

import os
import shlex
import signal
import socket
import subprocess
from functools import partial

import pytest
from mlflow import MlflowClient

from orbis_ray.errors import InputError
from orbis_ray.report.outputs import write_outputs
from orbis_ray.results.rows import load_results
from orbis_ray.store.entries import Store
from orbis_ray.tracking.destination import find_destination
from orbis_ray.tracking.mirror import Mirror
from orbis_ray.tracking.server import serving
from tests.browser import chromium
from tests.mirrors import free_port, runs_of, wait_until
from tests.plans import stored_plan
from tests.sweeps import ENVIRONMENT


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The address of a UI whose database had to catch up with the store first, and its link to the sweep."""
    store, port = Store(str(tmp_path_factory.mktemp("my runs 5%"))), free_port()
    plan = partial(stored_plan, store, outcome=lambda cell, seed: 0.25 + cell.rho + seed / 8)
    assert Mirror(store).close(plan(seeds=1)) is None
    write_outputs(load_results(store, plan(seeds=2)))
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    command = [*shlex.split(Mirror(store).ui_command()), "--port", str(port)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=elsewhere, env=ENVIRONMENT, text=True, **pipes) as ui:
        try:
            yield f"http://127.0.0.1:{port}", ui.stdout.readline().removeprefix("sweep: ").strip()
        finally:
            ui.send_signal(signal.SIGINT)
        assert ui.stderr.read() == "Mirroring sweep from the store.\n"
    assert ui.returncode == 0 and not os.listdir(elsewhere)
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_browser_opens_the_experiment_and_compares_two_runs(served):
    def click(xpath):
        driver.execute_script("arguments[0].click()", wait_until(lambda: driver.find_elements("xpath", xpath))[0])

    def text_with(*parts):
        return wait_until(lambda: all(part in driver.find_element("tag name", "body").text for part in parts))

    with chromium(1700, 1000) as driver:
        driver.get(served[1])
        text_with("relevant open, ρ = 5%", "test_conflicting", "0.3625")
        driver.get(served[1].replace("orbis-table", "orbis-rows"))
        text_with("vanilla, ρ = 1%, seed 0")
        for name in ("vanilla, ρ = 1%, seed 0", "relevant open, ρ = 5%, seed 1"):
            click(f"//div[@role='row'][.//*[text()='{name}']]//input[@type='checkbox']")
        click("//button[.='Compare'][not(@disabled)]")
        text_with("Comparing 2 Runs", "vanilla+orbis", "0.26", "0.425")


def test_a_sweep_catches_up_on_a_server_once_and_then_starts_no_process(served, store, monkeypatch):
    plan = stored_plan(store, name="remote", seeds=1)
    assert Mirror(store, served[0]).close(plan) is None
    assert [run.info.status for run in runs_of(MlflowClient(served[0]), "row", "remote")] == ["FINISHED"] * 4
    monkeypatch.setattr(subprocess, "Popen", None)
    assert Mirror(store, served[0]).close(plan) is None


def test_a_port_in_use_is_refused(store):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="--port"):
        serving(find_destination(store, None), taken.getsockname()[1]).__enter__()
