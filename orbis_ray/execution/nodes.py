"""The nodes that a running Ray has, and those that may yet come.

Ray's autoscalers, v1 and v2, do not tell a driver their limits. `ray up` leaves them in a file on the head. KubeRay
keeps them in Kubernetes, so there they are unknown unless `$ORBIS_NODES` states them.
"""

import contextlib
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from orbis_ray.errors import InputError
from orbis_ray.execution.hardware import survey_gpus
from orbis_ray.execution.resources import NodeKind, Nodes

_LAUNCH_FILE = "~/ray_bootstrap_config.yaml"
_SET_BY_KUBERAY = "RAY_USAGE_STATS_KUBERAY_IN_USE"
_UNKNOWN = NodeKind(0, 0, is_known=False)
_UNKNOWN_NODES_ASKED_FOR = 32
_WITHOUT_BF16 = ("K80", "M60", "P4", "P100", "V100", "T4", "T4g")
_EXAMPLE = "[{cpus: 8, gpus: 1, count: 16, accelerator: A10G}]"


def cluster_nodes(earlier: Nodes) -> Nodes:
    """The nodes that are up or may come. One that was there `earlier` is expected back."""
    import ray

    expected = Counter({kind: count for kind, count in earlier.items() if kind.is_known})
    return with_coming([node["Resources"] for node in ray.nodes() if node["Alive"]]) | expected


def cluster_gpus(nodes: Nodes) -> list[bool]:
    """Whether each kind of usable GPU has bf16. One that is up is asked as a local one is; others go by their name."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    up = {_kind(n["Resources"]): n["NodeID"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("GPU")}
    sees_gpus = {"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}}
    ask = ray.remote(num_cpus=0, runtime_env=sees_gpus)(lambda: survey_gpus())
    answers = [ask.options(scheduling_strategy=NodeAffinitySchedulingStrategy(n, False)).remote() for n in up.values()]
    coming = [n.accelerator for n in nodes if n.gpus and (n.cpus, n.gpus) not in {(k.cpus, k.gpus) for k in up}]
    found = [has for survey in ray.get(answers) for has in survey.bf16_by_card()]
    found += [name not in _WITHOUT_BF16 for name in coming]
    if not found and not all(node.is_known for node in nodes):
        raise InputError(
            "--address: no GPU is up, and the nodes that may come are unknown, so `auto` cannot be settled. Set "
            f"ORBIS_DEVICE and ORBIS_PRECISION, or describe those nodes in ORBIS_NODES, such as {_EXAMPLE}."
        )
    return found


def gpus_up() -> int:
    """The GPUs of the nodes that are running now."""
    import ray

    return int(ray.cluster_resources().get("GPU", 0))


def launch_failures(address: str) -> str:
    """What the autoscaler says of the nodes that it could not start, such as a quota that is used up."""
    command = [str(Path(sys.executable).with_name("ray")), "status", "--verbose", f"--address={address}"]
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        status = subprocess.run(command, capture_output=True, text=True, timeout=20, check=False).stdout
        if failures := re.search(r"^Recent failures:\n (?!\(no failures)(.+)", status, re.M):
            return failures[1]
    return ""


def with_coming(alive: Sequence[Mapping[str, float]]) -> Nodes:
    """The nodes that may come, and those running ones that they do not include. `alive` has the latter's resources."""
    if stated := os.environ.get("ORBIS_NODES", "").strip():
        coming = _stated(stated)
    elif _SET_BY_KUBERAY in os.environ:
        coming = Counter({_UNKNOWN: _UNKNOWN_NODES_ASKED_FOR})
    else:
        coming = _launchable(len(alive))
    counted = {(kind.cpus, kind.gpus) for kind in +coming if kind.is_known}
    return coming + Counter(kind for kind in map(_kind, alive) if (kind.cpus, kind.gpus) not in counted)


def _launchable(alive: int) -> Nodes:
    """The nodes that the autoscaler may start.

    `ray up` gives a cloud type's resources; an own machine's show as it joins.
    """
    launch_file, kinds = Path(_LAUNCH_FILE).expanduser(), Nodes()
    config = (launch_file.is_file() and yaml.safe_load(launch_file.read_bytes())) or {}
    most = config.get("max_workers", 0)
    absent = max(0, most + 1 - alive)
    for node_type in config.get("available_node_types", {}).values():
        resources, count = node_type.get("resources", {}), min(node_type.get("max_workers", most), most)
        kinds.update({_kind(resources): count} if "CPU" in resources else {_UNKNOWN: min(count, absent)})
    return kinds


def _stated(text: str) -> Nodes:
    def nodes(cpus: float, gpus: float = 0, count: int = 1, accelerator: str = "") -> Nodes:
        return Counter({NodeKind(float(cpus), float(gpus), str(accelerator)): int(count)})

    try:
        return sum((nodes(**each) for each in yaml.safe_load(text)), Nodes())
    except (yaml.YAMLError, TypeError, ValueError):
        raise InputError(f"$ORBIS_NODES: '{text}': accepted: a list such as {_EXAMPLE}") from None


def _kind(resources: Mapping[str, float]) -> NodeKind:
    accelerator = next((name.partition(":")[2] for name in resources if name.startswith("accelerator_type:")), "")
    return NodeKind(resources.get("CPU", 0), resources.get("GPU", 0), accelerator)
