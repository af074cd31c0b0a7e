"""Several people, or several Slurm jobs, with one MLflow."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

from orbis_ray.store.entries import Store
from orbis_ray.tracking import client, mirror
from orbis_ray.tracking.destination import find_destination
from orbis_ray.tracking.owners import own_experiment_name
from orbis_ray.tracking.sync import Sync
from tests.mirrors import client_of, runs_of
from tests.plans import stored_plan


def test_two_people_with_one_sweep_name_keep_their_own_runs(store, tmp_path):
    uri = f"sqlite:///{store.out}/mlflow.db"
    first, second = Store(str(tmp_path / "first")), Store(str(tmp_path / "second"))
    plans = {first: stored_plan(first, seeds=2, rhos=(0.01,)), second: stored_plan(second, seeds=1, rhos=(0.05,))}
    for each in (first, second, first, second):
        Sync(each, find_destination(each, uri)).finish(plans[each])
    for name, each in (("sweep", first), (own_experiment_name(second, "sweep"), second)):
        assert len(runs_of(client_of(store), "row", name)) == len(plans[each].rows)
        assert len(runs_of(client_of(store), "row", name, "current")) == len(plans[each].rows)
        assert mirror.Mirror(each, uri).holds(plans[each])


def test_a_request_that_is_turned_away_with_429_is_made_again(store, monkeypatch):
    answers = [(429, "<p>Wait"), (429, '{"message": "Too Many Requests"}'), (200, '{"experiment_id": "7"}')]

    class Limited(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, body = answers.pop(0)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setattr(client, "_PAUSES_SECONDS", (0, 0, 0))
    with HTTPServer(("127.0.0.1", 0), Limited) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        connected = client.connect(find_destination(store, f"http://127.0.0.1:{server.server_port}"))
        try:
            assert connected.create_experiment("sweep") == "7"
        finally:
            server.shutdown()


def test_slurm_jobs_open_an_sqlite_file_only_at_their_ends_and_one_at_a_time(store, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setattr("orbis_ray.store.leases._LONGEST_PAUSE_SECONDS", 0.2)
    plan, events = stored_plan(store, seeds=1), []

    def writer(*arguments):
        events.append("opened")
        return mock.Mock(problem=lambda: time.sleep(0.05), stop=lambda: events.append("closed"))

    def job(number):
        (own := mirror.Mirror(store)).update(plan)
        return own.close(plan)

    monkeypatch.setattr(mirror, "_Writer", writer)
    with ThreadPoolExecutor(4) as jobs:
        assert list(jobs.map(job, range(4), timeout=120)) == [None] * 4
    assert events == ["opened", "closed"] * 4
