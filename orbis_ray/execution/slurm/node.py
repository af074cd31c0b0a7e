"""The task that `srun` starts on each node of a job with several. It keeps Ray up there until its input ends.

All tasks read the same lines from the job's first process, and each answers with one line:

    (at the start)    the head's task starts Ray          up ADDRESS
    join ADDRESS      the others start Ray                up ADDRESS
    notice            the node's trials checkpoint        progress, or idle
"""

import importlib.util
import ipaddress
import os
import signal
import socket
import subprocess
import sys

from orbis_ray.errors import OrbisError
from orbis_ray.execution.hardware import local_cpus, local_gpus
from orbis_ray.execution.ray_session import OBJECT_STORE_BYTES, node_variables, scratch_folder
from orbis_ray.execution.slurm.commands import ask, shown
from orbis_ray.execution.slurm.processes import owning_descendants, start_shielded
from orbis_ray.training.state import notice

SECONDS_TO_CHECKPOINT = 40.0
"""Of the minute's warning. The rest is for stopping the sweep, and for the request to requeue."""
_ON_ONE_MACHINE = "127.0.0.2"
"""Ray would swap 127.0.0.1 for the machine's outward address."""
_TRIES_TO_START = 3


def main(head: str) -> None:
    """`head` is Slurm's name for the node on which the sweep itself runs."""
    signal.signal(signal.SIGTERM, lambda *_: None)  # the job's first process gets it too, and then gives notice
    is_head = os.environ["SLURMD_NODENAME"] == head
    with scratch_folder() as scratch, owning_descendants():
        if is_head:
            print("up", _start_ray(scratch, None), flush=True)
        for line in sys.stdin:
            order, _, address = line.strip().partition(" ")
            if order == "join" and not is_head:
                print("up", _start_ray(scratch, address), flush=True)
            elif order == "notice":
                print("progress" if notice.give(scratch, SECONDS_TO_CHECKPOINT) else "idle", flush=True)


def _start_ray(scratch: str, head_address: str | None) -> str:
    """Start the head, or a node that joins it, on free ports and within the allocation. Returns the head's address."""
    variables = node_variables(scratch) | {notice.FOLDER_VARIABLE: scratch}
    variables["RAY_USAGE_STATS_REPORT_URL"] = ""  # or the head would post that usage statistics are off
    own = _own_address()
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--disable-usage-stats"]
    command += [f"--node-ip-address={own}", f"--num-cpus={local_cpus()}", f"--num-gpus={len(local_gpus())}"]
    command += [f"--object-store-memory={OBJECT_STORE_BYTES}", f"--temp-dir={scratch}/ray"]
    command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
    for _ in range(_TRIES_TO_START):  # another job may take a port first
        if head_address:
            address, role = head_address, [f"--address={head_address}"]
        else:
            port = _free_port(own)
            address, role = f"{own}:{port}", ["--head", f"--port={port}", "--include-dashboard=false"]
            if importlib.util.find_spec("grpc"):  # Ray then serves its client too, by default on a fixed port
                role.append(f"--ray-client-server-port={_free_port(own)}")
        with open(f"{scratch}/start.log", "w+") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            if start_shielded([*command, *role], variables, **streams).wait() == 0:
                return address
            log.seek(0)
            said = log.read()
    raise OrbisError(f"Ray did not start on {os.environ['SLURMD_NODENAME']}:\n{said}")


def _own_address() -> str:
    """The address from which this node reaches another of the job's. Its own name may resolve to loopback."""
    nodes = ask("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
    other = next(name for name in nodes if name != os.environ["SLURMD_NODENAME"])
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((shown("node", other, "NodeAddr") or other, 1))  # this only looks the route up
        address: str = probe.getsockname()[0]
    return _ON_ONE_MACHINE if ipaddress.ip_address(address).is_loopback else address


def _free_port(address: str) -> int:
    with socket.create_server((address, 0)) as listener:
        return int(listener.getsockname()[1])


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except OrbisError as error:
        sys.exit(f"error: {error}")
