"""What `auto` means on machines whose GPUs are mocked."""

import json
from unittest import mock

import pynvml
import pytest

from orbis_ray.execution import hardware
from orbis_ray.execution.nodes import cluster_gpus
from orbis_ray.execution.resources import NodeKind
from orbis_ray.models.hardware import Hardware


@pytest.fixture
def torch_finds(monkeypatch, tmp_path):
    """A machine with one NVIDIA card. The function sets what torch makes of it."""
    answers = {"Init": None, "DeviceGetCount": 1, "DeviceGetHandleByIndex": 0, "DeviceGetUUID": "GPU-a"}
    for name, answer in (answers | {"SystemGetDriverVersion": "580.1"}).items():
        monkeypatch.setattr(pynvml, f"nvml{name}", mock.Mock(return_value=answer))
    for name in ("ORBIS_DEVICE", "ORBIS_PRECISION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("orbis_ray.store.files.node_cache", lambda: str(tmp_path))

    def finds(gpus):
        hardware.local_gpus.cache_clear()
        monkeypatch.setattr("subprocess.run", asked := mock.Mock())
        asked.return_value.stdout = json.dumps(gpus).encode()
        return asked

    yield finds
    hardware.local_gpus.cache_clear()


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [({}, ("cpu", "fp32")), ({"GPU-a": False}, ("cuda", "fp32")), ({"GPU-a": True}, ("cuda", "bf16"))],
)
def test_auto_takes_only_a_gpu_that_torch_computes_on(torch_finds, gpus, expected):
    torch_finds(gpus)
    assert hardware.hardware_chooser()("auto", "auto") == Hardware(*expected)


def test_torch_is_asked_once(torch_finds):
    torch_finds({"GPU-a": True})
    hardware.local_gpus()
    asked = torch_finds({})
    assert (hardware.local_gpus(), asked.called) == ({"GPU-a": True}, False)


def test_a_cluster_asks_a_gpu_that_is_up_and_goes_by_the_name_of_one_to_come(torch_finds, monkeypatch):
    torch_finds({"GPU-a": True})
    node = {"Alive": True, "NodeID": "ab" * 28, "Resources": {"CPU": 4, "GPU": 1, "accelerator_type:G": 1}}
    monkeypatch.setattr("ray.nodes", lambda: [node])
    monkeypatch.setattr("ray.remote", lambda **_: lambda task: mock.Mock(**{"options.return_value.remote": task}))
    monkeypatch.setattr("ray.get", list)
    kinds = {NodeKind(4, 1, "G"): 1, NodeKind(8, 1, "T4"): 2, NodeKind(16, 1, "L40S"): 2, NodeKind(2, 0): 1}
    assert cluster_gpus(kinds) == [True, False, True]
