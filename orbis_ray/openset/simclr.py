"""SimCLR (Chen et al. 2020) on the open set: step 0 of ORBIS.

Departures: the projection head is Linear, ReLU, Linear, without BatchNorm; and while workers on GPUs share BatchNorm's
statistics, as in the paper, workers on CPUs each use their own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from orbis_ray.data.images.views import random_views
from orbis_ray.data.packed.pixels import PixelSource
from orbis_ray.errors import StageError
from orbis_ray.lazy import torch
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.hardware import Hardware, environment, torch_seeded
from orbis_ray.models.shape import InputShape
from orbis_ray.models.statistics import STATISTICS
from orbis_ray.models.weights import WeightsStage, backbone_output
from orbis_ray.openset.process_group import GroupCheckpoints, ProcessGroup
from orbis_ray.openset.settings import SimclrSettings
from orbis_ray.store.entries import Output, Store
from orbis_ray.streams import stream_rng, stream_seed
from orbis_ray.training.contrastive import nt_xent
from orbis_ray.training.loop import LoopStage, Run
from orbis_ray.training.memory import Memory, recomputing
from orbis_ray.training.sampling import Sampler
from orbis_ray.training.shared import Shared
from orbis_ray.training.state.checkpoints import Checkpoints
from orbis_ray.training.state.stateful import Stateful

NAME_IN_KEYS = "openset.simclr"

_CHECK_EVERY = 50


class SimclrStage(WeightsStage, LoopStage):
    """The stage that trains an encoder on the open set."""

    kind = "simclr"
    memory_advice = "Lower encoder.batch_size or encoder.size, or raise encoder.workers or resources.gpus."

    def __init__(self, backbone: Backbone, images: PixelSource, settings: SimclrSettings, hardware: Hardware) -> None:
        super().__init__(backbone, images.geometry.size)
        self.images, self.settings, self.hardware = images, settings, hardware
        self.needs, self.workers = images.stages, settings.workers
        self.label = f"{backbone.name} on {images.count:,} images"
        self.device = hardware.device
        self.is_large = backbone.is_large(self.size)
        self.steps = settings.steps or math.ceil((settings.epochs or 0) * max(1, images.count // settings.batch_size))
        self.seconds = self.steps * 2 * settings.batch_size * 3 * backbone.seconds(self.size) / hardware.speed
        self.memory = Memory.of(
            backbone, InputShape.of(self.size), hardware.precision, 2 * settings.batch_size / self.workers
        )

    def inputs(self) -> dict[str, Any]:
        settings = self.settings.model_dump(mode="json")
        return {**super().inputs(), "images": self.images.identity, **settings, **asdict(self.hardware)}

    def checkpoints(self, store: Store) -> Checkpoints:
        if self.workers == 1:
            return super().checkpoints(store)
        return GroupCheckpoints(store, self.ref.key, ProcessGroup.of(self.workers), self.hardware.device)

    def start(self, store: Store, shared: Shared) -> Run:
        if self.images.count < self.workers:
            raise StageError(f"encoder.workers: {self.workers} workers cannot share {self.images.count} open images")
        return SimclrRun(self, store, ProcessGroup.of(self.workers))


class SimclrRun(Stateful):
    """One worker's share of a SimCLR training in progress."""

    not_state = ("group", "pixels", "_replica", "_tight")
    curve = ()

    def __init__(self, stage: SimclrStage, store: Store, group: ProcessGroup) -> None:
        from orbis_ray.data.packed.tensors import open_source
        from orbis_ray.models.networks import FeatureExtractor, projection_head
        from orbis_ray.training.optimizer import Optimizer

        self.settings = settings = stage.settings
        self.group, self.device = group, stage.hardware.claim()
        self.pixels = open_source(stage.images, store, self.device)
        self.sampler = Sampler(np.arange(len(self.pixels)), settings.batch_size, settings.seed, "simclr/batches")
        with torch_seeded(stream_seed(settings.seed, "simclr/init"), self.device):
            body = stage.backbone.build(stage.size)
            backbone = FeatureExtractor(body, stage.size, STATISTICS["imagenet"], stage.hardware.precision)
            self.network: Any = torch.nn.Sequential(backbone, projection_head(backbone.width)).to(self.device)
        if group.size > 1 and self.device.type == "cuda":
            from timm.layers import convert_sync_batchnorm

            self.network = convert_sync_batchnorm(self.network)
        self._replica = group.replicate(self.network)
        self._tight = stage.recomputes or stage.memory.is_tight(self.device)
        if group.size > 1:  # a block that runs again shares its statistics again, so all must or none
            self._tight = bool(group.from_leader(np.array([int(self._tight)]), self.device.type)[0])
        self.optimizer = Optimizer(simclr_optimizer(self.network, settings), self.learning_rate)
        self.step, self.stop, self.seconds = 0, stage.steps, 0.0
        self.losses: list[float] = []

    def learning_rate(self, step: int) -> float:
        warmup = round(self.settings.warmup * self.stop)
        if step < warmup:
            return self.settings.lr * (step + 1) / warmup
        return self.settings.lr * (1 + math.cos(math.pi * (step - warmup) / (self.stop - warmup))) / 2

    def loss_and_gradients(self, views: torch.Tensor) -> tuple[torch.Tensor, Sequence[torch.Tensor]]:
        """The whole batch's loss and gradients, from this worker's [2b, 3, size, size] first and then second views."""
        with recomputing([self.network] if self._tight else []):
            loss = nt_xent(self.group.gather_views(self._replica(views)), self.settings.kappa)
            return loss, self.group.gradients(loss, self.optimizer.parameters)

    def advance(self) -> None:
        seed, worker = self.settings.seed, f"/{self.group.rank}" if self.group.rank else ""
        pixels = self.pixels.gather(self.group.part(self.sampler(self.step))).repeat(2, 1, 1, 1)
        self.pixels.prefetch(self.group.part(self.sampler(self.step + 1)))
        views = random_views(pixels, self.settings, stream_rng(seed, f"simclr/views{worker}", self.step))
        with torch_seeded(stream_seed(seed, f"simclr/dropout{worker}", self.step), self.device):
            loss, gradients = self.loss_and_gradients(views)
        self.optimizer.apply(gradients, self.step)
        self.step += 1
        if self.step % _CHECK_EVERY == 0 or self.step == self.stop:
            self.losses.append(loss.item())
            if not math.isfinite(self.losses[-1]):
                raise StageError(f"SimCLR's loss became NaN or infinite by step {self.step}. Try a lower encoder.lr.")

    def output(self) -> Output:
        meta = {"losses": self.losses, "seconds": self.seconds, "environment": environment(self.device)}
        return backbone_output(self.network[0].body, STATISTICS["imagenet"], **meta)


def simclr_optimizer(network: torch.nn.Module, settings: SimclrSettings) -> Any:
    """Biases and BatchNorm get no weight decay and, under LARS, no trust ratio."""
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "adam":
        from orbis_ray.training.adam import Adam

        return Adam(groups)
    from timm.optim import Lars

    groups[0]["always_adapt"] = True
    return Lars(groups, momentum=0.9, trust_coeff=0.001)
