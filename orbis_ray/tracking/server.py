"""MLflow's UI for one database, on this machine alone."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

from orbis_ray.errors import InputError, OrbisError
from orbis_ray.tracking.destination import Destination
from orbis_ray.tracking.environment import mlflow_environment

_HOST = "127.0.0.1"
_USUAL_PORT = 5000
_LOG_SHOWN = 1500
_SECONDS_TO_STOP = 5


@contextlib.contextmanager
def serving(destination: Destination, port: int | None) -> Iterator[tuple[str, Callable[[], NoReturn]]]:
    """Run an MLflow server. Once it listens, this gives its address, and a function that waits for it to fail."""
    port = _free_port(port)
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    command += ["--no-serve-artifacts", "--uvicorn-opts", "--log-level warning --timeout-graceful-shutdown 1"]
    environment = mlflow_environment() | {
        "MLFLOW_BACKEND_STORE_URI": destination.full_uri(),  # not on the command line, as it may hold a password
        "MLFLOW_DEFAULT_ARTIFACT_ROOT": destination.artifacts,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_LOGGING_LEVEL": "ERROR",
    }
    # In ordinary use the server logs tracebacks from features that the page merely probes, so its log is kept back.
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server,
    ):

        def wait() -> NoReturn:
            status = server.wait()
            log.seek(0)
            ending = destination.scrubbed(log.read())[-_LOG_SHOWN:]
            raise OrbisError(f"MLflow's server ended with status {status}.\n{ending}".strip())

        try:
            while not _is_listening(port):
                if server.poll() is not None:
                    wait()
                time.sleep(0.1)
            yield f"http://{_HOST}:{port}", wait
        finally:
            server.terminate()
            # The listener is its child, which outlives it for a moment. The same port should serve again at once.
            deadline = time.monotonic() + _SECONDS_TO_STOP
            while _is_listening(port) and time.monotonic() < deadline:
                time.sleep(0.05)


def _free_port(wanted: int | None) -> int:
    for port in (_USUAL_PORT, 0) if wanted is None else (wanted,):
        with contextlib.suppress(OSError), socket.create_server((_HOST, port)) as listener:
            return listener.getsockname()[1]
    raise InputError(f"--port: {wanted} is in use or not allowed. Leave the option out to take a free one.")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
