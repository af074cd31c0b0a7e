"""A real Slurm of two nodes on this machine's loopback, in a network namespace of its own where that is allowed.

A keeper process starts the daemons, and kills all that descends from it once its standard input closes. Nothing is
read from, or written to, a Slurm that the machine may belong to.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from orbis_ray.execution.slurm.processes import owning_descendants

ROOT = Path(__file__).parents[1]
NODES = ("a", "b")
_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter")
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
_SECONDS_FOR_A_COMMAND = 120

needs_slurm = pytest.mark.skipif(
    not all(shutil.which(name, path=_PATH) for name in _PROGRAMS) or os.geteuid() != 0,
    reason="it needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2",
)


def _configuration(folder):
    host = socket.gethostname().partition(".")[0]
    with contextlib.ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(1 + len(NODES))]
        controller, *ports = (listener.getsockname()[1] for listener in listeners)
    settings = {
        "ClusterName": "test",
        "SlurmUser": "root",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": controller,
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        # A requeued job waits until its credential has run out, which by default takes two minutes.
        "AuthInfo": f"socket={folder}/munge,cred_expire=10",
        "SchedulerParameters": "sched_interval=1,batch_sched_delay=0,bf_interval=1",
        "MessageTimeout": 60,  # the machine may be busy with other tests
        "KillWait": 30,
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": f"{folder}/spool-%n",
        "SlurmctldPidFile": f"{folder}/controller.pid",
        "SlurmdPidFile": f"{folder}/%n.pid",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SlurmdParameters": "config_overrides",
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "REQUEUE",
        "MailProg": "/bin/true",
    }
    lines = [f"{name}={value}" for name, value in settings.items()]
    for name, port in zip(NODES, ports, strict=True):
        lines.append(f"NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} CPUs=1")
    lines.append("PartitionName=usual Nodes=ALL Default=YES PriorityTier=1")
    lines.append("PartitionName=cancelling Nodes=ALL PriorityTier=1 PreemptMode=CANCEL")
    lines.append("PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF")
    return "\n".join(lines) + "\n"


class LocalSlurm:
    def __init__(self, folder):
        self.folder = Path(folder)
        (self.folder / "slurm.conf").write_text(_configuration(folder))
        foreign = ("SLURM", "SBATCH", "SRUN", "RAY_", "ORBIS_", "PYTEST_")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        self.environment = inherited | {"SLURM_CONF": f"{folder}/slurm.conf", "PATH": _PATH, "PYTHONPATH": str(ROOT)}
        self.environment["RAY_worker_niceness"] = "0"  # or other tests that run beside it starve its workers
        probe = ["unshare", "--net", "ip", "link", "set", "lo", "up"]
        self.is_isolated = subprocess.run(probe, env=self.environment, capture_output=True, timeout=60).returncode == 0
        command = [sys.executable, "-m", __name__, folder]
        if self.is_isolated:
            command = ["unshare", "--net", *command, "isolated"]
        with (self.folder / "daemons.log").open("w") as log:
            streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
            self._keeper = subprocess.Popen(command, env=self.environment, start_new_session=True, **streams)

    def wait_until_up(self):
        self.wait_until(lambda: (self.folder / "started").exists(), 120)
        idle_nodes = ["sinfo", "--noheader", "--partition=usual", "--states=idle", "--format=%D"]
        self.wait_until(lambda: self.run(*idle_nodes, check=False) == str(len(NODES)), 120)

    def run(self, *command, check=True, cwd=None):
        """What the command prints, on the cluster's login node."""
        enter = ["nsenter", f"--net=/proc/{self._keeper.pid}/ns/net"] if self.is_isolated else []
        options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, "timeout": _SECONDS_FOR_A_COMMAND}
        ended = subprocess.run([*enter, *map(str, command)], env=self.environment, cwd=cwd or self.folder, **options)
        assert ended.returncode == 0 or not check, ended.stderr
        return ended.stdout.strip()

    def job(self, number):
        """The fields of `scontrol show job`."""
        return dict(word.partition("=")[::2] for word in self.run("scontrol", "show", "job", number).split())

    def wait_until(self, condition, seconds, log=None):
        """Fails with the end of `log`, by default the daemons', when time runs out."""
        deadline, log = time.monotonic() + seconds, log or self.folder / "daemons.log"
        while not (found := condition()):
            is_in_time = time.monotonic() < deadline and self._keeper.poll() is None
            assert is_in_time, log.read_text()[-4000:] if log.exists() else f"there is no {log}"
            time.sleep(0.25)
        return found

    def close(self):
        try:
            self._keeper.communicate(timeout=60)
        finally:
            self._keeper.kill()


@contextlib.contextmanager
def local_slurm():
    # Not under pytest's folder, whose path is too long for a socket.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        contextlib.closing(LocalSlurm(folder)) as slurm,
    ):
        slurm.wait_until_up()
        yield slurm


def _keep(folder, is_isolated):
    if is_isolated:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        # The C library resolves no name to an IPv4 address while 127.0.0.1 is the only one.
        subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    key = Path(folder, "key")
    key.write_bytes(os.urandom(128))
    key.chmod(0o400)
    munge = [f"--key-file={key}", f"--socket={folder}/munge", f"--pid-file={folder}/munge.pid"]
    munge += [f"--seed-file={folder}/munge.seed", f"--log-file={folder}/munge.log", "--origin=127.0.0.1"]
    with owning_descendants():
        subprocess.run(["munged", "--force", *munge], stdin=subprocess.DEVNULL, check=True, timeout=60)
        for daemon in (["slurmctld"], *(["slurmd", "-N", name] for name in NODES)):
            subprocess.Popen([*daemon, "-D"], stdin=subprocess.DEVNULL)
        Path(folder, "started").touch()
        sys.stdin.read()


if __name__ == "__main__":
    _keep(sys.argv[1], is_isolated=len(sys.argv) > 2)
