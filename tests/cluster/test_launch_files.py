"""The files for `ray up`, and what a sweep reads from the copy that it leaves on the head."""

import copy
import json
import re
import tomllib
from unittest import mock

import pytest
import yaml
from packaging.requirements import Requirement
from ray.autoscaler._private.node_provider_availability_tracker import NodeAvailabilitySummary
from ray.autoscaler._private.resource_demand_scheduler import ResourceDemandScheduler as SchedulerV1
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler as SchedulerV2
from ray.autoscaler.v2.scheduler import SchedulingRequest
from ray.autoscaler.v2.utils import ResourceRequestUtil

from orbis_ray.errors import InputError
from orbis_ray.execution.nodes import launch_failures, with_coming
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


@pytest.mark.parametrize("workers", [1, 2])
def test_rays_scheduler_starts_every_machine_of_ones_own(workers):
    written = yaml.safe_load((ROOT / ON_PREMISES).read_bytes())
    written["provider"]["worker_ips"] = written["provider"]["worker_ips"][:workers]
    config = prepare_config(written)
    assert "RAY_enable_autoscaler_v2=0 ray start --head" in config["head_start_ray_commands"][-1]
    kind, provider = config["head_node_type"], mock.Mock()
    provider.node_tags.return_value = {"ray-node-type": "head", "ray-user-node-type": kind}
    scheduler = SchedulerV1(provider, config["available_node_types"], config["max_workers"], kind, 1.0)
    launched, _ = scheduler.get_nodes_to_launch(["head"], {}, [], {}, [], {}, [], NodeAvailabilitySummary({}))
    assert launched == {kind: workers}


@pytest.mark.parametrize(("trials", "needs", "nodes"), [(3, (8, 1), 3), (5, (2, 0.25), 2), (40, (8, 1), 16)])
def test_rays_scheduler_starts_as_many_spot_workers_as_the_trials_fill(trials, needs, nodes):
    config = AutoscalingConfig(yaml.safe_load((ROOT / AWS).read_bytes()), skip_content_hash=True)
    wanted = [ResourceRequestUtil.make({"CPU": needs[0], "GPU": needs[1]})] * trials
    request = SchedulingRequest(
        disable_launch_config_check=True,
        node_type_configs=config.get_node_type_configs(),
        max_num_nodes=config.get_max_num_nodes(),
        resource_requests=ResourceRequestUtil.group_by_count(wanted),
    )
    launches = SchedulerV2().schedule(request).to_launch
    assert [(each.instance_type, each.count) for each in launches] == [("spot_gpu", nodes)]


@pytest.mark.parametrize("failure", ["", "spot_gpu: LaunchFailed (latest_attempt: 12:00:00) - MaxSpotInstanceCount"])
def test_a_waiting_sweep_shows_why_a_node_did_not_start(monkeypatch, failure):
    status = f"Pending:\n (no pending nodes)\nRecent failures:\n {failure or '(no failures)'}\n\nResources\n"
    monkeypatch.setattr("subprocess.run", mock.Mock(return_value=mock.Mock(stdout=status)))
    assert launch_failures("auto") == failure


def test_only_workers_are_spot_instances():
    kinds = prepared(AWS)["available_node_types"]
    assert [name for name, kind in kinds.items() if "InstanceMarketOptions" in kind["node_config"]] == ["spot_gpu"]


def test_the_pins_lie_within_what_the_package_accepts():
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "cluster/constraints.txt").read_text(), re.M))
    needs = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert {"ray", "torch", "pillow", "transformers"} <= pins.keys()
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
    assert with_coming([HEAD, WORKER]) == {NodeKind(8, 1, "A10G"): 5, NodeKind(0, 0): 1}
    for wrong in ("8", "[{cpu: 8}]", "[{cpus: many}]", "[{"):
        monkeypatch.setenv("ORBIS_NODES", wrong)
        with pytest.raises(InputError, match="ORBIS_NODES"):
            with_coming([HEAD])
