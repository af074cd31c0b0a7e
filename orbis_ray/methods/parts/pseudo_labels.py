"""What the add-ons that label open images share: the need for a pool, and examples for the report (figure 6)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from orbis_ray.data.images.augment import as_floats
from orbis_ray.errors import StageError
from orbis_ray.lazy import F, torch
from orbis_ray.training.method import AddOn

if TYPE_CHECKING:
    from orbis_ray.data.packed.tensors import InputTensors
    from orbis_ray.training.context import Context

_MOST_LOOKED_AT = 1024
_LOOKED_AT_TOGETHER = 64
_MOST_SHOWN = 60
_LARGEST_SIDE = 72


@dataclass(frozen=True)
class _Examples:
    rows: np.ndarray
    labels: np.ndarray
    confidences: np.ndarray


class PseudoLabelling(AddOn):
    """An add-on that trains on open images under labels of its own making."""

    input_kinds: ClassVar[tuple[str, ...]] = ("image", "vector")
    input_reason = "labels open images"
    uses_pool = True

    @classmethod
    def pool(cls, context: Context) -> InputTensors:
        """The open images, or their stored features."""
        if context.pool is None:
            raise StageError(
                f"{cls.name} has no images to label with orbis.pool: none. Accepted: relevant, random, all"
            )
        return context.pool

    def pseudo_labels(self, rows: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """The label that each of these open images trains with, or −1, given the network's [N, classes] outputs."""
        raise NotImplementedError

    def notes(self) -> dict[str, Any]:
        examples = self._examples
        return {"pseudo_labelled": {"labels": examples.labels.tolist(), "confidences": examples.confidences.tolist()}}

    def products(self) -> dict[str, np.ndarray]:
        rows, side = self._examples.rows, min(self.context.size, _LARGEST_SIDE)
        if self.context.shape.kind != "image":  # stored features cannot be shown
            return {}
        if not len(rows):
            return {"pseudo_labelled": np.zeros((0, 3, side, side), np.uint8)}
        thumbnails = F.adaptive_avg_pool2d(self.pool(self.context).gather(rows).float(), side)
        return {"pseudo_labelled": thumbnails.round().byte().cpu().numpy()}

    @cached_property
    def _examples(self) -> _Examples:
        """Open images of each class, from the one that the final network is surest of to the one it doubts most."""
        rows = _spread(np.arange(len(self.pool(self.context))), _MOST_LOOKED_AT)
        probabilities = self._probabilities(rows)
        labels = self.pseudo_labels(rows, probabilities)
        confidences = probabilities[np.arange(len(rows)), labels]
        ranked, classes = np.argsort(-confidences, kind="stable"), self.context.task.classes
        by_class = [_spread(ranked[labels[ranked] == c], max(1, _MOST_SHOWN // classes)) for c in range(classes)]
        shown = np.concatenate(by_class)[:_MOST_SHOWN]
        return _Examples(rows[shown], labels[shown], confidences[shown])

    def _probabilities(self, rows: np.ndarray) -> np.ndarray:
        pool, parts = self.pool(self.context), np.array_split(rows, len(rows) // _LOOKED_AT_TOGETHER + 1)
        with self.host.evaluation_mode(), self.evaluating(), torch.no_grad():
            logits = torch.cat([self.host.network(as_floats(pool.gather(part))) for part in parts])
        return self.host.class_logits(logits).softmax(1).cpu().numpy()


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]
