"""What a method or add-on may use: data, seeded networks and streams, optimisers, and earlier trials."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from orbis_ray.data.augment import as_floats, augment
from orbis_ray.data.manifest import Labels
from orbis_ray.data.pixels import Pixels, open_pixels
from orbis_ray.data.views import ViewDraw
from orbis_ray.models.hardware import to_device, torch_seeded
from orbis_ray.models.networks import Classifier, FeatureExtractor, Statistics, classification_head
from orbis_ray.models.statistics import STATISTICS
from orbis_ray.models.weights import load_weights
from orbis_ray.store.entries import Store
from orbis_ray.streams import stream_rng, stream_seed
from orbis_ray.training.adam import Adam
from orbis_ray.training.method import AddOn, Batch, Terms
from orbis_ray.training.optimizer import Optimizer, trainable
from orbis_ray.training.sampling import Sampler
from orbis_ray.training.shared import Shared

if TYPE_CHECKING:
    from orbis_ray.training.stage import TrainStage

T = TypeVar("T")
M = TypeVar("M", bound=nn.Module)

_FROZEN_SHARE = {"none": 0.0, "early": 0.5, "backbone": 1.0}
_PIXELS_PER_EVALUATION_BATCH = 1 << 19


@dataclass(frozen=True)
class TrainingSet:
    pixels: Pixels
    labels: Labels

    def __len__(self) -> int:
        return len(self.labels)


class Context:
    def __init__(self, stage: TrainStage, store: Store, shared: Shared) -> None:
        self.spec = stage.spec.looped
        self.device = self.spec.hardware.claim()
        self.task = stage.data.load_task(store)
        self.pixels = {split: open_pixels(source, store, self.device) for split, source in stage.data.sources.items()}
        """By split."""
        self.size = stage.data.sources["train"].geometry.size
        self.data = TrainingSet(self.pixels["train"], self.task.labels["train"])
        """What the method trains on: the training split, unless an add-on has changed it."""
        self.pool = open_pixels(stage.pool.source, store, self.device) if stage.pool else None
        """The open images that `orbis.pool` names; None for `none`."""
        self.pool_classes = stage.pool.classes if stage.pool else None
        """The nearest class of each, for a component with `uses_pool_classes`."""
        self.earlier = {name: store[ref] for name, ref in stage.earlier.items()}
        self.addons: list[AddOn] = []
        self.steps = 0
        """The length of the schedule. It depends on the method's rows, so is known only once training starts."""
        self.steps_per_epoch = 0
        self._shared = shared
        self._host_identity = stage.host_identity
        self._initial_weights = store[stage.init] if stage.init else None

    # Randomness

    def rng(self, stream: str, step: int = 0) -> np.random.Generator:
        return stream_rng(self.spec.seed, stream, step)

    def seeded(self, stream: str, step: int = 0) -> AbstractContextManager[None]:
        """Within it, torch's own draws (initialisation, dropout) come from this stream."""
        return torch_seeded(stream_seed(self.spec.seed, stream, step), self.device)

    # Networks. The role names a stream, so every method's "main" network starts from the same weights.

    def module(self, role: str, make: Callable[[], M]) -> M:
        with self.seeded(f"init/{role}"):
            return make().to(self.device)

    def extractor(self, body: nn.Module) -> FeatureExtractor:
        """Any module from images to vectors, given this trial's standardisation and precision."""
        return FeatureExtractor(body, self.size, self._statistics(), self.spec.hardware.precision)

    def backbone(self, role: str = "main") -> FeatureExtractor:
        extractor = self.module(f"{role}/backbone", lambda: self.extractor(self.spec.backbone.build(self.size)))
        if self._initial_weights:
            extractor.body.load_state_dict(load_weights(self._initial_weights))
        extractor.freeze(_FROZEN_SHARE[self.spec.train.freeze])
        return extractor

    def head(self, role: str, width: int, outputs: int | None = None) -> nn.Module:
        kind = self.spec.train.head
        return self.module(f"{role}/head", lambda: classification_head(kind, width, outputs or self.task.classes))

    def classifier(self, role: str = "main", outputs: int | None = None) -> Classifier:
        backbone = self.backbone(role)
        return Classifier(backbone, self.head(role, backbone.width, outputs))

    def optimizer(self, *modules: nn.Module) -> Optimizer:
        """The recipe's optimiser and schedule, for these modules."""
        train = self.spec.train
        groups = [{"params": trainable(modules), "weight_decay": train.weight_decay}]
        is_adam = train.optimizer == "adam"
        inner = Adam(groups, train.momentum) if is_adam else torch.optim.SGD(groups, momentum=train.momentum)
        return Optimizer(inner, lambda step: train.lr * train.lr_factor(step, self.steps))

    def _statistics(self) -> Statistics | None:
        name = self.spec.train.normalize
        if name == "weights" and self._initial_weights:
            return self._initial_weights.meta["statistics"]
        return _measured_statistics(self.pixels["train"]) if name == "train" else STATISTICS.get(name)

    # Batches

    def tensor(self, array: np.ndarray) -> Tensor:
        """On the device, with integers as int64."""
        return to_device(array.astype(np.int64) if array.dtype.kind in "iu" else array, self.device)

    def sampler(self, stream: str, rows: np.ndarray, batch_size: int, weights: np.ndarray | None = None) -> Sampler:
        return Sampler(rows, batch_size, self.spec.seed, stream, weights)

    def batch(self, sampler: Sampler, step: int, stream: str = "augment") -> Batch:
        """The labelled batch that `sampler` draws from `data` at this step."""
        kind, labels = self.spec.train.augment, self.data.labels

        def images() -> tuple[np.ndarray, Tensor, Tensor]:
            rows = sampler(step)
            pixels = self.data.pixels.gather(rows)
            return rows, pixels, augment(pixels, kind, self.spec.views, self.rng(stream, step))

        key = ("batch", self.data.pixels.identity, sampler.identity, stream, step, kind, self.spec.views)
        rows, pixels, augmented = self._shared.this_step(key, images)
        bias = None if labels.bias is None else self.tensor(labels.bias[rows])
        return Batch(step, augmented, self.tensor(labels.label[rows]), bias, self.tensor(rows), pixels)

    def view_pairs(self, pixels: Pixels, sampler: Sampler, step: int, stream: str) -> Tensor:
        """float32 [2B, 3, size, size]: one contrastive view of each image that `sampler` draws, then another."""

        seed, settings, count = self.spec.seed, self.spec.views, 2 * sampler.batch_size

        def draw() -> ViewDraw:
            return ViewDraw(count, self.size, settings, self.rng(stream, step), self.device)

        def views() -> Tensor:
            # Trials with other images still crop and colour them alike.
            drawn = self._shared.this_step(("draw", seed, stream, step, count, self.size, settings), draw)
            return drawn.apply(pixels.gather(np.tile(sampler(step), 2)))

        return self._shared.this_step(("views", pixels.identity, sampler.identity, stream, step, settings), views)

    def predict(self, network: Callable[[Tensor], Tensor], pixels: Pixels) -> Tensor:
        """The outputs for all of `pixels`, unaugmented and without gradients. The caller sets evaluation mode."""
        size = max(64, _PIXELS_PER_EVALUATION_BATCH // self.size**2)
        with torch.no_grad():
            batches = (np.arange(start, min(start + size, len(pixels))) for start in range(0, len(pixels), size))
            return torch.cat([network(as_floats(pixels.gather(rows))) for rows in batches])

    # Add-ons and lockstep

    def addon_losses(self, batch: Batch) -> Terms:
        """For a method's `update` to add to the loss of its evaluated network."""
        terms: Terms = {}
        for addon in self.addons:
            with self.seeded(f"dropout/{addon.name}", batch.step):
                terms |= addon.losses(batch)
        return terms

    def share(self, name: str, make: Callable[[], T]) -> T:
        """One object for all trials in lockstep that differ only in add-ons that merely add a loss.

        It must not depend on the evaluated network, and must change only inside `once_per_step`.
        """
        return self._shared.part((name, self._host_identity), make)

    def once_per_step(self, name: str, compute: Callable[[], T]) -> T:
        """`compute()`, run by the first of those trials to get here in this step."""
        return self._shared.this_step((name, self._host_identity), compute)


@lru_cache(maxsize=2)
def _measured_statistics(pixels: Pixels) -> Statistics:
    sums = torch.zeros(2, 3, dtype=torch.float64)
    for rows in np.array_split(np.arange(len(pixels)), len(pixels) // 256 + 1):
        images = as_floats(pixels.gather(rows))
        sums += torch.stack([images.mean((2, 3)), images.square().mean((2, 3))]).double().sum(1).cpu()
    mean, mean_square = sums / len(pixels)
    return mean.tolist(), (mean_square - mean**2).clamp(min=1e-6).sqrt().tolist()
