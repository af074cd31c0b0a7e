"""A frozen backbone's features as a trial's inputs: vectors, gathered once from the embedding table."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import Any

import numpy as np

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.packed.pixels import source_for
from orbis_ray.data.packed.sources import Source, shard_rows
from orbis_ray.embedding.encoder import frozen_network
from orbis_ray.embedding.scan import EmbeddingTable
from orbis_ray.embedding.segments import find
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.backbones.linear import Linear
from orbis_ray.models.shape import InputShape
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.hashing import value_digest
from orbis_ray.training.spec import TrialSpec

NAME_IN_KEYS = "openset.features"

_ROWS_PER_SHARD = 1 << 16
_SAMPLE = 32


class FeaturesStage(Stage):
    """The stage that stores the features of some inputs in their own order. Its meta has their `width`."""

    kind = "packs"
    segments: Sequence[Ref] = ()

    def __init__(self, table: EmbeddingTable, embedded: Inputs) -> None:
        self.table, self.embedded = table, embedded
        self.label = f"the features of {len(embedded):,} {embedded.kind}s"

    def inputs(self) -> dict[str, Any]:
        return {"embeddings": self.table.key, "images": self.embedded.digest}

    def run(self, store: Store, progress: Progress) -> Output:
        digests, first, places = np.unique(self.embedded.digests, return_index=True, return_inverse=True)
        rows, parts, wanted = [], [], self.embedded.take(first)
        for found in find(store, self.segments, digests):
            found.require_readable(wanted)
            rows.append(found.rows)
            parts.append(found.array("vectors"))
        vectors = np.concatenate(parts)[np.argsort(np.concatenate(rows))[places]]
        return Output({"width": vectors.shape[1]}, {"vectors": vectors})


def feature_stages(table: EmbeddingTable, inputs: Inputs) -> list[FeaturesStage]:
    """The stages that store the features of these inputs, one for each shard."""
    return [FeaturesStage(table, inputs.take(rows)) for rows in shard_rows(len(inputs), len(inputs) / _ROWS_PER_SHARD)]


class FeatureSource(Source):
    """Images or texts as the vectors that a frozen backbone gives them."""

    def __init__(self, stages: Sequence[FeaturesStage], width: int) -> None:
        identity = value_digest([stage.ref.key for stage in stages])
        count = sum(len(stage.embedded) for stage in stages)
        super().__init__(InputShape("vector", width), count, identity, list(stages))
        self._frozen: dict[str, Any] = {}

    def record_backbone(self, stage: FeaturesStage) -> None:
        """Have `layout` say what gave the features, with the first inputs of `stage` to check an export on."""
        encoder = stage.table.encoder
        assert encoder
        first = stage.embedded.take(np.arange(min(_SAMPLE, len(stage.embedded))))
        sample = source_for(first, encoder.geometry or Geometry(1), encoder.backbone)
        self.stages += [*encoder.needs, *sample.stages]
        self._frozen = {
            "model": encoder.backbone.describe(),
            "weights": str(encoder.weights),
            "normalize": encoder.normalize,
            "precision": encoder.hardware.precision,
            "geometry": encoder.geometry and asdict(encoder.geometry),
            "sample": sample.layout(),
        }

    def layout(self) -> dict[str, Any]:
        return super().layout() | ({"frozen": self._frozen} if self._frozen else {})


def on_features(spec: TrialSpec) -> TrialSpec:
    """The same trial with the identity for its backbone."""
    changes = {"freeze": "none", "normalize": "none"}
    finder_train = spec.finder_train and spec.finder_train.model_copy(update=changes)
    return replace(spec, backbone=_identity(), train=spec.train.model_copy(update=changes), finder_train=finder_train)


@cache
def _identity() -> Backbone:
    return Linear(Linear.Settings())


def frozen_encoder(store: Store, frozen: dict[str, Any], backbone: Backbone) -> Any:
    """The module that gave a trial its vectors, from the `frozen` part of its test source's layout."""
    shape = InputShape("image", frozen["geometry"]["size"]) if frozen["geometry"] else InputShape("text", 1)
    weights = store[Ref(*frozen["weights"].split("/", 1))]
    return frozen_network(backbone, shape, weights, frozen["normalize"], frozen["precision"])
