"""A Ray cluster of several nodes on this machine, which listens on loopback and contacts nobody.

It lives in a child process, with a home folder and variables of its own.
"""

import contextlib
import json
import os
import secrets
import signal
import site
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PATIENCE = 900

slow = pytest.mark.skipif(not os.environ.get("ORBIS_SLOW_TESTS"), reason="set ORBIS_SLOW_TESTS=1 to run it")


class _Noting(BaseHTTPRequestHandler):
    def note(self):
        self.server.paths.append(self.path)
        self.send_response(200 if self.command == "POST" else 404)
        self.end_headers()

    do_GET = do_POST = do_PUT = note

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def mock_server():
    """Its URL, and the paths that it has been asked for."""
    with HTTPServer(("127.0.0.1", 0), _Noting) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", server.paths
        server.shutdown()


def wait_until(condition, sweep):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert sweep.poll() is None, sweep.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def finish(sweep, status=0):
    """The command's JSON object, with its standard error under `log`."""
    output, log = sweep.communicate(timeout=PATIENCE)
    assert sweep.returncode == status, log
    return json.loads(output) | {"log": log}


class LocalCluster:
    def __init__(self, home, usage_url, variables):
        self.home = Path(home)
        # Without this file, a head asks cloud metadata addresses what it runs on.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "ORBIS_"))}
        self.environment = inherited | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "ORBIS_CACHE": f"{home}/cache",
            "PYTHONPATH": str(ROOT),
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": usage_url,
            "RAY_worker_niceness": "0",  # or other tests that run beside it starve its workers
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            **variables,
        }
        self.processes = []
        self._keeper = self._start([__name__], stdin=subprocess.PIPE)

    def _start(self, arguments, variables=(), **streams):
        process = subprocess.Popen(
            [sys.executable, "-m", *map(str, arguments)],
            stdout=subprocess.PIPE,
            text=True,
            env=self.environment | dict(variables),
            cwd=self.home,
            start_new_session=True,
            **streams,
        )
        self.processes.append(process)
        return process

    def _ask(self, **request):
        print(json.dumps(request), file=self._keeper.stdin, flush=True)
        return json.loads(self._keeper.stdout.readline())

    def add_node(self, cpus=1, gpus=0, **resources):
        """The first is the head."""
        self.address, node = self._ask(num_cpus=cpus, num_gpus=gpus, resources=resources)
        return node

    def remove_node(self, node):
        """With no warning, as when a machine loses power."""
        self._ask(remove=node)

    def start_sweep(self, sweep, out, *arguments, **variables):
        file = self.home / "sweep.yaml"
        file.write_text(json.dumps(sweep))
        command = ["orbis_ray.sweep", file, "--out", out, "--json", "--no-tracking", *arguments]
        return self._start(command, {"RAY_ADDRESS": self.address, **variables}, stderr=subprocess.PIPE)

    def close(self):
        for sweep in self.processes[1:]:
            sweep.kill()
            sweep.wait()
        self._keeper.communicate(timeout=PATIENCE)


@contextlib.contextmanager
def local_cluster(**variables):
    # Not under pytest's folder, whose path is too long for Ray's sockets.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home,
        mock_server() as (url, _),
        contextlib.closing(LocalCluster(home, url, variables)) as cluster,
    ):
        yield cluster


def _keep():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    from ray.cluster_utils import Cluster

    cluster, nodes = Cluster(), {}
    head_only = {"include_dashboard": False, "_system_config": {"health_check_period_ms": 500}}
    for request in map(json.loads, sys.stdin):
        if "remove" in request:
            cluster.remove_node(node := nodes.pop(request["remove"]), allow_graceful=False)
        else:
            node = cluster.add_node(**request, **({} if nodes else head_only))
            nodes[node.node_id] = node
        print(json.dumps([cluster.address, node.node_id]), file=answers, flush=True)
    cluster.shutdown()
    os.killpg(0, signal.SIGKILL)  # a removed node's agents would stay for a minute


if __name__ == "__main__":
    _keep()
