"""Starting a private Ray that listens on loopback and contacts nobody, or joining a cluster."""

import contextlib
import fcntl
import logging
import os
import secrets
import shutil
import signal
import site
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from orbis_ray.errors import InputError, describe, without_secrets
from orbis_ray.execution.hardware import local_cpus, local_gpus, only_usable_gpus
from orbis_ray.execution.jobs import REAL_HOME
from orbis_ray.execution.nodes import cluster_nodes
from orbis_ray.execution.resources import USUAL_GPU_GIB, NodeKind, Nodes

_EVERY_SESSION = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a thread that outlives the session would start a stock Ray of its own
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it would answer SIGTERM with a stack dump and an abort
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
}
LOOPBACK = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
"""The variable that, at 0, keeps every listener on loopback, on Linux too. Ray reads it as it is imported."""
TOKEN = "RAY_AUTH_TOKEN"
"""Ray reads it once in a process, so it outlasts a session, as the one above does."""
_PRIVATE_SESSION = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
}
OBJECT_STORE_BYTES = 200 << 20
_LONGEST_TEMPORARY_ROOT = 16
"""Ray puts sockets under it, and a socket's path has at most 107 bytes."""
_PREFIX = "orbis-ray-"
_NODES_FRESH_SECONDS = 5.0


class RaySession:
    """A sweep's connection to Ray. Nothing is imported or started until `start`."""

    def __init__(self, address: str | None) -> None:
        self.address = None if address == "local" else address
        self.started = False
        self.scratch = ""
        """A folder on this machine that lasts as long as the session."""
        self._undo = contextlib.ExitStack()
        self._nodes, self._nodes_due = Nodes(), 0.0

    def prepare(self) -> None:
        """Call this before any code of the user's, such as a plug-in or a callback, that may import Ray."""
        os.environ.update(_EVERY_SESSION)
        if not self.address and "ray" not in sys.modules:
            os.environ[LOOPBACK] = "0"

    def start(self) -> None:
        """Start Ray or connect to it.

        Call it on the main thread: Ray's processes end with the thread that started them.
        """
        if self.started:
            return
        before = dict(os.environ)
        self.prepare()
        self.scratch = self._undo.enter_context(scratch_folder())
        on_termination = signal.getsignal(signal.SIGTERM)
        self.started = True
        try:
            self._join(self.address) if self.address else self._start_private()
        except SystemExit:  # Ray's answer to SIGTERM, until the handler is put back
            raise KeyboardInterrupt from None
        finally:
            changed = {name for name in os.environ if os.environ[name] != before.get(name)} - {LOOPBACK, TOKEN}
            self._undo.callback(os.environ.update, {name: before[name] for name in changed & before.keys()})
            for name in changed - before.keys():
                self._undo.callback(os.environ.pop, name, None)
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_termination)

    def nodes(self) -> Nodes:
        """The nodes that stages can run on. For a private session, this needs no Ray."""
        if not self.address:
            memory = min((gpu.memory_gib for gpu in local_gpus().values()), default=USUAL_GPU_GIB)
            return Nodes([NodeKind(local_cpus(), len(local_gpus()), gpu_gib=memory)])
        self.start()
        if time.monotonic() >= self._nodes_due:
            self._nodes, self._nodes_due = cluster_nodes(self._nodes), time.monotonic() + _NODES_FRESH_SECONDS
        return self._nodes

    def stop(self) -> None:
        was_started, self.started = self.started, False
        with self._undo:
            if was_started and (ray := sys.modules.get("ray")):  # an interrupted import cannot be done again
                ray.shutdown()

    def _join(self, address: str) -> None:
        if address.startswith("ray://"):
            raise InputError("--address: Ray Client (ray://) cannot carry a sweep. Run it on the head, with `auto`.")
        import ray

        try:
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise InputError(f"--address: cannot join Ray at {without_secrets(address)}: {describe(error)}") from None

    def _start_private(self) -> None:
        if os.environ.get(LOOPBACK) != "0":
            raise InputError(f"Ray is imported already, so it would listen on the network. Set {LOOPBACK}=0 first.")
        os.environ.setdefault(TOKEN, secrets.token_hex(32))
        variables = node_variables(self.scratch)
        import ray  # under the user's own home, before that is swapped

        os.environ.update(variables)
        try:
            ray.init(
                "local",
                num_cpus=local_cpus(),
                num_gpus=len(local_gpus()),
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                logging_level=logging.CRITICAL,
                log_to_driver=False,
            )
        finally:
            os.environ["HOME"] = variables[REAL_HOME]


def node_variables(scratch: str) -> dict[str, str]:
    """The variables under which to start a Ray node that contacts nobody, and keeps its files in `scratch`."""
    # Ray asks cloud metadata addresses what it runs on, unless this file is in the home folder.
    Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
    variables = _EVERY_SESSION | _PRIVATE_SESSION | {"HOME": scratch, "RAY_TMPDIR": scratch}
    variables |= {REAL_HOME: os.path.expanduser("~"), "PYTHONUSERBASE": site.getuserbase()}
    if (source_root := str(Path(__file__).parents[2])) not in site.getsitepackages():
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [source_root, os.environ.get("PYTHONPATH")]))
    return variables | only_usable_gpus()


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """A temporary folder with a lock in it. A killed sweep leaves its own unlocked, and the next one removes that."""
    root = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_ROOT else "/tmp"
    for lock in Path(root).glob(f"{_PREFIX}*/held"):
        with contextlib.suppress(OSError), lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(lock.parent)
    folder = tempfile.mkdtemp(prefix=_PREFIX, dir=root)
    with open(f"{folder}/new", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        os.rename(f"{folder}/new", f"{folder}/held")
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
