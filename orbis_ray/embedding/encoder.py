"""The frozen network that embeds images or texts, for the open set and for `train.freeze: backbone`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.packed.texts import Texts, TokenizerStage, Tokens
from orbis_ray.errors import StageError
from orbis_ray.graph.stage import Stage
from orbis_ray.lazy import torch
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.hardware import Hardware, to_device
from orbis_ray.models.shape import InputShape
from orbis_ray.models.statistics import STATISTICS
from orbis_ray.models.weights import WeightsStage, load_weights
from orbis_ray.store.entries import Entry, Store

_TOKENS_PER_BATCH = {"cpu": 512, "cuda": 8192}
_loaded: dict[str, Any] = {}


class Encoder:
    """A backbone with fixed weights, and how inputs are prepared for it. Without a `geometry` it takes texts."""

    def __init__(
        self, weights: WeightsStage, hardware: Hardware, geometry: Geometry | None, normalize: str = "weights"
    ) -> None:
        self.backbone, self.hardware, self.geometry, self.normalize = weights.backbone, hardware, geometry, normalize
        self.needs: list[Stage] = [weights] if geometry else [weights, TokenizerStage(self.backbone)]
        self.weights = weights.ref
        self.tokenizer = None if geometry else self.needs[1].ref
        self.batch_size = (
            1 if not geometry else 256 if geometry.size <= 64 else 128 if hardware.device == "cuda" else 16
        )

    def describe(self) -> dict[str, Any]:
        """JSON values for a key."""
        prepared = asdict(self.geometry) if self.geometry else str(self.tokenizer)
        return {"weights": self.weights.key, "inputs": prepared, "normalize": self.normalize, **asdict(self.hardware)}

    def seconds(self, inputs: Inputs) -> float:
        """A rough cost of embedding them."""
        shape = InputShape("text", inputs.typical_tokens()) if isinstance(inputs, Texts) else self._shape
        return len(inputs) * self.backbone.seconds(shape) / self.hardware.speed

    def embed_pixels(self, store: Store, pixels: np.ndarray) -> np.ndarray:
        """float32 [batch_size, width] backbone features of uint8 [batch_size, 3, size, size].

        The batch always has that one size, padded if need be, since kernels round differently at other sizes.
        """
        network = self._network(store)
        return _features(network, [to_device(pixels, network.mean.device).float().div_(255)])

    def embed_texts(self, store: Store, texts: Texts) -> np.ndarray:
        """The embeddings of these texts, as float32 [N, width]."""
        from orbis_ray.models.text_encoder import as_batch, batches_of_one_shape

        assert self.tokenizer
        network, tokens = self._network(store), Tokens.of(texts, self.tokenizer, store).padded(np.arange(len(texts)))
        batches, device = (
            list(batches_of_one_shape(tokens, _TOKENS_PER_BATCH[self.hardware.device])),
            network.mean.device,
        )
        vectors = np.empty((len(texts), network.width), np.float32)
        vectors[np.concatenate(batches)] = _features(network, [as_batch(tokens[rows], device) for rows in batches])
        return vectors

    @property
    def _shape(self) -> InputShape:
        return InputShape("image", self.geometry.size) if self.geometry else InputShape("text", 1)

    def _network(self, store: Store) -> Any:
        if (key := repr(self.describe())) not in _loaded:
            device, precision = self.hardware.claim(), self.hardware.precision
            _loaded.clear()
            _loaded[key] = frozen_network(
                self.backbone, self._shape, store[self.weights], self.normalize, precision
            ).to(device)
        return _loaded[key]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "needs": []}


def frozen_network(backbone: Backbone, shape: InputShape, weights: Entry, normalize: str, precision: str) -> Any:
    """A `FeatureExtractor` with these weights, in evaluation mode."""
    from orbis_ray.models.networks import FeatureExtractor

    body = backbone.build_for(shape)
    body.load_state_dict(load_weights(weights))
    statistics = weights.meta["statistics"] if normalize == "weights" else STATISTICS.get(normalize)
    return FeatureExtractor(body, shape, statistics, precision).eval()


def _features(network: Any, batches: list[torch.Tensor]) -> np.ndarray:
    """The features of all these batches, for which the host waits only once."""
    with torch.inference_mode():
        vectors = torch.cat([network(batch) for batch in batches]).cpu().numpy()
    if not np.isfinite(vectors).all():
        raise StageError("the encoder gives NaN or infinite features")
    return vectors
