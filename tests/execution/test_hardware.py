"""What `auto` means on machines whose GPUs are mocked."""

import json
import re
from unittest import mock

import pynvml
import pytest
import torch

from orbis_ray.errors import InputError
from orbis_ray.execution import hardware
from orbis_ray.execution.nodes import cluster_gpus
from orbis_ray.execution.resources import NodeKind
from orbis_ray.models.hardware import Hardware
from tests.sweeps import invoke, write_sweep


@pytest.fixture
def torch_finds(monkeypatch, tmp_path):
    """A machine with one NVIDIA card. The function sets what torch makes of it."""
    answers = {"Init": None, "DeviceGetCount": 1, "DeviceGetHandleByIndex": 0, "DeviceGetUUID": "GPU-a"}
    for name, answer in (answers | {"SystemGetDriverVersion": "580.1"}).items():
        monkeypatch.setattr(pynvml, f"nvml{name}", mock.Mock(return_value=answer))
    for name in ("ORBIS_DEVICE", "ORBIS_PRECISION", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("orbis_ray.store.files.node_cache", lambda: str(tmp_path))

    def finds(gpus, *reasons):
        hardware.survey_gpus.cache_clear()
        monkeypatch.setattr("subprocess.run", asked := mock.Mock())
        usable = {uuid: [has_bf16, 24.0] for uuid, has_bf16 in gpus.items()}
        asked.return_value = mock.Mock(returncode=0, stdout=json.dumps({"usable": usable, "reasons": reasons}))
        return asked

    yield finds
    hardware.survey_gpus.cache_clear()


@pytest.mark.parametrize(("has_bf16", "precision"), [(False, "fp32"), (True, "bf16")])
def test_auto_takes_a_gpu_that_torch_computes_on(torch_finds, has_bf16, precision):
    torch_finds({"GPU-a": has_bf16})
    assert hardware.hardware_chooser()("auto", "auto") == Hardware("cuda", precision)


def test_a_card_that_torch_cannot_use_stops_the_sweep_unless_the_cpu_is_chosen(torch_finds, monkeypatch):
    torch_finds({}, "The NVIDIA driver on your system is too old\nand more")
    with pytest.raises(InputError, match="cannot use it: The NVIDIA driver on your system is too old\n"):
        hardware.hardware_chooser()("auto", "auto")
    assert hardware.hardware_chooser()("cpu", "auto") == Hardware("cpu", "fp32")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    torch_finds({}, "no card is visible")
    assert hardware.hardware_chooser()("auto", "auto") == Hardware("cpu", "fp32")


def test_predict_follows_the_same_rule(torch_finds, tmp_path):
    torch_finds({}, "the driver is too old")
    with pytest.raises(InputError, match="the driver is too old"):
        invoke("predict", tmp_path, "image.png")
    assert hardware.claim_device("cpu") == "cpu"
    torch_finds({})
    assert hardware.claim_device("auto") == "cpu"
    with pytest.raises(InputError, match="needs a GPU"):
        hardware.claim_device("cuda")


def test_an_unusable_card_beside_a_usable_one_is_named_and_left_out(torch_finds, capsys):
    torch_finds({"GPU-a": True}, "no kernel image is available")
    assert hardware.hardware_chooser()("auto", "auto") == Hardware("cuda", "bf16")
    assert "no kernel image is available" in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's card works")
def test_the_real_torch_gives_a_reason():
    survey = hardware._ask_torch()
    assert survey.usable == {}
    assert re.search("CUDA|NVIDIA", survey.reasons[0])


def test_torch_is_asked_once(torch_finds):
    torch_finds({"GPU-a": True})
    hardware.local_gpus()
    asked = torch_finds({})
    assert (hardware.local_gpus(), asked.called) == ({"GPU-a": (True, 24.0)}, False)


def test_a_cluster_whose_nodes_are_unknown_is_not_taken_to_have_no_gpu(monkeypatch):
    monkeypatch.setattr("ray.nodes", list)
    monkeypatch.setattr("ray.get", list)
    assert cluster_gpus({NodeKind(4, 0): 1}) == []
    with pytest.raises(InputError, match="no GPU is up"):
        cluster_gpus({NodeKind(4, 0): 1, NodeKind(0, 0, is_known=False): 8})


def test_a_dry_run_plans_for_a_gpu_that_this_machine_lacks(torch_finds, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    torch_finds({})
    file = write_sweep(tmp_path / "sweep.yaml", {"base": {"device": "cuda", "precision": "bf16"}})
    assert "Device: cuda, in bf16 (this machine has no" in invoke("sweep", file, "--dry-run", "--out", tmp_path)


def test_a_cluster_asks_a_gpu_that_is_up_and_goes_by_the_name_of_one_to_come(torch_finds, monkeypatch):
    torch_finds({"GPU-a": True})
    node = {"Alive": True, "NodeID": "ab" * 28, "Resources": {"CPU": 4, "GPU": 1, "accelerator_type:G": 1}}
    monkeypatch.setattr("ray.nodes", lambda: [node])
    monkeypatch.setattr("ray.remote", lambda **_: lambda task: mock.Mock(**{"options.return_value.remote": task}))
    monkeypatch.setattr("ray.get", list)
    kinds = {NodeKind(4, 1, "G"): 1, NodeKind(8, 1, "T4"): 2, NodeKind(16, 1, "L40S"): 2, NodeKind(2, 0): 1}
    assert cluster_gpus(kinds) == [True, False, True]
