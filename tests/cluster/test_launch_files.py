"""The files for `ray up`, and what a sweep reads from the copy that it leaves on the head."""

import copy
import json
import re
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from ray.autoscaler._private.util import prepare_config, validate_config

from orbis_ray.errors import InputError
from orbis_ray.execution.nodes import with_coming
from orbis_ray.execution.resources import NodeKind, Request, slots
from tests.clusters import ROOT

AWS, ON_PREMISES = "cluster.yaml", "cluster/on_premises.yaml"
HEAD, WORKER = {"memory": 1e9, "node:__internal_head__": 1}, {"CPU": 8, "GPU": 1, "accelerator_type:A10G": 1}


def prepared(name):
    return prepare_config(yaml.safe_load((ROOT / name).read_bytes()))


@pytest.fixture
def launch(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for variable in ("ORBIS_NODES", "RAY_USAGE_STATS_KUBERAY_IN_USE"):
        monkeypatch.delenv(variable, raising=False)
    return lambda config: (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config))


@pytest.mark.parametrize("name", [AWS, ON_PREMISES])
def test_ray_accepts_it_and_none_of_its_unsafe_defaults_is_left(name):
    config = prepared(name)
    validate_config(copy.deepcopy(config))
    commands = "\n".join(command for key, value in config.items() if key.endswith("commands") for command in value)
    assert config["auth_mode"] == "token"
    assert "0.0.0.0" not in commands and "ray-wheels" not in commands
    assert "--autoscaling-config=~/ray_bootstrap_config.yaml" in commands
    assert {"ORBIS_OUT", "ORBIS_DEVICE", "ORBIS_PRECISION", "RAY_ADDRESS"} <= set(re.findall(r"(\w+)=", commands))
    assert [source for source in config["file_mounts"].values() if not (ROOT / source).exists()] == []


def test_only_workers_are_spot_instances():
    kinds = prepared(AWS)["available_node_types"]
    assert [name for name, kind in kinds.items() if "InstanceMarketOptions" in kind["node_config"]] == ["spot_gpu"]


def test_the_pins_lie_within_what_the_package_accepts():
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "cluster/constraints.txt").read_text(), re.M))
    needs = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert {"ray", "torch", "pillow"} <= pins.keys()
    assert [need for need in needs if need.name in pins and pins[need.name] not in need.specifier] == []


@pytest.mark.parametrize("workers", [0, 3])
def test_a_cloud_cluster_has_the_same_room_whatever_is_up(launch, workers):
    launch(prepared(AWS))
    nodes = with_coming([HEAD] + [WORKER] * workers)
    assert [slots(nodes, Request(*request)) for request in [(8, 1), (2, 0.25), (1, 2), (9, 0)]] == [16, 64, 0, 0]


def test_machines_of_ones_own_might_hold_anything_until_they_have_joined(launch):
    launch(prepared(ON_PREMISES))
    assert slots(with_coming([HEAD, WORKER]), Request(1, 4)) == 1
    assert slots(with_coming([HEAD, WORKER, WORKER]), Request(1, 4)) == 0
    assert slots(with_coming([HEAD, WORKER, WORKER]), Request(1, 1)) == 2


def test_under_kuberay_the_limits_are_unknown_unless_they_are_stated(launch, monkeypatch):
    assert slots(with_coming([HEAD]), Request(1, 0)) == 0
    monkeypatch.setenv("RAY_USAGE_STATS_KUBERAY_IN_USE", "1")
    assert slots(with_coming([HEAD]), Request(1, 8))
    monkeypatch.setenv("ORBIS_NODES", "[{cpus: 8, gpus: 1, count: 5, accelerator: A10G}]")
    assert with_coming([HEAD, WORKER]) == [NodeKind(8, 1, 5, "A10G"), NodeKind(0, 0, 1)]
    for wrong in ("8", "[{cpu: 8}]", "[{cpus: many}]", "[{"):
        monkeypatch.setenv("ORBIS_NODES", wrong)
        with pytest.raises(InputError, match="ORBIS_NODES"):
            with_coming([HEAD])
