"""The nodes that a running Ray has, and those that may yet come.

Ray's autoscalers, v1 and v2, do not tell a driver their limits. `ray up` leaves them in a file on the head. KubeRay
keeps them in Kubernetes, so there they are unknown unless `$ORBIS_NODES` states them.
"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from orbis_ray.errors import InputError
from orbis_ray.execution.resources import NodeKind

_LAUNCH_FILE = "~/ray_bootstrap_config.yaml"
_SET_BY_KUBERAY = "RAY_USAGE_STATS_KUBERAY_IN_USE"
_UNKNOWN_NODES_ASKED_FOR = 32
_EXAMPLE = "[{cpus: 8, gpus: 1, count: 16, accelerator: A10G}]"


def cluster_nodes(joined: bool, earlier: Sequence[NodeKind]) -> list[NodeKind]:
    """A Ray that was not `joined` is private, and never grows. A node that was there `earlier` is expected back."""
    import ray

    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    now = with_coming(alive) if joined else _merged([], alive)
    counts: dict[NodeKind, int] = {}
    for kind in (*now, *(kind for kind in earlier if kind.is_known)):
        one = replace(kind, count=1)
        counts[one] = max(kind.count, counts.get(one, 0))
    return [replace(kind, count=count) for kind, count in counts.items()]


def with_coming(alive: Sequence[Mapping[str, float]]) -> list[NodeKind]:
    """`alive` holds the resources of each running node."""
    if stated := os.environ.get("ORBIS_NODES", "").strip():
        return _merged(_stated(stated), alive)
    if _SET_BY_KUBERAY in os.environ:
        return _merged([NodeKind.unknown(_UNKNOWN_NODES_ASKED_FOR)], alive)
    launch_file = Path(_LAUNCH_FILE).expanduser()
    config = yaml.safe_load(launch_file.read_bytes()) if launch_file.is_file() else None
    return _merged(_launchable(config or {}, len(alive)), alive)


def _launchable(config: dict[str, Any], alive: int) -> list[NodeKind]:
    """`ray up` has filled in each cloud instance type's resources. A machine of one's own shows them as it joins."""
    kinds = []
    most = config.get("max_workers", 0)
    absent = max(0, most + 1 - alive)
    for node_type in config.get("available_node_types", {}).values():
        resources, count = node_type.get("resources", {}), min(node_type.get("max_workers", most), most)
        kinds.append(_kind(resources, count) if "CPU" in resources else NodeKind.unknown(min(count, absent)))
    return kinds


def _stated(text: str) -> list[NodeKind]:
    def kind(cpus: float, gpus: float = 0, count: int = 1, accelerator: str = "") -> NodeKind:
        return NodeKind(float(cpus), float(gpus), int(count), str(accelerator))

    try:
        return [kind(**each) for each in yaml.safe_load(text)]
    except (yaml.YAMLError, TypeError, ValueError):
        raise InputError(f"$ORBIS_NODES: '{text}': accepted: a list such as {_EXAMPLE}") from None


def _merged(coming: list[NodeKind], alive: Sequence[Mapping[str, float]]) -> list[NodeKind]:
    counts: Counter[NodeKind] = Counter()
    for kind in coming:
        counts[replace(kind, count=1)] += kind.count
    counted = {(kind.cpus, kind.gpus) for kind in +counts if kind.is_known}
    counts.update(kind for kind in (_kind(each, 1) for each in alive) if (kind.cpus, kind.gpus) not in counted)
    return [replace(kind, count=count) for kind, count in (+counts).items()]


def _kind(resources: Mapping[str, float], count: int) -> NodeKind:
    accelerator = next((name.partition(":")[2] for name in resources if name.startswith("accelerator_type:")), "")
    return NodeKind(resources.get("CPU", 0), resources.get("GPU", 0), count, accelerator)
