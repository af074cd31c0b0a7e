"""The pseudo-label control of ORBIS (section 3, table 3): train on the open images as if they were labelled.

Each image that `orbis.pool` names joins the training set with the class whose centroid is nearest in the encoder's
space. The paper says only that its labels come from cosine similarity in SimCLR's space.
"""

from __future__ import annotations

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.methods.parts.pseudo_labels import PseudoLabelling
from orbis_ray.settings import Settings
from orbis_ray.training.context import Context, TrainingSet
from orbis_ray.training.spec import TrialSpec


class Pseudolabel(PseudoLabelling):
    """An add-on that appends the open images to the training set, under their nearest class."""

    name = "pseudolabel"
    order = 5
    uses_pool_classes = True
    cost = 0.0

    @classmethod
    def refusal(cls, settings: Settings, spec: TrialSpec) -> str | None:
        for part in spec.parts:
            if "train" in part.kind.needs_bias_labels or (spec.finder and part.kind.uses_finder):
                return (
                    f"{part.kind.name} needs a bias label for each training image, and pseudolabel's images have none"
                )
        return None

    @classmethod
    def training_set(cls, context: Context, settings: Settings) -> TrainingSet:
        from orbis_ray.data.packed.tensors import JoinedTensors

        inputs = JoinedTensors([context.data.inputs, cls.pool(context)])
        assert context.pool_classes is not None
        return TrainingSet(inputs, Labels(np.concatenate([context.data.labels.label, context.pool_classes])))

    def pseudo_labels(self, rows: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        assert self.context.pool_classes is not None
        return self.context.pool_classes[rows]
