"""What a method or add-on may use: data, seeded networks and streams, optimisers, and earlier trials."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from orbis_ray.data.images.augment import as_floats, augment
from orbis_ray.data.images.views import ViewDraw
from orbis_ray.data.manifest import Labels
from orbis_ray.errors import StageError
from orbis_ray.lazy import nn, torch
from orbis_ray.models.backbones.linear import Linear
from orbis_ray.models.hardware import all_seeded, to_device, torch_seeded
from orbis_ray.models.statistics import STATISTICS
from orbis_ray.models.weights import load_weights
from orbis_ray.store.entries import Store
from orbis_ray.store.records import TRAINING_SPLITS
from orbis_ray.streams import stream_rng, stream_seed
from orbis_ray.training.batch import Batch, Terms
from orbis_ray.training.findings import Findings
from orbis_ray.training.inputs import TrialInputs
from orbis_ray.training.sampling import Sampler
from orbis_ray.training.shared import Shared
from orbis_ray.training.spec import is_built_in
from orbis_ray.training.visible import usable_rows, visible_task

if TYPE_CHECKING:  # these import torch, and planning imports this file
    from torch import Tensor

    from orbis_ray.data.packed.tensors import InputTensors
    from orbis_ray.models.networks import Classifier, FeatureExtractor, Statistics
    from orbis_ray.training.optimizer import Optimizer

T = TypeVar("T")
M = TypeVar("M", bound="nn.Module")

_FROZEN_SHARE = {"none": 0.0, "early": 0.5, "backbone": 1.0}
_VALUES_PER_EVALUATION_BATCH = 3 << 19
_TEXTS_PER_EVALUATION_BATCH = 256


@dataclass(frozen=True)
class TrainingSet:
    """The labelled examples that a method draws its batches from."""

    inputs: InputTensors
    labels: Labels

    def __len__(self) -> int:
        return len(self.labels)


class Context:
    """A running trial as its components see it. All that they draw at random from here is a function of the seed."""

    def __init__(self, stage: TrialInputs, store: Store, shared: Shared) -> None:
        from orbis_ray.data.packed.tensors import SomeTensors, open_source

        self.spec = stage.spec.looped
        self.device = self.spec.hardware.claim()
        self.has_plugins = stage.has_plugins
        self.true_task = stage.data.load_task(store)
        """The task with the data's own bias labels, which metrics are computed from. It is not for methods."""
        self.findings: dict[str, Findings] = {}
        """What the finder inferred about `train` and `val`, if the trial uses one."""
        if stage.finder and self.spec.uses_finder:
            splits = [split for split in ("train", "val") if split in stage.data.sources]
            self.findings = {split: Findings.load(store[stage.finder], split) for split in splits}
        self.task = visible_task(self.true_task, self.spec, self.findings)
        """The loss, the counts and each split's labels. Under a finder, the bias labels are the inferred ones."""
        self.inputs = {split: open_source(source, store, self.device) for split, source in stage.data.sources.items()}
        """The stored inputs of each split. Here and in `task`, a test split is there only within `showing_tests`."""
        self._tests = self._hide_tests()
        self.shape = stage.data.sources["train"].shape
        """The kind of input, and its size."""
        self.size = self.shape.size
        self.split_rows = usable_rows(self.task, self.spec)
        """The rows of the training split that `data` starts with: all, or those of known bias if only they serve."""
        self.data = TrainingSet(self.inputs["train"], self.task.labels["train"])
        """What the method trains on: the training split, unless an add-on has changed it."""
        if len(rows := self.split_rows) < len(self.data):
            self.data = TrainingSet(SomeTensors(self.data.inputs, rows), self.data.labels.take(rows))
        self.pool = open_source(stage.pool.source, store, self.device) if stage.pool else None
        """The open images that `orbis.pool` names; None for `none`."""
        self.pool_classes = copy.copy(stage.pool.classes) if stage.pool else None
        """The nearest class of each, for a component with `uses_pool_classes`."""
        self.earlier = {name: store[ref] for name, ref in stage.earlier.items()}
        """The stored entries of the trials that the components named in `earlier`."""
        self.addons: list[Any] = []
        self.steps = 0
        """The length of the schedule. It depends on the method's rows, so is known only once training starts."""
        self.steps_per_epoch = 0
        self._shared, self._is_released = shared, stage.is_released
        self._host_identity = stage.host_identity
        self._initial_weights = store[stage.init] if stage.init else None
        self._backbone_parameters: set[Tensor] = set()
        self._drawn: tuple[Batch, np.ndarray] | None = None

    @contextlib.contextmanager
    def showing_tests(self) -> Iterator[None]:
        """Within it, the test splits can be scored. They are in no training key, so nothing may learn from them."""
        for by_split, tests in zip(self._by_split(), self._tests, strict=True):
            by_split.update(tests)
        try:
            yield
        finally:
            self._hide_tests()

    def _hide_tests(self) -> list[dict[str, Any]]:
        """Take the test splits out of the inputs, the labels and the groups, and return those three parts."""
        tests = [split for split in self.inputs if split not in TRAINING_SPLITS]
        return [{split: by_split.pop(split) for split in tests} for by_split in self._by_split()]

    def _by_split(self) -> list[dict[str, Any]]:
        return [self.inputs, self.task.labels, self.task.truths]

    # Randomness

    def rng(self, stream: str, step: int = 0) -> np.random.Generator:
        """A NumPy generator that depends on the seed, this name and this step alone."""
        return stream_rng(self.spec.seed, stream, step)

    def seeded(self, stream: str, step: int = 0) -> contextlib.AbstractContextManager[None]:
        """Within it, the global generators' draws (initialisation, dropout) come from this stream."""
        seeded = all_seeded if self.has_plugins else torch_seeded  # built-in code draws from torch's alone
        return seeded(stream_seed(self.spec.seed, stream, step), self.device)

    # Networks. The role names a stream, so every method's "main" network starts from the same weights.

    def module(self, role: str, make: Callable[[], M]) -> M:
        """`make()` on the device, with weights drawn from the stream of this role."""
        with self.seeded(f"init/{role}"):
            return make().to(self.device)

    def extractor(self, body: nn.Module) -> FeatureExtractor:
        """Any module from inputs to vectors, given this trial's standardisation and precision."""
        from orbis_ray.models.networks import FeatureExtractor

        return FeatureExtractor(body, self.shape, self._statistics(), self.spec.hardware.precision)

    def backbone(self, role: str = "main") -> FeatureExtractor:
        """The trial's model without a head, with its initial weights and frozen as `train.freeze` says."""
        extractor = self.module(f"{role}/backbone", lambda: self.extractor(self.spec.backbone.build_for(self.shape)))
        if self._initial_weights:
            weights = load_weights(self._initial_weights)
            try:
                extractor.body.load_state_dict(weights)
            except RuntimeError as error:
                raise StageError(
                    f"the initial weights do not fit the {self.spec.backbone.name} that is built for inputs of size "
                    f"{self.size}. If SimCLR trained them at another, set encoder.size to {self.size}."
                ) from error
        extractor.freeze(_FROZEN_SHARE[self.spec.train.freeze])
        self._backbone_parameters.update(extractor.parameters())
        return extractor

    def head(self, role: str, width: int, outputs: int | None = None) -> nn.Module:
        """A `train.head` from `width` features to `outputs` logits, by default one for each class."""
        from orbis_ray.models.networks import classification_head

        kind = self.spec.train.head
        head = self.module(f"{role}/head", lambda: classification_head(kind, width, outputs or self.task.classes))
        is_probe = kind == "linear" and (self.spec.train.freeze == "backbone" or isinstance(self.spec.backbone, Linear))
        if is_probe and role == "main":
            # A linear model has no symmetry to break, and training leaves much of a random start in it as noise.
            for parameter in head.parameters():
                parameter.detach().zero_()
        return head

    def classifier(self, role: str = "main", outputs: int | None = None) -> Classifier:
        """A backbone and a head."""
        from orbis_ray.models.networks import Classifier

        backbone = self.backbone(role)
        return Classifier(backbone, self.head(role, backbone.width, outputs))

    def optimizer(self, *modules: nn.Module, lr_scale: float = 1.0) -> Optimizer:
        """The recipe's optimiser and schedule for these modules, at `lr_scale` times its rates."""
        from orbis_ray.training.optimizer import recipe_optimizer

        train = self.spec.train
        optimizer = recipe_optimizer(
            train, lambda step: lr_scale * train.lr * train.lr_factor(step, self.steps), self._backbone_parameters
        )
        optimizer.add(*modules)
        return optimizer

    def earlier_network(self, name: str, network: nn.Module | None = None) -> Any:
        """`network`, by default a plain classifier, with the weights of that earlier trial and in evaluation mode."""
        network = self.classifier() if network is None else network
        network.load_state_dict(load_weights(self.earlier[name]))
        return network.eval()

    def _statistics(self) -> Statistics | None:
        name = self.spec.train.normalize
        if name == "train":
            return self.inputs["train"].statistics
        if self.shape.kind != "image":
            return None
        if name == "weights" and self._initial_weights:
            return self._initial_weights.meta["statistics"]
        return STATISTICS.get(name)

    # Batches

    def tensor(self, array: np.ndarray) -> Tensor:
        """The array as a tensor on the device, with integers as int64."""
        return to_device(array.astype(np.int64) if array.dtype.kind in "iu" else array, self.device)

    def sampler(self, stream: str, rows: np.ndarray, batch_size: int, weights: np.ndarray | None = None) -> Sampler:
        """A function from a step to the rows of its batch: shuffled passes or, given `weights`, weighted draws."""
        return Sampler(rows, batch_size, self.spec.seed, stream, weights)

    def batch(self, sampler: Sampler, step: int, stream: str = "augment") -> Batch:
        """The labelled batch that `sampler` draws from `data` at this step."""

        def fetch() -> tuple[np.ndarray, Tensor, Tensor]:
            rows = sampler(step)
            raw = self.data.inputs.gather(rows)
            if not self.data.inputs.is_in_memory:
                self.data.inputs.prefetch(sampler(step + 1))
            return rows, raw, self.augmented(raw, stream, step)

        train = self.spec.train
        views = self.spec.views if train.augment == "views" else None
        augmentation = train.augment, train.mirror, train.min_area, views
        key = ("batch", self.data.inputs.identity, sampler.identity, stream, step, augmentation)
        rows, raw, inputs = self._shared.this_step(key, fetch)
        batch = self._labelled(step, rows, self._own(raw), self._own(inputs))
        self._drawn = (batch, rows)
        return batch

    def doubled(self, batch: Batch) -> Batch:
        """The batch followed by itself, for an add-on that gives its host two views of each input."""
        twice = batch.map(lambda tensor: torch.cat([tensor, tensor]))
        if self._drawn and self._drawn[0].rows is batch.rows:
            self._drawn = (twice, np.tile(self._drawn[1], 2))
        return twice

    def on_host(self, tensor: Tensor) -> np.ndarray:
        """A tensor as an array. For the `rows` or `bias` of the step's own batch, this does not wait for the device."""
        if self._drawn and not self.has_plugins:  # a plug-in may have edited the batch
            batch, rows = self._drawn
            if tensor is batch.rows:
                return rows
            if tensor is batch.bias and self.data.labels.bias is not None:
                return self.data.labels.bias[rows]
        return tensor.cpu().numpy()

    def batch_of(self, rows: np.ndarray, step: int, stream: str) -> Batch:
        """These rows of `data` as a batch, for a method that picks its own. `stream` seeds the augmentation."""
        raw = self.data.inputs.gather(rows)
        return self._labelled(step, rows, raw, self.augmented(raw, stream, step))

    def augmented(self, raw: Tensor, stream: str, step: int, kind: str | None = None) -> Tensor:
        """Stored inputs as networks take them, under a value of `train.augment`: by default the trial's."""
        train = self.spec.train
        kind = kind or train.augment
        if kind == "none":
            return as_floats(raw)
        rng = self.rng(stream, step)
        return augment(raw, kind, self.spec.views, rng, mirror=train.mirror, min_area=train.min_area)

    def _labelled(self, step: int, rows: np.ndarray, raw: Tensor, inputs: Tensor) -> Batch:
        labels = self.data.labels
        bias = None if labels.bias is None else self.tensor(labels.bias[rows])
        return Batch(step, inputs, self.tensor(labels.label[rows]), bias, self.tensor(rows), raw)

    def _own(self, shared: Tensor) -> Tensor:
        """Code that may edit a tensor gets a copy. Released code is spared that tenth of a small MLP's step."""
        return shared if self._is_released else shared.clone()

    def view_pairs(self, pixels: InputTensors, sampler: Sampler, step: int, stream: str) -> Tensor:
        """float32 [2B, 3, size, size]: one contrastive view of each image that `sampler` draws, then another."""

        seed, settings, count = self.spec.seed, self.spec.views, 2 * sampler.batch_size

        def draw() -> ViewDraw:
            return ViewDraw(count, self.size, settings, self.rng(stream, step), self.device)

        def views() -> Tensor:
            # Trials with other images still crop and colour them alike.
            drawn = self._shared.this_step(("draw", seed, stream, step, count, self.size, settings), draw)
            raw = pixels.gather(np.tile(sampler(step), 2))
            pixels.prefetch(sampler(step + 1))
            return drawn.apply(raw)

        key = ("views", pixels.identity, sampler.identity, stream, step, settings)
        return self._own(self._shared.this_step(key, views))

    def predict(self, network: Callable[[Tensor], Tensor], inputs: InputTensors) -> Tensor:
        """The outputs for all of `inputs`, unaugmented and without gradients. The caller sets evaluation mode."""
        size = max(64, _VALUES_PER_EVALUATION_BATCH // math.prod(self.shape.dimensions))
        size = _TEXTS_PER_EVALUATION_BATCH if self.shape.kind == "text" else size
        with torch.no_grad():
            batches = (np.arange(start, min(start + size, len(inputs))) for start in range(0, len(inputs), size))
            return torch.cat([network(as_floats(inputs.gather(rows))) for rows in batches])

    # Add-ons and lockstep

    def addon_losses(self, batch: Batch, addons: Sequence[Any] | None = None) -> Terms:
        """The terms of these add-ons, by default all, for a method's `update` to add to its evaluated network's."""
        terms: Terms = {}
        for addon in self.addons if addons is None else addons:
            with self.seeded(f"dropout/{addon.name}", batch.step):
                # The host's backward pass still needs the batch as it was.
                terms |= addon.losses(batch if is_built_in(type(addon)) else batch.map(torch.clone))
        return terms

    def share(self, name: str, make: Callable[[], T]) -> T:
        """One object for all trials in lockstep that differ only in built-in add-ons that merely add a loss.

        It must not depend on the evaluated network, and must change only inside `once_per_step`.
        """
        return self._shared.part((name, self._host_identity), make)

    def once_per_step(self, name: str, compute: Callable[[], T]) -> T:
        """`compute()`, run by the first of those trials to get here in this step."""
        return self._shared.this_step((name, self._host_identity), compute)
