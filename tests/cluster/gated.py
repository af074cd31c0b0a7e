"""A plug-in whose network counts its forward passes, and stops dead at the one that a test names."""

import contextlib
import ctypes
import os
import time
from pathlib import Path

from orbis_ray.lazy import torch
from orbis_ray.methods.vanilla import Vanilla
from orbis_ray.models.backbones.cnn import Cnn

ENCODER_SIZE = 16


def _pass_gate(phase):
    if "GATES" not in os.environ:
        return
    folder = Path(os.environ["GATES"])
    with (folder / f"{phase}.passes").open("a") as passes:
        passes.write(".")
    for gate in folder.glob(f"{phase}.stop-at-*"):
        if (folder / f"{phase}.passes").stat().st_size >= int(gate.name.rpartition("-")[2]):
            import ray

            with contextlib.suppress(FileNotFoundError):  # another worker was first
                gate.rename(folder / f"stopped-on-{ray.get_runtime_context().get_node_id()}")
                time.sleep(3600)


def _before_forward(network, inputs):
    if torch.is_inference_mode_enabled():
        _pass_gate("embedding")
    elif network.training:
        _pass_gate("simclr" if inputs[0].shape[-1] == ENCODER_SIZE else "training")


class Gated(Cnn):
    name = "gated"

    def build(self, size):
        network = super().build(size)
        network.register_forward_pre_hook(_before_forward)
        return network

    def seconds(self, size):
        return 9e-4  # enough for the open set to make several segments


class Buggy(Vanilla):
    name = "buggy"

    def losses(self, batch):
        _pass_gate("bug")
        return {"classification": batch.no_such_field}


class Crashing(Vanilla):
    name = "crashing"

    def losses(self, batch):
        ctypes.string_at(0)


class Poisoning(Vanilla):
    name = "poisoning"

    def losses(self, batch):
        raise torch.AcceleratorError("CUDA error: device-side assert triggered")


class Greedy(Vanilla):
    name = "greedy"

    def losses(self, batch):
        return {"classification": torch.empty(1 << 50).sum()}
